//! The call stack of a hooked call, mostly without unwinding. Only the thread itself calls.
//!
//! A walk is remembered as the places of its return addresses. If the stack pointer is the same again and so is each of
//! those, so is the stack, and that takes one load for each frame. Where one differs, its value leads to the walk that
//! went on that way, so the cost does not grow with the number of places that call. The words that Python's frames
//! were read from follow the return addresses, and are compared in the same way.

use std::sync::atomic::{AtomicU32, Ordering};

use caliper_core::cpu;
use caliper_core::{Attribute, HookNotice, NO_NODE, os};
use caliper_format::{NodeId, Value};
use hashbrown::HashMap;

use crate::code::generated;
use crate::code::headers::SYSTEM;
use crate::code::memory::{Noting, OwnStack, Word};
use crate::code::mpi::CallSites;
use crate::code::own;
use crate::code::placeless::Reason;
use crate::code::python::own::{self as python, Source};
use crate::code::unwind::{Registers, Rules, with_file_name, with_own_registers};

/// Enough for a call through netCDF, HDF5 and MPI-IO together.
const MOST_FRAMES: usize = 128;
/// How many return addresses a thread remembers.
const MOST_WORDS: usize = 1 << 14;
/// A frame of Python takes about 40 words.
const MOST_WORDS_WITH_PYTHON: usize = 1 << 17;
/// How many nodes the stacks may add to the tree, which never frees any. Later stacks have one frame.
const MOST_NODES: u32 = 200_000;
/// How the names of the runtimes of Fortran start: GNU's, Intel's, LLVM's, NVIDIA's and Cray's.
const FORTRAN: [&str; 9] = [
    "libgfortran",
    "libifcore",
    "libifport",
    "libflang",
    "libFortranRuntime",
    "libnvf",
    "libpgf90",
    "libfi.so",
    "libf.so",
];

/// The newest node that any stack has, and about how many they have added.
static NODES: (AtomicU32, AtomicU32) = (AtomicU32::new(0), AtomicU32::new(0));

struct Walk {
    /// Its part of [`Stacks::words`].
    words: std::ops::Range<usize>,
    /// The thread's state in Python, or 0. The thread may have freed it since.
    state: u64,
    tip: NodeId,
}

/// Where a walk is found: by the stack pointer alone, or after another, by the position and value of the word that differs.
type Way = (Option<(u32, u32)>, u64);

pub(super) struct Stacks {
    attribute: &'static Attribute,
    rules: Option<Box<Rules>>,
    memory: OwnStack,
    sites: CallSites,
    /// It is there if the stacks are to have Python's frames.
    python: Option<python::Stacks>,
    words: Vec<Word>,
    walks: Vec<Walk>,
    ways: HashMap<Way, u32>,
}

fn is_of_runtime(pc: u64) -> bool {
    let is_runtime = |file: &[u8]| SYSTEM.iter().chain(&FORTRAN).any(|start| file.starts_with(start.as_bytes()));
    with_file_name(pc, is_runtime).unwrap_or(false)
}

/// Of the words that a walk has read, those that are the return addresses of its frames. None if it has passed a signal
/// handler, since what that has interrupted may be another stack each time.
fn return_addresses(frames: &[u64], read: &[Word]) -> Option<Vec<Word>> {
    let mut read = read.iter().copied();
    let real = frames.iter().skip(1).filter(|&&pc| crate::code::placeless::name(pc).is_none());
    real.map(|&pc| read.find(|&(_, value)| cpu::unsigned(value) == pc + 1)).collect()
}

impl Stacks {
    pub fn new(attribute: &'static Attribute, shows_python: bool) -> Stacks {
        let (rules, memory, sites, words, walks, ways) = Default::default();
        Stacks {
            attribute,
            rules,
            memory,
            sites,
            python: shows_python.then(python::Stacks::noting),
            words,
            walks,
            ways,
        }
    }

    /// The node of the program's innermost frame or of its call to MPI, or [`NO_NODE`].
    #[inline]
    pub fn tip(&mut self, notice: &mut HookNotice<'_>) -> NodeId {
        let mut tip = NO_NODE;
        with_own_registers(|at| tip = self.recall(at.sp).unwrap_or_else(|way| self.learn(at, way, notice)));
        tip
    }

