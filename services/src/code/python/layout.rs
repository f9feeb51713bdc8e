//! Where CPython has the fields that lead from its runtime to a thread's frames, on 64-bit Linux.
//!
//! From 3.13 on it exports those offsets for debuggers, as `_Py_DebugOffsets`. The earlier versions get no more changes
//! of their structs, so theirs are listed. `tests/test_python_frames.py` runs each.

use caliper_core::cpu::Memory;

/// The minor versions of CPython 3 that are understood.
pub(super) const VERSIONS: std::ops::RangeInclusive<u8> = 8..=14;

/// The bytes from the start of each struct to a field.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Layout {
    pub minor: u8,
    // `_PyRuntimeState` and `PyInterpreterState`
    pub finalizing: u64,
    pub first_interpreter: u64,
    pub next_interpreter: u64,
    pub first_thread: u64,
    // `PyThreadState`. In 3.11 and 3.12 a `_PyCFrame` lies between it and its frame.
    pub next_thread: u64,
    pub pthread: u64,
    pub frame: u64,
    pub in_c_frame: Option<u64>,
    // `PyFrameObject`, and from 3.11 on `_PyInterpreterFrame`
    pub caller: u64,
    pub code: u64,
    pub instruction: u64,
    /// `is_entry` in 3.11, and `owner` after it.
    pub entry: u64,
    // `PyCodeObject`
    pub name: u64,
    pub file: u64,
    pub first_line: u64,
    pub line_table: u64,
    pub bytecode: u64,
    /// Without the GIL, 3.14 has a copy of the bytecode for each thread: the frame's index, and the code's array.
    pub own_bytecode: Option<[u64; 2]>,
    // `PyObject`, `PyBytesObject` and `PyUnicodeObject`
    pub object_type: u64,
    pub length: u64,
    pub bytes: u64,
    pub string_state: u64,
    /// The bit of the state where the bytes of a character begin.
    pub string_kind: u32,
    pub ascii: u64,
    pub wide: u64,
}

impl Layout {
    /// `runtime` is the address of `_PyRuntime`.
    pub fn of(minor: u8, runtime: u64, memory: &mut impl Memory) -> Option<Layout> {
        let v9 = Layout {
            minor,
            finalizing: 16,
            first_interpreter: 32,
            first_thread: 8,
            next_thread: 8,
            pthread: 176,
            frame: 24,
            caller: 24,
            code: 32,
            instruction: 104,
            name: 112,
            file: 104,
            first_line: 40,
            line_table: 120,
            object_type: 8,
            length: 16,
            bytes: 32,
            string_state: 32,
            string_kind: 2,
            ascii: 48,
            wide: 72,
            ..Layout::default()
        };
        let v11 = Layout {
            finalizing: 24,
            first_interpreter: 40,
            first_thread: 16,
            pthread: 152,
            frame: 56,
            in_c_frame: Some(8),
            caller: 48,
            instruction: 56,
            entry: 68,
            name: 128,
            file: 112,
            first_line: 72,
            line_table: 136,
            bytecode: 184,
            ..v9
        };
        match minor {
            8 | 9 => Some(v9),
            10 => Some(Layout { instruction: 96, ..v9 }),
            11 => Some(v11),
            12 => Some(Layout {
                first_thread: 72,
                pthread: 136,
                in_c_frame: Some(0),
                caller: 8,
                code: 0,
                entry: 70,
                first_line: 68,
                bytecode: 192,
                ascii: 40,
                wide: 56,
                ..v11
            }),
            13 | 14 => Layout::exported(minor, runtime, memory),
            _ => None,
        }
    }

    /// The table is a row of words, in one part for each struct. Each part starts with the size of its struct.
    fn exported(minor: u8, runtime: u64, memory: &mut impl Memory) -> Option<Layout> {
        const RUNTIME: u64 = 3;
        const INTERPRETER: u64 = 6;
        let [thread, frame, code, object, bytes, string] =
            if minor == 13 { [19, 28, 34, 44, 64, 67] } else { [22, 31, 39, 50, 74, 77] };
        (memory.word(runtime)?.to_ne_bytes() == *b"xdebugpy").then_some(())?;
        let mut at = |position: u64| memory.word(runtime + 8 * position).filter(|&offset| offset < 1 << 20);
        let is_free_14 = minor == 14 && at(2)? != 0;
        Some(Layout {
            minor,
            finalizing: at(RUNTIME + 1)?,
            first_interpreter: at(RUNTIME + 2)?,
            next_interpreter: at(INTERPRETER + 2)?,
            first_thread: at(INTERPRETER + 3)?,
            next_thread: at(thread + 2)?,
            frame: at(thread + 4)?,
            pthread: at(thread + 5)?,
            in_c_frame: None,
            caller: at(frame + 1)?,
            code: at(frame + 2)?,
            instruction: at(frame + 3)?,
            entry: at(frame + 5)?,
            file: at(code + 1)?,
            name: at(code + 3)?,
            line_table: at(code + 4)?,
            first_line: at(code + 5)?,
            bytecode: at(code + 9)?,
            own_bytecode: if is_free_14 { Some([at(frame + 7)?, at(code + 10)?]) } else { None },
            object_type: at(object + 1)?,
            length: at(bytes + 1)?,
            bytes: at(bytes + 2)?,
            string_state: at(string + 1)?,
            string_kind: if is_free_14 { 8 } else { 2 },
            ascii: at(string + 3)?,
            wide: at(string + 3)? + 16,
        })
    }
}
