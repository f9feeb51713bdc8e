//! A CPython in some process, and the frames of its threads. All but [`Interpreter::find`] is safe in a signal handler.

use std::ops::Range;

use caliper_core::cpu::{self, Memory};

use super::layout::{Layout, VERSIONS};
use super::objects::{Text, field, line_of};

/// A longer list of states is taken for a circle.
pub const MOST_THREADS: usize = 1 << 16;

/// CPython's runtime, as the symbols of a process tell of it.
#[derive(Clone, Debug)]
pub struct Interpreter {
    layout: Layout,
    runtime: u64,
    code_type: u64,
    /// The code of `_PyEval_EvalFrameDefault`, which runs bytecode.
    pub(super) evaluator: Range<u64>,
}

/// A frame of Python, as a code object and a place in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Call {
    pub(super) code: u64,
    /// The bytes of code before its instruction.
    pub(super) offset: i64,
}

/// What a thread's chain of frames has.
#[derive(Clone, Copy, Debug)]
pub(super) enum Link {
    Call(Call),
    /// The calls since the last entry are run by one native frame of the evaluator, which has this address in it.
    Entry(u64),
}

/// A function as its code object has it.
#[derive(Debug, Default)]
pub(super) struct Code {
    pub(super) name: Text<256>,
    pub(super) file: Text<1024>,
    /// Its first line if its file may have others of that name, and else 0.
    pub(super) namesake: u32,
}

/// The minor version of CPython 3. Before 3.11 exported that, the functions that each release has added tell it.
fn minor_version(symbol: &mut impl FnMut(&str) -> Option<Range<u64>>, memory: &mut impl Memory) -> Option<u8> {
    match symbol("Py_Version") {
        Some(version) => memory.word(version.start).filter(|word| word >> 24 == 3).map(|word| (word >> 16) as u8),
        None => [("PyIter_Send", 10), ("PyThreadState_GetFrame", 9), ("PyConfig_Read", 8)]
            .into_iter()
            .find_map(|(name, minor)| symbol(name).map(|_| minor)),
    }
}

impl Interpreter {
    /// How the names start that [`Interpreter::find`] asks for.
    pub const PREFIXES: [&str; 3] = ["Py", "_Py", "pypy_main"];

    /// The process's Python if it has one, or a sentence that says why that cannot be read. `symbol` gives the
    /// addresses of the first definition of an exported name.
    pub fn find(
        mut symbol: impl FnMut(&str) -> Option<Range<u64>>,
        memory: &mut impl Memory,
    ) -> Option<Result<Interpreter, String>> {
        let refusal = |which: &str| {
            let (first, last) = VERSIONS.into_inner();
            format!("Python's frames are not shown for {which}. They are for CPython 3.{first} to 3.{last}.")
        };
        if symbol("PyEval_EvalFrameEx").is_none() {
            return symbol("pypy_main_startup").map(|_| Err(refusal("PyPy")));
        }
        let Some(minor) = minor_version(&mut symbol, memory) else {
            return Some(Err(refusal(&format!("a Python before 3.{}", VERSIONS.start()))));
        };
        // With `--with-trace-refs`, each object used to start with two more words.
        let has_usual_objects = minor >= 13 || symbol("_Py_ForgetReference").is_none();
        let mut find = || {
            let runtime = symbol("_PyRuntime").filter(|_| has_usual_objects && cfg!(target_endian = "little"))?.start;
            Some(Interpreter {
                layout: Layout::of(minor, runtime, memory)?,
                runtime,
                code_type: symbol("PyCode_Type")?.start,
                evaluator: symbol("_PyEval_EvalFrameDefault")?,
            })
        };
        let build = if VERSIONS.contains(&minor) { "this build of " } else { "" };
        Some(find().ok_or_else(|| refusal(&format!("{build}Python 3.{minor}"))))
    }

    /// Whether each frame of Python has a native one of the evaluator, and none tells which.
    pub(super) fn has_no_entries(&self) -> bool {
        self.layout.minor <= 10
    }

    /// Whether Python has begun to end, and so to free the states of threads that still run.
    pub(super) fn is_finalizing(&self, memory: &mut impl Memory) -> bool {
        field(memory, self.runtime, self.layout.finalizing) != Some(0)
    }

    fn innermost(&self, state: u64, memory: &mut impl Memory) -> Option<u64> {
        let frame = field(memory, state, self.layout.frame)?;
        self.layout.in_c_frame.map_or(Some(frame), |offset| field(memory, frame, offset))
    }

    /// The id of the thread that a `PyThreadState` is of, in its own PID namespace, if it has frames.
    pub(super) fn thread_of(&self, state: u64, memory: &mut impl Memory) -> Option<libc::pid_t> {
        self.innermost(state, memory).filter(|&frame| frame != 0)?;
        // Its `native_thread_id` is missing before 3.11, and in early releases stays the parent's after a `fork`.
        let pthread = field(memory, state, self.layout.pthread)?;
        field(memory, pthread, cpu::ID_IN_PTHREAD).map(|id| id as libc::pid_t)
    }

