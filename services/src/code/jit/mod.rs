//! The names of code that a JIT compiler has made, as for Java, Node.js and Julia. Not for a signal handler.
//!
//! Rule: an address has the name that it had when it was sampled, though other code may take its place later. So the
//! guardian follows the compiler's [`files`], from the first sample in no module on, and samples get [`generated`]
//! addresses at once. An address that has no name yet stays as it is, and keeps the first name that it gets.

mod files;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use caliper_core::lock::Lock;
use caliper_core::{descriptors, mappings, os};
use hashbrown::HashMap;

use self::files::{Format, Source};
use super::generated::{self, Language};
use super::memory::BLOCK;
use super::modules;

/// Of so many addresses without a name the first name is kept. Others get the one that they have at the flush.
const MOST_EARLY: usize = 1 << 16;

type Name = Arc<[u8]>;

/// By their starts, each with its end. None overlap.
#[derive(Debug, Default)]
struct Functions(BTreeMap<u64, (u64, Name)>);

impl Functions {
    /// The new one takes the place of what it overlaps.
    fn add(&mut self, range: Range<u64>, name: &[u8]) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, (end, old))) =
            self.0.range(..range.end).next_back().filter(|(_, (end, _))| *end > range.start)
        {
            let (end, old) = (*end, old.clone());
            self.0.remove(&start);
            self.0.extend((start < range.start).then(|| (start, (range.start, old.clone()))));
            self.0.extend((end > range.end).then_some((range.end, (end, old))));
        }
        self.0.insert(range.start, (range.end, name.into()));
    }

    fn at(&self, address: u64) -> Option<&Name> {
        self.0.range(..=address).next_back().filter(|(_, (end, _))| address < *end).map(|(_, (_, name))| name)
    }
}

#[derive(Default)]
struct Known {
    /// The child of a `fork` has files of its own, and its parent's code.
    process: libc::pid_t,
    /// The map, and the dump once that has been found.
    sources: Vec<Source>,
    rounds: u64,
    functions: Functions,
    /// The addresses that were sampled before they had a name.
    early: HashMap<u64, Option<Name>>,
}

static KNOWN: Lock<Option<Known>> = Lock::new(None);
static IS_SAMPLED: AtomicBool = AtomicBool::new(false);
static IS_NEW_FLUSH: AtomicBool = AtomicBool::new(false);

fn find_dump(process: libc::pid_t) -> Option<PathBuf> {
    let (list, end) = (std::fs::read(mappings::LIST).ok()?, format!("/jit-{process}.dump"));
    Some(mappings::all(&list).find(|mapping| mapping.name.ends_with(end.as_bytes()))?.file()?.path)
}

impl Known {
    fn catch_up(&mut self, is_flush: bool) {
        let process = os::main_thread_id();
        if self.process != process {
            (self.process, self.rounds) = (process, 0);
            self.sources = vec![Source::new(format!("/tmp/perf-{process}.map").into(), Format::Map)];
        }
        self.rounds += 1;
        let searches = self.sources.len() == 1 && (is_flush || self.rounds.is_power_of_two());
        if !(searches || is_flush || self.sources.iter().any(Source::has_changed)) {
            return;
        }
        let Known { sources, functions, early, .. } = self;
        descriptors::try_privately(|| {
            sources.extend(searches.then(|| find_dump(process)).flatten().map(|path| Source::new(path, Format::Dump)));
            for source in sources {
                source.read(is_flush, |range, name| functions.add(range, name));
            }
        });
        for (address, name) in early.iter_mut().filter(|(_, name)| name.is_none()) {
            *name = functions.at(*address).cloned();
        }
    }
}

/// What V8 writes, such as `JS:*step /app/main.js:12:5`, as the function, the file and the line.
fn of_v8(name: &str) -> Option<(&str, &str, u32)> {
    let rest =
        ["JS:", "LazyCompile:", "Function:", "Script:", "Eval:"].iter().find_map(|kind| name.strip_prefix(kind))?;
    let (rest, line) = rest.trim_start_matches(['~', '^', '+', '*', '\'']).rsplit_once(':')?.0.rsplit_once(':')?;
    let start = [" /", " file:", " node:"].iter().find_map(|start| rest.find(start)).or_else(|| rest.rfind(' '))?;
    let file = &rest[start + 1..];
    Some((&rest[..start], file.strip_prefix("file://").unwrap_or(file), line.parse().ok()?))
}

/// A function has one name in all the tiers of its compiler, and in all processes.
fn address_for(name: &[u8]) -> u64 {
    generated::prepare();
    let name = String::from_utf8_lossy(name);
    if let Some((function, file, line)) = of_v8(&name) {
        let function = if function.is_empty() { "<anonymous>" } else { function };
        let short = Path::new(file).file_name().unwrap_or_default().display();
        let name = format!("{function} [{short}:{line}]");
        return generated::address(Language::Jit, name.as_bytes(), file.as_bytes(), 0, 0);
    }
    // Julia counts what it compiles.
    let is_of_julia = ["julia_", "jfptr_", "japi1_", "japi3_"].iter().any(|start| name.starts_with(start));
    let counted = name.rsplit_once('_').filter(|(_, count)| is_of_julia && count.parse::<u64>().is_ok());
    generated::address(Language::Jit, counted.map_or(&*name, |(name, _)| name).as_bytes(), b"", 0, 0)
}

/// For each round of the guardian: reads what the compiler has added.
pub fn follow() {
    if IS_SAMPLED.load(Relaxed) {
        KNOWN.lock().get_or_insert_default().catch_up(false);
    }
}

/// Replaces the addresses of a sample that have names now.
pub fn name_frames(stack: &mut [u64]) {
    let may_be_jit =
        |pc: u64| pc >= BLOCK && !generated::contains(pc) && modules::with_loaded(pc, |_| Some(())).is_none();
    for pc in stack.iter_mut().filter(|pc| may_be_jit(**pc)) {
        let Some(mut known) = KNOWN.unless_abandoned() else { return };
        let known = known.get_or_insert_default();
        IS_SAMPLED.store(true, Relaxed);
        match known.functions.at(*pc) {
            Some(name) => *pc = address_for(name),
            None if known.early.len() < MOST_EARLY => _ = known.early.entry(*pc).or_default(),
            None => {}
        }
    }
}

/// Has the next [`look_up`] read the files first.
pub(super) fn prepare() {
    IS_NEW_FLUSH.store(true, Relaxed);
}

/// For a flush: the [`generated`] address of one that is in no module.
pub(super) fn look_up(address: u64) -> Option<u64> {
    let mut known = KNOWN.unless_abandoned()?;
    let known = known.get_or_insert_default();
    if IS_NEW_FLUSH.swap(false, Relaxed) {
        known.catch_up(true);
    }
    known.early.get(&address).and_then(Option::as_ref).or(known.functions.at(address)).map(|name| address_for(name))
}
