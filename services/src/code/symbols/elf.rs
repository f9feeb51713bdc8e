//! What a module's ELF files say of its code without DWARF: symbols, the PLT, and the bounds of functions in
//! `.eh_frame`. Addresses are the file's own. Only flushes call.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use caliper_core::cpu::{self, Target};
use hashbrown::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SectionKind, SymbolKind};

use super::demangle::{demangled, is_surely_external, split_suffixes};
use super::files::Elf;
use crate::code::modules::Module;

#[derive(Clone, Copy, Debug)]
pub(super) struct Symbol {
    pub start: u64,
    size: u64,
    pub name: &'static str,
    /// For a static function, the position of its source file in [`Code::sources`].
    source: Option<u32>,
}

/// What a function belongs to, as far as the symbol table tells.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    /// It is not static.
    Module,
    /// A position in [`Code::sources`].
    Source(u32),
    /// GCC's LTO names no source, but numbers the static functions of one name.
    Number(&'static str),
}

impl Symbol {
    pub fn is_static(&self) -> bool {
        self.source.is_some()
    }

    /// Whether it is a part or a specialised copy of a function.
    fn is_clone(&self) -> bool {
        !split_suffixes(self.name).1.is_empty()
    }

    /// The same for all parts and clones of a function. A C++ function has an `L` more if it is static.
    fn stem(&self) -> &'static str {
        let stem = split_suffixes(self.name).0;
        stem.strip_prefix("_Z").map_or(stem, |rest| rest.strip_prefix('L').unwrap_or(rest))
    }
}

pub(super) struct Code {
    module: Arc<Module>,
    /// The module's own file.
    file: Option<Elf<'static>>,
    /// Sorted by address.
    symbols: Vec<Symbol>,
    sources: Vec<&'static str>,
    /// By stem, for each that a static function has.
    owners: OnceCell<HashMap<&'static str, Vec<Owner>>>,
    /// The function for each slot of the GOT.
    slots: OnceCell<HashMap<u64, &'static str>>,
}

impl Code {
    pub fn read(module: Arc<Module>, file: Option<Elf<'static>>, debug_file: Option<&Elf<'static>>) -> Code {
        let (mut symbols, mut sources) = (Vec::new(), vec![""]);
        let full = file.iter().chain(debug_file).find_map(|file| file.symbol_table());
        for symbol in
            full.into_iter().chain(file.iter().flat_map(Elf::dynamic_symbol_table)).flat_map(|all| all.symbols())
        {
            let name = || {
                let versioned = symbol.name_bytes().ok()?;
                std::str::from_utf8(&versioned[..memchr::memchr(b'@', versioned).unwrap_or(versioned.len())]).ok()
            };
            match symbol.kind() {
                SymbolKind::File => sources.push(name().unwrap_or_default()),
                SymbolKind::Text if !symbol.is_undefined() => symbols.extend(name().map(|name| Symbol {
                    start: symbol.address(),
                    size: symbol.size(),
                    name,
                    source: symbol.is_local().then(|| sources.len() as u32 - 1),
                })),
                _ => {}
            }
        }
        // Of several names for one function, the one that programs call is the plainest.
        let oddness = |it: &Symbol| (it.size == 0, it.source.is_some(), it.name.starts_with('_'), it.name.len());
        symbols.sort_by_key(|symbol| symbol.start);
        symbols.dedup_by(|later, kept| {
            if later.start == kept.start && oddness(later) < oddness(kept) {
                *kept = *later;
            }
            later.start == kept.start
        });
        Code { module, file, symbols, sources, owners: OnceCell::new(), slots: OnceCell::new() }
    }

    fn symbol_before(&self, address: u64) -> Option<&Symbol> {
        self.symbols[..self.symbols.partition_point(|symbol| symbol.start <= address)].last()
    }

    /// The function that has an address. Assembly code may give no size, and then only an FDE can tell its end.
    pub fn symbol(&self, address: u64) -> Option<Symbol> {
        let symbol = *self.symbol_before(address)?;
        let has_it = match symbol.size {
            0 => self.bounds(address).is_some_and(|bounds| match bounds {
                Bounds::Function(start) => start == symbol.start,
                // Without a full symbol table, other functions may lie between.
                Bounds::Gap(gap) => gap.start <= symbol.start && self.sources.len() > 1,
            }),
            size => address - symbol.start < size,
        };
        has_it.then_some(symbol)
    }

    /// None for a symbol that the linker or LTO has made local.
    fn owner(&self, symbol: &Symbol) -> Option<Owner> {
        match (split_suffixes(symbol.name).1.strip_prefix(".lto_priv."), symbol.source) {
            (Some(rest), _) => rest.split('.').next().map(Owner::Number),
            (None, Some(source)) => (!self.sources[source as usize].is_empty()).then_some(Owner::Source(source)),
            (None, None) => Some(Owner::Module),
        }
    }

