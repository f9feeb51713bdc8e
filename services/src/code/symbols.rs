//! The functions, files and lines of addresses, from ELF symbols and DWARF. Only flushes ask, and each address is
//! looked up once.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use caliper_core::lock::Lock;
use caliper_core::{Cause, Flush, warn};
use gimli::{EndianSlice, RunTimeEndian};
use hashbrown::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::modules::{self, Module, Source};

/// What is written for all that cannot be found out.
const UNKNOWN: &str = "UNKNOWN";
/// Where distributions keep debug files.
const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// A place in the source.
#[derive(Clone, Debug)]
pub struct Place {
    pub function: String,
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

type File = object::File<'static>;

/// A module's files. They stay mapped.
#[derive(Default)]
struct Tables {
    /// Start, size and name, sorted.
    functions: Vec<(u64, u64, &'static str)>,
    lines: Option<addr2line::Context<EndianSlice<'static, RunTimeEndian>>>,
}

#[derive(Default)]
struct Known {
    tables: HashMap<(PathBuf, Option<Vec<u8>>), Tables>,
    meanings: HashMap<u64, Arc<Meaning>>,
}

static KNOWN: Lock<Option<Known>> = Lock::new(None);

/// A file, if it is ELF and is of this build.
fn open(path: &Path, build_id: Option<&[u8]>) -> Option<File> {
    // SAFETY: programs and libraries are not changed in place while they run.
    let map = || unsafe { memmap2::Mmap::map(&std::fs::File::open(path).ok()?) }.ok();
    let map = caliper_core::descriptors::try_privately(map).unwrap_or_else(map)?;
    let fits = build_id.is_none() || object::File::parse(&*map).ok()?.build_id().ok()? == build_id;
    fits.then(|| File::parse(&**Box::leak(Box::new(map))).ok())?
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let hexadecimal: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (folder, name) = hexadecimal.split_at_checked(2)?;
    Some(format!("{SYSTEM_FOLDER}/.build-id/{folder}/{name}.debug").into())
}

/// The file that has a module's debug information, in the places where debuggers look.
fn debug_file(module: &Module, file: Option<&File>) -> Option<File> {
    let (id, folder) = (module.build_id.as_deref(), module.path.parent()?);
    let link = file.and_then(|file| str::from_utf8(file.gnu_debuglink().ok()??.0).ok());
    let in_system = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
    let linked =
        link.into_iter().flat_map(|name| [folder.join(name), folder.join(".debug").join(name), in_system.join(name)]);
    id.and_then(by_build_id)
        .into_iter()
        .chain(linked)
        .filter(|path| *path != module.path)
        .find_map(|path| open(&path, id))
}

fn dwarf(file: &File) -> Option<gimli::Dwarf<EndianSlice<'static, RunTimeEndian>>> {
    let section = |id: gimli::SectionId| {
        let bytes = match file.section_by_name(id.name()).map(|section| section.uncompressed_data()).transpose()? {
            Some(Cow::Borrowed(bytes)) => bytes,
            Some(Cow::Owned(bytes)) => bytes.leak(),
            None => &[],
        };
        Ok::<_, object::Error>(EndianSlice::new(bytes, RunTimeEndian::default()))
    };
    gimli::Dwarf::load(section).ok()
}

impl Tables {
    fn read(module: &Module) -> Tables {
        let id = module.build_id.as_deref();
        let file = match module.source {
            Source::Executable => open(Path::new("/proc/self/exe"), id).or_else(|| open(&module.path, id)),
            Source::Library => open(&module.path, id),
            Source::Memory(image) => File::parse(image).ok(),
        };
        let has_lines = |file: &&File| file.section_by_name(".debug_info").is_some();
        let separate = file.as_ref().filter(has_lines).is_none().then(|| debug_file(module, file.as_ref())).flatten();
        if file.is_none() && separate.is_none() {
            warn!("The functions of {} are unknown, because the file has gone or changed", module.path.display());
        }
        let files = || file.iter().chain(&separate);
        let symbols = files().flat_map(|file| file.symbols().chain(file.dynamic_symbols()));
        let mut functions: Vec<_> = (symbols
            .filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined()))
        .filter_map(|symbol| {
            Some((symbol.address(), symbol.size(), symbol.name().ok()?.split('@').next()?, symbol.is_local()))
        })
        .collect();
        // Of several names for one function, the one that programs call is the plainest.
        functions.sort_by_key(|&(start, _, name, is_local)| (start, is_local, name.starts_with('_'), name.len()));
        functions.dedup_by_key(|(start, ..)| *start);
        let lines = files().find(has_lines).and_then(|file| {
            let mut all = dwarf(file)?;
            // Distributions move what several files have in common to one more.
            let shared = file.gnu_debugaltlink().ok().flatten().and_then(|(path, id)| {
                let named = str::from_utf8(path).ok().map(PathBuf::from);
                by_build_id(id).into_iter().chain(named).find_map(|path| open(&path, Some(id)))
            });
            if let Some(shared) = shared.as_ref().and_then(dwarf) {
                all.set_sup(shared);
            }
            addr2line::Context::from_dwarf(all).ok()
        });
        Tables { functions: functions.into_iter().map(|(start, size, name, _)| (start, size, name)).collect(), lines }
    }

