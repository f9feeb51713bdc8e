//! Reaching into one object: the GOT entries by which it calls others, and the symbols that it does not export.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use caliper_core::{descriptors, mappings};
use hashbrown::HashSet;
use memmap2::Mmap;
use object::{Object as _, ObjectSymbol};

use super::memory;
use super::object::with_all;
use super::symbols::files::Elf;
use crate::library::Library;

/// Gives the object that has an address other functions and variables in place of those with these names.
///
/// # Safety
/// Each replacement has the type of what it replaces.
pub unsafe fn rebind(address: usize, replacements: &[(&str, *const ())]) {
    with_all(|_, list| {
        let Some(object) = list().into_iter().find(|object| object.range().contains(&address)) else { return };
        for slot in object.tables().into_iter().flat_map(|tables| tables.slots()) {
            if let Some((_, new)) = replacements.iter().find(|(name, _)| name.as_bytes() == slot.name) {
                let is_protected =
                    object.protected_range().contains(&slot.address) && !memory::is_writable(slot.address);
                // SAFETY: a slot is an aligned word of the object, and the caller answers for the new value.
                unsafe {
                    let old = AtomicUsize::from_ptr(slot.address as *mut usize).load(Ordering::Relaxed);
                    memory::replace_word(slot.address, old, new.addr(), is_protected);
                }
            }
        }
    });
}

/// A search of the symbol tables in the program's files, which also have what was linked statically.
#[derive(Default)]
pub struct SymbolSearch {
    /// The count of loads and unloads when every object had been searched.
    changes: Option<u64>,
    /// By address and name.
    searched: HashSet<(usize, Vec<u8>)>,
}

struct Candidate {
    start: usize,
    bias: usize,
    name: Vec<u8>,
    build_id: Option<Vec<u8>>,
}

impl Candidate {
    fn addresses<const N: usize>(&self, maps: &[u8], names: &[&str; N]) -> Option<[Option<usize>; N]> {
        let path = mappings::file_at(maps, self.start)?.path;
        let file = std::fs::File::open(path).ok()?;
        // SAFETY: a file that is loaded is not changed in place, or the program would crash by itself.
        let bytes = unsafe { Mmap::map(&file) }.ok()?;
        let file = Elf::parse(&*bytes).ok().filter(|file| file.build_id() == Ok(self.build_id.as_deref()))?;
        let mut addresses = [None; N];
        for symbol in file.symbols().chain(file.dynamic_symbols()).filter(|symbol| symbol.is_definition()) {
            let name = symbol.name_bytes().ok();
            if let Some(position) = names.iter().position(|wanted| Some(wanted.as_bytes()) == name) {
                addresses[position] = Some(self.bias.wrapping_add(symbol.address() as usize));
            }
        }
        Some(addresses)
    }
}

impl SymbolSearch {
    /// Searches the objects that are new since the last call, for the first that defines the first name. Gives its file
    /// and its address of each name, and keeps it loaded.
    pub fn next<const N: usize>(&mut self, names: &[&str; N]) -> Option<(String, [Option<usize>; N])> {
        let (mut candidates, mut count) = (Vec::new(), None);
        with_all(|changes, list| {
            count = Some(changes);
            if self.changes != count {
                let new =
                    list().into_iter().filter(|object| !self.searched.contains(&(object.bias, object.owned_name())));
                candidates.extend(new.map(|object| Candidate {
                    start: object.range().start,
                    bias: object.bias,
                    name: object.owned_name(),
                    build_id: object.build_id().map(<[u8]>::to_vec),
                }));
            }
        });
        let search = || {
            let maps = std::fs::read(mappings::LIST).unwrap_or_default();
            let defining = |candidate: &Candidate| candidate.addresses(&maps, names).filter(|found| found[0].is_some());
            candidates.iter().find_map(|candidate| Some((candidate.name.clone(), defining(candidate)?)))
        };
        let found = if candidates.is_empty() { None } else { descriptors::try_privately(search)? };
        self.changes = count;
        self.searched.extend(candidates.into_iter().map(|candidate| (candidate.bias, candidate.name)));
        let (name, addresses) = found?;
        if name.is_empty() {
            return Some(("the program".to_owned(), addresses));
        }
        Library::open_with(&name[..], libc::RTLD_NOLOAD)?;
        Some((OsStr::from_bytes(&name).display().to_string(), addresses))
    }
}