    /// Searches the states of all interpreters, newest first and in at most so many steps. `is_wanted` is given the
    /// thread and the address of each that has frames.
    pub fn find_state(
        &self,
        steps: usize,
        memory: &mut impl Memory,
        mut is_wanted: impl FnMut(libc::pid_t, u64) -> bool,
    ) -> Option<u64> {
        let layout = &self.layout;
        let mut interpreter = field(memory, self.runtime, layout.first_interpreter)?;
        let mut state = field(memory, interpreter, layout.first_thread)?;
        for _ in 0..steps {
            if state == 0 {
                interpreter = field(memory, interpreter, layout.next_interpreter)?;
                state = field(memory, interpreter, layout.first_thread)?;
            } else if self.thread_of(state, memory).is_some_and(|thread| is_wanted(thread, state)) {
                return Some(state);
            } else {
                state = field(memory, state, layout.next_thread)?;
            }
        }
        None
    }

    fn call_in(&self, frame: u64, memory: &mut impl Memory) -> Option<Call> {
        let layout = &self.layout;
        // From 3.14 on, the lowest bits say what kind of reference it is.
        let code = field(memory, frame, layout.code)? & !7;
        (field(memory, code, layout.object_type)? == self.code_type).then_some(())?;
        let instruction = field(memory, frame, layout.instruction)?;
        let offset = match (layout.minor, layout.own_bytecode) {
            (..=9, _) => i64::from(instruction as i32),
            (10, _) => 2 * i64::from(instruction as i32),
            (_, None) => instruction.wrapping_sub(code).wrapping_sub(layout.bytecode).cast_signed(),
            (_, Some([index, copies])) => {
                let (index, copies) = (field(memory, frame, index)? as u32, field(memory, code, copies)?);
                instruction.wrapping_sub(field(memory, copies, 8 + 8 * u64::from(index))?).cast_signed()
            }
        };
        Some(Call { code, offset })
    }

    /// Gives `each` the links of a thread's chain, innermost first, for up to `most` frames. Fails if they make no sense,
    /// as in the few instructions in which the interpreter changes them.
    pub(super) fn walk<M: Memory>(
        &self,
        state: u64,
        most: usize,
        memory: &mut M,
        mut each: impl FnMut(Link, &mut M) -> Option<()>,
    ) -> Option<()> {
        const FIRST_OWNER_ON_C_STACK: u8 = 3;
        const PREVIOUS_C_FRAME: u64 = 16;
        let layout = &self.layout;
        let (mut frame, mut c_frame) = (self.innermost(state, memory)?, field(memory, state, layout.frame)?);
        for _ in 0..most {
            if frame == 0 {
                break;
            }
            let entry = if self.has_no_entries() { 0 } else { field(memory, frame, layout.entry)? as u8 };
            if layout.minor >= 12 && entry >= FIRST_OWNER_ON_C_STACK {
                each(Link::Entry(frame), memory)?;
            } else {
                each(Link::Call(self.call_in(frame, memory)?), memory)?;
            }
            if layout.minor == 11 && entry != 0 {
                each(Link::Entry(c_frame), memory)?;
                c_frame = field(memory, c_frame, PREVIOUS_C_FRAME)?;
            }
            frame = field(memory, frame, layout.caller)?;
        }
        Some(())
    }

    /// Before 3.11 a name has no class or outer function. So this tells a nested function, and a method by its argument.
    fn lacks_scope(&self, code: u64, memory: &mut impl Memory) -> Option<bool> {
        const ARGUMENTS: u64 = 16;
        const FLAGS: u64 = 36;
        const VARIABLES: u64 = 72;
        const FIRST_OF_TUPLE: u64 = 24;
        const NESTED: u64 = 0x10;
        let mut first = Text::<8>::default();
        if field(memory, code, ARGUMENTS)? as u32 > 0 {
            let variables = field(memory, code, VARIABLES)?;
            first.read(field(memory, variables, FIRST_OF_TUPLE)?, &self.layout, memory)?;
        }
        Some(matches!(first.as_bytes(), b"self" | b"cls") || field(memory, code, FLAGS)? & NESTED != 0)
    }

    /// Reads a call's function into `code`, and returns its line. That is 0 for code of the interpreter's own making.
    pub(super) fn read(&self, call: Call, code: &mut Code, memory: &mut impl Memory) -> Option<u32> {
        let layout = &self.layout;
        let [name, file, first, table] =
            [layout.name, layout.file, layout.first_line, layout.line_table].map(|at| field(memory, call.code, at));
        code.name.read(name?, layout, memory)?;
        code.file.read(file?, layout, memory)?;
        let (name, first) = (code.name.as_bytes(), first? as u32);
        let is_anonymous = name.ends_with(b">") && name != b"<module>";
        let is_unique = !(is_anonymous || self.has_no_entries() && self.lacks_scope(call.code, memory)?);
        code.namesake = if is_unique { 0 } else { first };
        let line = i64::from(first) + line_of(call.offset, table?, layout, memory)?;
        Some(if first == 0 { 0 } else { u32::try_from(line.max(1)).ok()? })
    }
}
