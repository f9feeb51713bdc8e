//! The functions at an address by a module's DWARF, and the name of each. Only flushes call.
//!
//! A function's name is the first of these, so that it is the same whether or not the function is inlined:
//!
//! 1. its symbol, its linkage name, or the symbol of a copy that is not inlined,
//! 2. the name that [`Scopes`] puts together,
//! 3. without types and scopes (`-g1`), its bare name and its place in the source.
//!
//! A static function also gets its file, if another file has one of the same name.

use std::path::Path;
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult};
use gimli::UnitOffset;
use hashbrown::HashMap;

use super::demangle::{RUST_CLOSURE, closure_hash, demangled, is_mangled};
use super::dwarf::{self, Bytes, Entry, EntryId, Units};
use super::elf::{Code, Symbol};
use super::files::{Elf, Files};
use super::namesakes::{self, Namesakes};
use super::scopes::{Language, Scopes, language, linkage_name};
use super::split::SplitUnits;

/// What Clang before version 17 calls the body of every parallel region of OpenMP.
const OUTLINED: &str = ".omp_outlined.";

/// A function that has an address, and the place in it.
pub(super) struct Frame {
    pub function: Option<Entry>,
    pub file: Option<String>,
    pub line: u32,
}

pub(super) struct DebugInfo {
    context: addr2line::Context<Bytes>,
    units: &'static Units,
    split: SplitUnits,
    pub files: Files,
    scopes: Scopes,
    namesakes: Option<Namesakes>,
    /// By the function's abstract entry, and the start of its symbol if it is not inlined.
    names: HashMap<(EntryId, Option<u64>), Option<Name>>,
}

