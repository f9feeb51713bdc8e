//! Finds static functions that have the same name in different source files, also where they are inlined and so have
//! no symbols. Only flushes call.
//!
//! The answer depends on the module alone and not on which functions have samples, so all ranks and runs agree. It
//! takes one pass over the units, which skips what is inside functions and classes.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use gimli::{AttributeValue, UnitOffset};
use hashbrown::HashMap;

use super::dwarf::{Entry, Unit, Units, is_class};
use super::files::Files;
use super::scopes::ANONYMOUS;
use super::split::SplitUnits;

/// How many bytes of units are read. The symbol table still tells of the rest.
const MOST_BYTES: usize = 256 << 20;
/// What it counts as to open a unit of split DWARF.
const SPLIT_BYTES: usize = 256 << 10;

struct Definition {
    /// A hash of the path of its source file.
    source: u64,
    file: &'static Units,
    /// In `.debug_info`.
    offset: usize,
}

/// The functions outside classes, and the classes in anonymous namespaces, by the hash of their qualified names.
#[derive(Default)]
pub(super) struct Namesakes(HashMap<u64, Vec<Definition>>);

fn hash(value: impl std::hash::Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// The file that a function is written in. Without types, Clang tells only which one was compiled.
pub(super) fn source(entry: Entry) -> Option<PathBuf> {
    let declaration = entry.declaration();
    declaration.source().or_else(|| declaration.unit.main_source())
}

/// The outermost function or class around a function, if other files cannot refer to it, and the hash of its name.
pub(super) fn private_owner(function: Entry) -> Option<(Entry, u64)> {
    let mut scopes: Vec<_> = std::iter::successors(Some(function), |entry| entry.scope()).take(100).collect();
    let (mut space, mut is_anonymous) = (0, false);
    while let Some(namespace) = scopes.pop_if(|scope| scope.tag() == gimli::DW_TAG_namespace) {
        is_anonymous |= namespace.name().is_none();
        space = hash((space, namespace.name().unwrap_or(ANONYMOUS)));
    }
    let owner = scopes.pop()?;
    let is_static = owner.declaration().tag() == gimli::DW_TAG_subprogram && !owner.has(gimli::DW_AT_external);
    (is_static || is_anonymous).then_some((owner, hash((space, owner.name()?))))
}

impl Namesakes {
    pub fn find(main: &'static Units, split: &mut SplitUnits, files: &mut Files) -> Namesakes {
        let (mut all, mut bytes) = (Namesakes::default(), 0);
        for unit in (0..main.count()).filter_map(|position| main.parse(position)) {
            let completed = unit.parsed.dwo_id.and_then(|id| split.get(id, files)?.parse(0));
            let unit = completed.as_ref().unwrap_or(&unit);
            all.add(unit);
            bytes += unit.parsed.header.length_including_self() + unit.parsed.dwo_id.map_or(0, |_| SPLIT_BYTES);
            if bytes > MOST_BYTES {
                break;
            }
        }
        all
    }

    fn add(&mut self, unit: &Unit) -> Option<()> {
        let (mut entries, mut entry) = (unit.parsed.entries_raw(None).ok()?, gimli::DebuggingInformationEntry::null());
        entries.read_entry(&mut entry).ok()?;
        // The hash of each open namespace, and whether it is in an anonymous one.
        let (mut spaces, mut sources) = (vec![(0, false)], HashMap::new());
        while let Some(&(space, is_anonymous)) = spaces.last().filter(|_| !entries.is_empty()) {
            if !entries.read_entry(&mut entry).ok()? {
                spaces.pop();
                continue;
            }
            let (name, has) = (|| unit.text(entry.attr_value(gimli::DW_AT_name)?), |name| entry.has_attr(name));
            if entry.tag() == gimli::DW_TAG_namespace && entry.has_children() && !matches!(name(), Some("std")) {
                spaces.push((hash((space, name().unwrap_or(ANONYMOUS))), is_anonymous || name().is_none()));
                continue;
            }
            // What other files can refer to is of interest only as the namesake of something static.
            let is_wanted = match entry.tag() {
                gimli::DW_TAG_subprogram => !has(gimli::DW_AT_external) || !has(gimli::DW_AT_declaration),
                tag => is_anonymous && is_class(tag),
            };
            if let Some(name) = is_wanted.then(name).flatten() {
                let index = match entry.attr_value(gimli::DW_AT_decl_file) {
                    Some(AttributeValue::FileIndex(index)) => Some(index),
                    _ => None,
                };
                let path = || index.and_then(|index| unit.source(index)).or_else(|| unit.main_source());
                let source = *sources.entry(index).or_insert_with(|| hash(path().as_deref()));
                let known = self.0.entry(hash((space, name))).or_default();
                if known.iter().all(|known| known.source != source) {
                    known.push(Definition { source, file: unit.file, offset: unit.start() + entry.offset().0 });
                }
            }
            if let Some(AttributeValue::UnitRef(UnitOffset(next))) = entry.attr_value(gimli::DW_AT_sibling)
                && next > entry.offset().0
            {
                entries = unit.parsed.entries_raw(Some(UnitOffset(next))).ok()?;
                continue;
            }
            while entries.next_depth() > entry.depth() {
                if let Some(form) = entries.read_abbreviation().ok()? {
                    entries.skip_attributes(form.attributes()).ok()?;
                }
            }
        }
        Some(())
    }

    /// What has the hash of a name and is written in another file. It may be an overload.
    pub fn elsewhere(&self, name: u64, source: &Path) -> impl Iterator<Item = Entry> {
        let source = hash(Some(source));
        let others = self.0.get(&name).into_iter().flatten().filter(move |other| other.source != source);
        others.filter_map(|other| other.file.entry(other.offset))
    }
}