    fn find_owners(&self) -> HashMap<&'static str, Vec<Owner>> {
        let statics = self.symbols.iter().filter(|symbol| symbol.is_static());
        let mut all: HashMap<_, _> = statics.map(|symbol| (symbol.stem(), Vec::new())).collect();
        for symbol in &self.symbols {
            if let Some(owners) = all.get_mut(symbol.stem()) {
                owners.extend(self.owner(symbol));
            }
        }
        for owners in all.values_mut() {
            owners.sort_unstable();
            owners.dedup();
        }
        all
    }

    /// Whether a symbol is local only as the clone of a function that is not. Several files may have one of those.
    fn is_clone_of_global(&self, symbol: &Symbol, owners: &[Owner]) -> bool {
        let whole = split_suffixes(symbol.name).0;
        let has_body = || self.symbols.iter().any(|other| other.source == symbol.source && other.name == whole);
        symbol.is_clone() && (is_surely_external(whole) || owners.contains(&Owner::Module)) && !has_body()
    }

    /// What tells a static function from others of its name, if there are any: its source file, or else a number.
    pub fn qualifier(&self, symbol: &Symbol) -> Option<String> {
        let own = self.owner(symbol).filter(|&owner| owner != Owner::Module)?;
        let owners = self.owners.get_or_init(|| self.find_owners()).get(symbol.stem()).filter(|all| all.len() > 1)?;
        let source = |owner: Owner| if let Owner::Source(at) = owner { self.sources[at as usize] } else { "" };
        let alike: Vec<_> = owners.iter().filter(|&&other| source(other) == source(own)).collect();
        match own {
            Owner::Number(number) => Some(format!("#{number}")),
            _ if self.is_clone_of_global(symbol, owners) => None,
            _ if alike.len() == 1 => Some(source(own).to_owned()),
            _ => Some(format!("{}#{}", source(own), alike.iter().position(|&&other| other == own)? + 1)),
        }
    }

    /// The function that an entry of the PLT jumps to.
    fn stub_target(&self, address: u64) -> Option<&'static str> {
        let file = self.file.as_ref()?;
        let section = [".plt", ".plt.sec", ".plt.got", ".iplt"].iter().find_map(|name| {
            file.section_by_name(name).filter(|section| address.wrapping_sub(section.address()) < section.size())
        })?;
        let code = section.data().ok()?;
        let start = cpu::stub_start(code, (address - section.address()) as usize)?;
        let Target::Slot(slot) = cpu::stub_target(code.get(start..)?, section.address() + start as u64)? else {
            return None;
        };
        let slots = self.slots.get_or_init(|| {
            let named = file.dynamic_relocations().into_iter().flatten().filter_map(|(slot, relocation)| {
                let name = match relocation.target() {
                    RelocationTarget::Symbol(index) => {
                        file.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()
                    }
                    // The slot of an IFUNC has the address of the function that chooses.
                    _ => self
                        .symbol_before(relocation.addend() as u64)
                        .filter(|it| it.start == relocation.addend() as u64)
                        .map(|it| it.name),
                };
                Some((slot, name?))
            });
            named.collect()
        });
        slots.get(&slot).copied()
    }

    /// The piece of code that has an address, unless the file says that it is no code.
    fn bounds(&self, address: u64) -> Option<Bounds> {
        let in_file = |address: u64| address.wrapping_sub(self.module.bias as u64);
        let functions = self.module.functions();
        let (before, after) = functions.split_at(functions.partition_point(|range| in_file(range.start) <= address));
        if let Some(function) = before.last().filter(|range| address < in_file(range.end)) {
            return Some(Bounds::Function(in_file(function.start)));
        }
        let outer = match self.file.as_ref().filter(|file| file.sections().next().is_some()) {
            Some(file) => {
                let code = file.sections().filter(|section| section.kind() == SectionKind::Text);
                code.map(|it| it.address()..it.address() + it.size()).find(|range| range.contains(&address))?
            }
            None => in_file(self.module.range.start as u64)..in_file(self.module.range.end as u64),
        };
        let start = before.last().map_or(0, |range| in_file(range.end)).max(outer.start);
        Some(Bounds::Gap(start..after.first().map_or(u64::MAX, |range| in_file(range.start)).min(outer.end)))
    }

    /// The name of code that has no symbol: its module and its address, or the function that it is the stub of.
    pub fn name_without_symbol(&self, address: u64) -> Option<String> {
        if let Some(target) = self.stub_target(address) {
            return Some(format!("{}@plt", demangled(target)));
        }
        let module = self.module.origin().path.file_name().unwrap_or_default().display();
        Some(match self.bounds(address)? {
            Bounds::Function(start) => format!("{module}+{start:#x}"),
            Bounds::Gap(gap) => format!("{module}+{:#x}..{:#x}", gap.start, gap.end),
        })
    }
}

enum Bounds {
    /// The start of an FDE.
    Function(u64),
    /// Code between two FDEs, which may be many functions.
    Gap(Range<u64>),
}
