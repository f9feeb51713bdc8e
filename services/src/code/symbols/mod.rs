//! The functions, files and lines of addresses, from ELF symbols, `.eh_frame` and DWARF. Only flushes ask, and each
//! address is looked up once.
//!
//! Rule: a function has one name in all its parts and copies, in every rank and run, and no other function has it.

mod debug;
mod demangle;
mod dwarf;
mod elf;
pub(super) mod files;
mod namesakes;
mod scopes;
mod split;

use std::path::PathBuf;
use std::sync::Arc;

use caliper_core::lock::Lock;
use caliper_core::{Cause, Flush, warn};
use hashbrown::{HashMap, HashSet};
use object::Object;

use self::debug::{DebugInfo, Frame, Name};
pub use self::demangle::demangled;
use self::elf::Code;
use self::files::{Elf, Files};
use super::generated::{self, Language};
use super::modules::{self, Module};
use super::origin::Stamp;
use super::{jit, python};

/// What is written for all that cannot be found out.
const UNKNOWN: &str = "UNKNOWN";
const IN_NO_MODULE: &str = "[JIT or other code in no module]";
const JIT: &str = "[JIT]";

/// A place in the source.
#[derive(Clone, Debug)]
pub struct Place {
    pub function: Arc<str>,
    pub file: String,
    pub line: u32,
}

/// What an address is.
#[derive(Debug)]
pub struct Meaning {
    pub module: String,
    /// The function, and then each that is inlined in it there. It is never empty.
    pub places: Vec<Place>,
}

impl Meaning {
    /// That of an address of which nothing is known but what to call it.
    pub fn named(function: &str) -> Meaning {
        let place = Place { function: function.into(), file: UNKNOWN.to_owned(), line: 0 };
        Meaning { module: UNKNOWN.to_owned(), places: vec![place] }
    }
}

/// What has been read of a module's files.
struct Tables {
    files: Files,
    code: Code,
    debug: Option<DebugInfo>,
    /// The names of functions that have no DWARF, by the starts of their symbols.
    names: HashMap<u64, Arc<str>>,
}

/// The path, the build id and the stamp. A library that is loaded again has the same.
type Build = (PathBuf, Option<Vec<u8>>, Option<Stamp>);

#[derive(Default)]
struct Known {
    tables: HashMap<Build, Tables>,
    meanings: HashMap<u64, Arc<Meaning>>,
    /// The name and the file of each function of Python.
    python_names: HashMap<python::Function, (Arc<str>, String)>,
    /// The build ids of the modules that have been asked about.
    build_ids: HashSet<Vec<u8>>,
    /// Whether any channel has wanted the lines of the C and C++ libraries.
    has_system_lines: bool,
}

static KNOWN: Lock<Option<Known>> = Lock::new(None);

impl Tables {
    fn read(module: &Arc<Module>, has_system_lines: bool) -> Tables {
        let (origin, mut files) = (module.origin(), Files::default());
        let file = files.of_module(module, origin);
        let has_dwarf = |file: &&Elf<'static>| file.section_by_name(".debug_info").is_some();
        let separate = match file.as_ref().filter(has_dwarf) {
            Some(_) => None,
            None => files.debug_file(module.build_id.as_deref(), &origin.path, file.as_ref()),
        };
        if file.is_none() && separate.is_none() {
            warn!("The functions of {} have no names, because the file has gone or changed", origin.path.display());
        }
        let has_lines = has_system_lines || !super::headers::is_of_system(&origin.path.to_string_lossy());
        let debug = file.iter().chain(&separate).find(has_dwarf).filter(|_| has_lines);
        let debug = debug.and_then(|file| DebugInfo::read(file, &origin.path));
        Tables { files, code: Code::read(module.clone(), file, separate.as_ref()), debug, names: HashMap::new() }
    }

    fn are_overwritten(&self) -> bool {
        self.files.are_overwritten() || self.debug.as_ref().is_some_and(|debug| debug.files.are_overwritten())
    }