#[derive(Clone)]
pub(super) enum Name {
    Whole(Arc<str>),
    /// A lambda whose scope is not known, with its file and line. It needs the function that it is inlined in.
    Lambda(Arc<str>, Arc<str>),
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether Clang has made this function only to describe the variables of an outlined one, which calls it.
pub(super) fn is_outlined_body(function: Entry) -> bool {
    function.name().is_some_and(|name| name.contains("omp_outlined") && name.contains("_debug__"))
}

/// Gives the closures in a name of Rust their numbers, which only the names of their scopes have.
fn numbered(mut name: String, function: Entry) -> String {
    let scopes = std::iter::successors(Some(function), |entry| entry.scope()).take(100).filter_map(Entry::name);
    for own in scopes.filter(|name| name.starts_with("{closure#") || name.starts_with("{async_")) {
        let Some((start, end)) = name.rfind(RUST_CLOSURE).zip(own.find('}')) else { break };
        name.replace_range(start..start + RUST_CLOSURE.len(), &own[..=end]);
    }
    name
}

/// The name of a function for which there is only a symbol.
pub(super) fn name_of_symbol(symbol: &Symbol, code: &Code) -> String {
    qualified(demangled(symbol.name), closure_hash(symbol.name).map(str::to_owned).or_else(|| code.qualifier(symbol)))
}

fn qualified(name: String, qualifier: Option<String>) -> String {
    qualifier.map_or(name.clone(), |qualifier| format!("{name} [{qualifier}]"))
}

impl DebugInfo {
    pub fn read(file: &Elf<'static>, module: &Path) -> Option<DebugInfo> {
        let (load, mut files) = (|file: &Elf<'static>| dwarf::load(file, |id| Some(id.name())), Files::default());
        let mut all = load(file)?;
        all.sup = files.supplement(file, module.parent()?).as_ref().and_then(load).map(Arc::new);
        let units = Units::new(Arc::new(all), None);
        Some(DebugInfo {
            context: addr2line::Context::from_arc_dwarf(units.dwarf.clone()).ok()?,
            units,
            split: SplitUnits::new(units, module),
            files,
            scopes: Scopes::default(),
            namesakes: None,
            names: HashMap::new(),
        })
    }

    /// The function at an address, and then each that is inlined in it there.
    pub fn frames(&mut self, address: u64) -> Vec<Frame> {
        let mut lookup = self.context.find_dwarf_and_unit(address);
        let found = loop {
            match lookup {
                LookupResult::Output(found) => break found,
                LookupResult::Load { load, continuation } => {
                    let units = self.split.require(load.dwo_id, &mut self.files);
                    lookup = continuation.resume(units.map(|units| units.dwarf.clone()));
                }
            }
        };
        let unit = found.and_then(|found| {
            let is_split = found.dwarf.file_type == gimli::DwarfFileType::Dwo;
            let units = if is_split { self.split.get(found.dwo_id?, &mut self.files)? } else { self.units };
            Some(units.entry(found.header.offset().0)?.unit)
        });
        let (mut all, mut frames) = (Vec::new(), self.context.find_frames(address).skip_all_loads().ok());
        while let Some(frame) = frames.as_mut().and_then(|frames| frames.next().ok()?) {
            let function = unit.zip(frame.dw_die_offset).map(|(unit, offset): (_, UnitOffset)| Entry { unit, offset });
            let (file, line) = frame.location.map(|location| (location.file, location.line)).unwrap_or_default();
            all.push(Frame { function, file: file.map(str::to_owned), line: line.unwrap_or(0) });
        }
        all.reverse();
        all
    }

    /// The name of a function. One that is not inlined mostly has a symbol.
    pub fn name(&mut self, function: Entry, symbol: Option<Symbol>, code: &Code) -> Option<Name> {
        let key = (function.origin().id(), symbol.map(|symbol| symbol.start));
        if !self.names.contains_key(&key) {
            let name = self.work_out(function, symbol, code);
            self.names.insert(key, name);
        }
        self.names[&key].clone()
    }

    fn work_out(&mut self, function: Entry, own_symbol: Option<Symbol>, code: &Code) -> Option<Name> {
        let symbol = own_symbol.or_else(|| code.symbol(function.out_of_line_copy()?.ranges().next()?.begin));
        // A function of C may have several symbols, and the linkage name need not be the plainest.
        let (given, plainest) = (linkage_name(function), symbol.map(|symbol| symbol.name));
        let linked = given.filter(|name| own_symbol.is_none() && is_mangled(name)).or(plainest).or(given);
        let (bare, has_types) = (function.name(), || function.declaration().unit.has_types());
        if bare.is_some_and(|name| name.starts_with(OUTLINED)) && function.has(gimli::DW_AT_decl_line) {
            return Some(Name::Whole(qualified(demangled(linked.or(bare)?), self.place(function)).into()));
        }
        // The symbol of a procedure that another contains is its bare name and a number.
        let is_contained =
            || given.is_none() && function.scope().is_some_and(|it| it.tag() == gimli::DW_TAG_subprogram);
        let name = match linked.map(|linked| (demangled(linked), linked)) {
            Some((name, linked)) if name.contains(RUST_CLOSURE) => match numbered(name, function) {
                name if name.contains(RUST_CLOSURE) => qualified(name, closure_hash(linked).map(str::to_owned)),
                name => name,
            },
            Some((name, _)) if is_mangled(&name) && has_types() => self.scopes.function(function),
            Some((name, linked)) if is_mangled(linked) || !is_contained() => name,
            _ if language(function) == Language::C || has_types() => bare.map(|_| self.scopes.function(function))?,
            _ => {
                let (bare, place) = (bare?, self.place(function));
                return Some(match place {
                    Some(place) if bare.starts_with("operator()") || bare.starts_with('{') => {
                        Name::Lambda(bare.into(), place.into())
                    }
                    place => Name::Whole(qualified(bare.to_owned(), place).into()),
                });
            }
        };
        let qualifier = self.qualifier(function, symbol, code);
        Some(Name::Whole(qualified(name, qualifier).into()))
    }

    /// The file and a line of a function, which are the same for all its copies in a unit.
    fn place(&mut self, function: Entry) -> Option<String> {
        if let Some((file, line)) = function.source().zip(function.number(gimli::DW_AT_decl_line)) {
            return Some(format!("{}:{line}", file_name(&file)));
        }
        let copy = function.first_inlined_copy().unwrap_or(function);
        // Code that the compiler has made up has line 0.
        copy.ranges().flat_map(|range| range.begin..range.end).take(256).find_map(|address| {
            let frame = self.frames(address).into_iter().find(|it| it.function.map(Entry::id) == Some(copy.id()))?;
            (frame.line > 0).then_some(format!("{}:{}", file_name(frame.file?.as_ref()), frame.line))
        })
    }

    /// The file of a static function, if it takes that to tell it from another.
    fn qualifier(&mut self, function: Entry, symbol: Option<Symbol>, code: &Code) -> Option<String> {
        let by_symbol = || code.qualifier(&symbol?);
        match language(function) {
            Language::C => {}
            Language::Cpp if function.declaration().unit.has_types() => {}
            Language::Cpp => return by_symbol(),
            Language::Fortran if !function.declaration().unit.has_types() => return by_symbol(),
            Language::Fortran | Language::Other => return None,
        }
        // Clang does not always say whether a function is static.
        if symbol.is_some_and(|symbol| !symbol.is_static()) {
            return None;
        }
        let (owner, key) = namesakes::private_owner(function)?;
        let source = namesakes::source(owner)?;
        let all = self.namesakes.get_or_insert_with(|| Namesakes::find(self.units, &mut self.split, &mut self.files));
        let is_same = |other: &Entry| self.scopes.function(*other) == self.scopes.function(owner);
        let others: Vec<_> = all.elsewhere(key, &source).filter(is_same).filter_map(namesakes::source).collect();
        if others.is_empty() {
            // The other may have no DWARF. The copies of a function in a header are one function.
            let is_in_header =
                owner.declaration().unit.main_source().is_some_and(|it| it.file_name() != source.file_name());
            return by_symbol().filter(|_| !is_in_header);
        }
        let parts: Vec<_> = source.iter().collect();
        let mut ends = (0..parts.len()).rev().map(|start| parts[start..].iter().collect::<std::path::PathBuf>());
        let shortest = ends.find(|end| others.iter().all(|other| !other.ends_with(end)));
        Some(shortest.unwrap_or(source).to_string_lossy().into_owned())
    }
}