    /// Fails with the way by which the present stack is to be found.
    #[inline]
    fn recall(&self, stack_pointer: u64) -> Result<NodeId, Way> {
        let (mut way, mut checked) = ((None, stack_pointer), 0);
        loop {
            let &number = self.ways.get(&way).ok_or(way)?;
            let walk = &self.walks[number as usize];
            if walk.state != 0 && !os::is_readable(walk.state as usize) {
                return Err(way);
            }
            let mut words = self.words[walk.words.clone()].iter().enumerate().skip(checked);
            let difference = words.find_map(|(position, &(address, expected))| {
                // SAFETY: all frames inside it are as they were, so this one is on the stack too. The same holds for
                // Python's frames and objects, which each earlier word leads to.
                let value = unsafe { (address as *const u64).read_volatile() };
                (value != expected).then_some((position, value))
            });
            let Some((position, value)) = difference else { return Ok(walk.tip) };
            (way, checked) = ((Some((number, position as u32)), value), position);
        }
    }

    #[cold]
    fn learn(&mut self, start: Registers, way: Way, notice: &mut HookNotice<'_>) -> NodeId {
        os::on_own_stack(|| {
            let (mut read, mut native, mut frames) = (Vec::new(), Vec::new(), Vec::new());
            let (rules, mut memory) =
                (self.rules.get_or_insert_with(Rules::boxed), Noting(&mut self.memory, &mut read));
            let walk = rules.frames_with_sp(start, &mut memory).inspect(|&(pc, _)| native.push(pc));
            let source = match &mut self.python {
                Some(python) => python.join(os::thread_id(), walk, MOST_FRAMES + 1, |pc| frames.push(pc)),
                None => {
                    frames.extend(walk.take(MOST_FRAMES + 1).map(|(pc, _)| pc));
                    Source::Nothing
                }
            };
            if let Some(outermost) = frames.get_mut(MOST_FRAMES) {
                *outermost = Reason::CallersNotSeen.address();
            }
            let (tip, state) =
                (self.node_of(&frames, notice), if let Source::Words(state) = source { state } else { 0 });
            if self.words.len() > if python::exists() { MOST_WORDS_WITH_PYTHON } else { MOST_WORDS } {
                self.ways.clear();
                self.walks.clear();
                self.words.clear();
            } else if let Some(mut words) = return_addresses(&native, &read).filter(|_| source != Source::Other) {
                let of_python = self.python.as_ref().and_then(|python| python.words.as_ref());
                words.extend(of_python.filter(|_| state != 0).into_iter().flatten());
                self.walks.push(Walk { words: self.words.len()..self.words.len() + words.len(), state, tip });
                self.words.extend(words);
                self.ways.insert(way, self.walks.len() as u32 - 1);
            }
            tip
        })
    }

    fn node_of(&mut self, frames: &[u64], notice: &mut HookNotice<'_>) -> NodeId {
        let program = frames.iter().copied().filter(|&pc| !own::contains(pc)).skip_while(|&pc| is_of_runtime(pc));
        let mut frames = Vec::from_iter(program);
        if let Some(call) = self.sites.find_mpi(&frames) {
            frames.splice(..call.frames, [call.function]);
        }
        match frames.len() {
            // That is `_start`, as when a runtime writes its buffers at the exit.
            1 if !generated::contains(frames[0]) => frames.clear(),
            _ if NODES.1.load(Ordering::Relaxed) > MOST_NODES => frames.truncate(1),
            _ => {}
        }
        let mut tip = None;
        for &pc in frames.iter().rev() {
            let node = notice.nodes.child(notice.runtime.tree, tip, self.attribute.id(), Value::Addr(pc));
            if NODES.0.fetch_max(node.id.0, Ordering::Relaxed) < node.id.0 {
                NODES.1.fetch_add(1, Ordering::Relaxed);
            }
            tip = Some(node);
        }
        tip.map_or(NO_NODE, |node| node.id)
    }
}