    /// `address` is the file's own.
    fn places(&mut self, address: u64) -> Vec<Place> {
        let mut frames = self.debug.as_mut().map(|debug| debug.frames(address)).unwrap_or_default();
        if frames.is_empty() {
            frames.push(Frame { function: None, file: None, line: 0 });
        }
        let mut places: Vec<Place> = Vec::with_capacity(frames.len());
        for frame in frames {
            let symbol = places.is_empty().then(|| self.code.symbol(address)).flatten();
            let function = match places.pop_if(|_| frame.function.is_some_and(debug::is_outlined_body)) {
                Some(outlined) => outlined.function,
                None => {
                    let named = frame.function.zip(self.debug.as_mut());
                    let name = named.and_then(|(function, debug)| debug.name(function, symbol, &self.code));
                    match (name, places.first(), symbol) {
                        (Some(Name::Whole(name)), ..) => name,
                        (Some(Name::Lambda(name, place)), Some(host), _) => {
                            format!("{name} [{place} in {}]", host.function).into()
                        }
                        (Some(Name::Lambda(name, place)), None, _) => format!("{name} [{place}]").into(),
                        (None, Some(_), _) => UNKNOWN.into(),
                        (None, None, Some(symbol)) => {
                            let name = || debug::name_of_symbol(&symbol, &self.code).into();
                            self.names.entry(symbol.start).or_insert_with(name).clone()
                        }
                        (None, None, None) => {
                            self.code.name_without_symbol(address).as_deref().unwrap_or(UNKNOWN).into()
                        }
                    }
                }
            };
            places.push(Place { function, file: frame.file.unwrap_or_else(|| UNKNOWN.to_owned()), line: frame.line });
        }
        places
    }
}

/// Makes ready for the lookups of a flush. The DWARF of the C library takes 50 MB and as many milliseconds, where it is
/// installed, so it is read only if a channel `wants_system_lines`.
pub fn prepare(flush: &Flush<'_>, wants_system_lines: bool) {
    // A thread that has crashed may hold the dynamic linker's lock.
    if !matches!(flush.cause, Cause::Signal { .. }) {
        super::notice_libraries();
    }
    jit::prepare();
    if let Some(known) = KNOWN.unless_abandoned().as_deref_mut().map(Option::get_or_insert_default) {
        if wants_system_lines && !known.has_system_lines {
            *known = Known { has_system_lines: true, ..Known::default() };
        }
        known.tables.retain(|_, tables| !tables.are_overwritten());
    }
}

/// For a tool that turns to another process.
pub(super) fn forget_addresses() {
    KNOWN.lock().get_or_insert_default().meanings.clear();
}

impl Known {
    /// The module of a function of Python is its file.
    fn of_generated(&mut self, function: generated::Function) -> Meaning {
        let generated::Function { language, name, file, namesake, line } = function;
        if language == Language::Jit {
            let file = if file.is_empty() { UNKNOWN.to_owned() } else { file };
            return Meaning { module: JIT.to_owned(), places: vec![Place { function: name.into(), file, line }] };
        }
        let known = self.python_names.entry(python::Function { name, file, namesake });
        let (function, file) = known.or_insert_with_key(|own| (own.name().into(), own.file())).clone();
        Meaning { module: file.clone(), places: vec![Place { function, file, line }] }
    }

    fn in_module(&mut self, module: &Arc<Module>, address: u64) -> Meaning {
        let origin = module.origin();
        let build = (origin.path.clone(), module.build_id.clone(), origin.stamp);
        let tables = self.tables.entry(build).or_insert_with(|| {
            self.build_ids.extend(module.build_id.clone());
            Tables::read(module, self.has_system_lines)
        });
        let places = tables.places(address.wrapping_sub(module.bias as u64));
        Meaning { module: origin.path.to_string_lossy().into_owned(), places }
    }

    fn look_up(&mut self, address: u64) -> Arc<Meaning> {
        if let Some(meaning) = self.meanings.get(&address) {
            return meaning.clone();
        }
        let meaning = Arc::new(if let Some(function) = generated::function_at(address) {
            self.of_generated(function)
        } else if let Some(module) = modules::find(address) {
            self.in_module(&module, address)
        } else if address < super::memory::BLOCK {
            Meaning::named(UNKNOWN)
        } else {
            // It may have a name by the next flush.
            let named = jit::look_up(address).filter(|&named| generated::contains(named));
            return named.map_or_else(|| Arc::new(Meaning::named(IN_NO_MODULE)), |named| self.look_up(named));
        });
        self.meanings.insert(address, meaning.clone());
        meaning
    }
}

/// What an address of code is.
pub fn look_up(address: u64) -> Arc<Meaning> {
    let Some(mut known) = KNOWN.unless_abandoned() else { return Arc::new(Meaning::named(UNKNOWN)) };
    known.get_or_insert_default().look_up(address)
}

/// `ID:PATH` for each module that has a build id and has been asked about, or with `all` for each that has one.
pub fn build_ids(all: bool) -> Vec<String> {
    let asked = KNOWN.unless_abandoned().and_then(|known| Some(known.as_ref()?.build_ids.clone())).unwrap_or_default();
    let mut listed = HashSet::new();
    let described = modules::all().into_iter().filter_map(|module| {
        let id = module.build_id.as_ref().filter(|id| all || asked.contains(*id))?;
        Some(format!("{}:{}", files::hexadecimal(id), module.origin().path.display()))
    });
    described.filter(|module| listed.insert(module.clone())).collect()
}