    fn places(&self, address: u64) -> Vec<Place> {
        let (mut places, unknown) = (Vec::new(), || UNKNOWN.to_owned());
        let mut frames = self.lines.as_ref().and_then(|lines| lines.find_frames(address).skip_all_loads().ok());
        while let Some(frame) = frames.as_mut().and_then(|frames| frames.next().ok()?) {
            let function = frame.function.and_then(|name| Some(demangled(&name.raw_name().ok()?)));
            let (file, line) = frame.location.map(|location| (location.file, location.line)).unwrap_or_default();
            let (function, file) = (function.unwrap_or_else(unknown), file.map_or_else(unknown, str::to_owned));
            places.push(Place { function, file, line: line.unwrap_or(0) });
        }
        if places.is_empty() {
            places.push(Place { function: unknown(), file: unknown(), line: 0 });
        }
        places.reverse();
        let before = &self.functions[..self.functions.partition_point(|&(start, ..)| start <= address)];
        if let Some((.., name)) = before.last().filter(|&&(start, size, _)| address - start < size) {
            places[0].function = demangled(name);
        }
        places
    }
}

pub fn demangled(name: &str) -> String {
    // A name such as `f` or `i` would pass for that of a type.
    let is_mangled = name.starts_with("_Z") || name.starts_with("_R");
    if is_mangled { addr2line::demangle_auto(name.into(), None).into_owned() } else { name.to_owned() }
}

/// Makes ready for the lookups of a flush.
pub fn prepare(flush: &Flush<'_>) {
    // A thread that has crashed may hold the dynamic linker's lock.
    if !matches!(flush.cause, Cause::Signal { .. }) {
        super::notice_libraries();
    }
}

/// What an address of code is.
pub fn look_up(address: u64) -> Arc<Meaning> {
    let unknown = || Arc::new(Meaning { module: UNKNOWN.to_owned(), places: Tables::default().places(0) });
    let Some(mut known) = KNOWN.unless_abandoned() else { return unknown() };
    let Known { tables, meanings } = known.get_or_insert_default();
    let meaning = meanings.entry(address).or_insert_with(|| {
        let Some(module) = modules::find(address) else { return unknown() };
        let tables =
            tables.entry((module.path.clone(), module.build_id.clone())).or_insert_with(|| Tables::read(&module));
        let places = tables.places(address.wrapping_sub(module.bias as u64));
        Arc::new(Meaning { module: module.path.to_string_lossy().into_owned(), places })
    });
    meaning.clone()
}
