//! Functions that exist only at run time: Python's, and what a JIT compiler has made.
//!
//! They may be freed or replaced long before a flush, so their names are kept when they are sampled. Each gets addresses
//! of its own, one for a line, where no code can be. Those are aggregated and looked up like any others.
//!
//! The table only grows and has no lock, so all but [`prepare`] is safe in a signal handler and across a `fork`.

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use foldhash::quality::FixedState;
use memmap2::{MmapOptions, MmapRaw};

use super::placeless::Reason;

const BASE: u64 = 1 << 62;
const LINE_BITS: u32 = 24;
/// The table's slots, and how many of them are tried for one function.
const SLOTS: usize = 1 << 17;
const MOST_TRIES: usize = 64;
/// The bytes of the slots and the entries after them. Only those in use take memory.
const BYTES: usize = 16 << 20;

/// What has made a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    Python,
    Jit,
}

/// A function's name and its file follow it.
#[derive(Clone, Copy)]
struct Entry {
    hash: u64,
    lengths: [u32; 2],
    namesake: u32,
    language: Language,
}

/// What [`address`] was given.
#[derive(Debug)]
pub struct Function {
    pub language: Language,
    pub name: String,
    pub file: String,
    pub namesake: u32,
    pub line: u32,
}

/// Each slot is 0, or has the offset of an entry that is never changed again.
static TABLE: OnceLock<Option<MmapRaw>> = OnceLock::new();
static USED: AtomicUsize = AtomicUsize::new(SLOTS * size_of::<AtomicU32>());

/// Makes the table.
pub fn prepare() {
    TABLE.get_or_init(|| MmapOptions::new().len(BYTES).no_reserve_swap().map_anon().ok().map(MmapRaw::from));
}

fn table() -> Option<(*mut u8, &'static [AtomicU32])> {
    let start = TABLE.get()?.as_ref()?.as_mut_ptr();
    // SAFETY: the mapping stays, and starts with the slots.
    Some((start, unsafe { std::slice::from_raw_parts(start.cast(), SLOTS) }))
}

/// Writes an entry that no slot has yet, and returns its offset.
fn add(table: *mut u8, entry: Entry, texts: [&[u8]; 2]) -> Option<u32> {
    let size = (size_of::<Entry>() + texts[0].len() + texts[1].len()).next_multiple_of(align_of::<Entry>());
    let offset = USED.fetch_update(Relaxed, Relaxed, |used| Some(used + size).filter(|&end| end <= BYTES)).ok()?;
    // SAFETY: these bytes of the mapping are aligned, and have been given to this call alone.
    unsafe {
        table.add(offset).cast::<Entry>().write(entry);
        let name = table.add(offset + size_of::<Entry>());
        name.copy_from_nonoverlapping(texts[0].as_ptr(), texts[0].len());
        name.add(texts[0].len()).copy_from_nonoverlapping(texts[1].as_ptr(), texts[1].len());
    }
    Some(offset as u32)
}

/// The address of a line of a function. `namesake` tells it from others with the same name and file.
pub fn address(language: Language, name: &[u8], file: &[u8], namesake: u32, line: u32) -> u64 {
    let hash = FixedState::default().hash_one((language, name, file, namesake));
    let entry = Entry { hash, lengths: [name.len() as u32, file.len() as u32], namesake, language };
    let number = table().and_then(|(table, slots)| {
        for number in (0..MOST_TRIES).map(|tried| (hash as usize).wrapping_add(tried) % SLOTS) {
            if slots[number].load(Relaxed) == 0 {
                _ = slots[number].compare_exchange(0, add(table, entry, [name, file])?, Release, Relaxed);
            }
            // SAFETY: the slot has the offset of an entry.
            if unsafe { (*table.add(slots[number].load(Acquire) as usize).cast::<Entry>()).hash } == hash {
                return Some(number as u64);
            }
        }
        None
    });
    let line = if line >> LINE_BITS == 0 { line } else { 0 };
    number.map_or(Reason::NameNotKept.address(), |number| BASE | number << LINE_BITS | u64::from(line))
}

/// Whether an address is one of these.
pub fn contains(address: u64) -> bool {
    (address ^ BASE) >> LINE_BITS < SLOTS as u64
}

/// The function that has an address, if that is one of these. Not for a signal handler.
pub fn function_at(address: u64) -> Option<Function> {
    let (table, slots) = table()?;
    let offset = Some(slots.get(((address ^ BASE) >> LINE_BITS) as usize)?.load(Acquire)).filter(|&at| at != 0)?;
    // SAFETY: the slot has the offset of an entry, which its texts follow.
    let (entry, texts) = unsafe {
        let start = table.add(offset as usize).cast::<Entry>();
        let [name, file] = (*start).lengths;
        (*start, std::slice::from_raw_parts(start.add(1).cast::<u8>(), (name + file) as usize))
    };
    let (name, file) = texts.split_at(entry.lengths[0] as usize);
    let [name, file] = [name, file].map(|text| String::from_utf8_lossy(text).into_owned());
    let line = address as u32 & ((1 << LINE_BITS) - 1);
    Some(Function { language: entry.language, name, file, namesake: entry.namesake, line })
}
