//! The objects that the process has or has had, with what it takes to unwind through them and to find their files.
//!
//! The addresses of a library that is unloaded are kept from being used again, so that each has one meaning.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use caliper_core::lock::Lock;
use caliper_core::{descriptors, mappings};

use super::eh_frame::{self, Section};
use super::object::{self, Object};
use super::origin::Origin;
use super::rules;

/// How many unloaded libraries keep their addresses, and how many bytes of address space they may take together.
const MOST_KEPT: (usize, usize) = (1000, 4 << 30);

#[derive(Debug)]
pub(super) struct Module {
    pub range: Range<usize>,
    pub bias: usize,
    /// The dynamic linker's, which may be relative, and is empty for the program.
    pub name: PathBuf,
    pub build_id: Option<Vec<u8>>,
    /// Its whole file, if that is at hand: for the vDSO, and for a module of another process.
    pub image: Option<&'static [u8]>,
    /// See [`hold_files`].
    origin: OnceLock<Origin>,
    /// They are noted when it is unloaded, unless they were needed before.
    functions: OnceLock<Vec<Range<u64>>>,
    /// For a module of another process: [`Loaded::frames`], which stay when it leaves the table.
    lasting_frames: Option<[Section; 2]>,
}

impl Module {
    /// One of another process.
    pub fn foreign(
        (range, bias): (Range<usize>, usize),
        origin: Origin,
        build_id: Option<Vec<u8>>,
        image: &'static [u8],
        lasting_frames: Option<[Section; 2]>,
    ) -> Module {
        let (name, origin, functions) = (origin.path.clone(), origin.into(), OnceLock::new());
        Module { range, bias, name, build_id, image: Some(image), origin, functions, lasting_frames }
    }

    fn is(&self, object: Object<'_>) -> bool {
        self.range == object.range()
            && self.name.as_os_str().as_bytes() == object.name
            && self.build_id.as_deref() == object.build_id()
    }

    /// The addresses of each function that has an FDE, sorted.
    pub fn functions(&self) -> &[Range<u64>] {
        if let Some(frames) = &self.lasting_frames {
            return self.functions.get_or_init(|| eh_frame::functions(frames).unwrap_or_default());
        }
        with_loaded(self.range.start as u64, |loaded| {
            std::ptr::eq(&*loaded.module, self).then(|| loaded.note_functions())
        });
        self.functions.get().map_or(&[], Vec::as_slice)
    }

    pub fn origin(&self) -> &Origin {
        if self.origin.get().is_none() {
            find_origins(&[self]);
        }
        self.origin.get().expect("it has just been set")
    }
}

/// A module that is loaded.
#[derive(Debug)]
pub(super) struct Loaded {
    pub module: Arc<Module>,
    /// `.eh_frame_hdr` and `.eh_frame`. They are copies if the module could go while a signal handler reads them.
    pub frames: Option<[Section; 2]>,
}

impl Loaded {
    fn note_functions(&self) {
        if self.module.functions.get().is_none() {
            _ = self.module.functions.set(self.frames.as_ref().and_then(eh_frame::functions).unwrap_or_default());
        }
    }
}

/// Sorted by address.
type Table = Vec<Arc<Loaded>>;

static TABLE: AtomicPtr<Table> = AtomicPtr::new(std::ptr::null_mut());
static READERS: AtomicUsize = AtomicUsize::new(0);
static PAST: Lock<Past> = Lock::new(Past { modules: Vec::new(), tables: Vec::new(), kept: (0, 0) });

struct Past {
    /// Oldest first, with those that are still loaded.
    modules: Vec<Arc<Module>>,
    /// Tables that a reader may still have.
    #[allow(clippy::vec_box, reason = "readers have the addresses")]
    tables: Vec<Box<Table>>,
    kept: (usize, usize),
}

/// Whether an object is this library and nothing else.
pub(super) fn is_own(object: Object<'_>) -> bool {
    object.file().starts_with(b"libcaliper.so") && object.range().contains(&(is_own as *const ()).addr())
}

/// Uses the loaded module that has an address. A signal handler may call it.
pub(super) fn with_loaded<R>(address: u64, act: impl FnOnce(&Loaded) -> Option<R>) -> Option<R> {
    with_table(|table| {
        let next = table.get(table.partition_point(|loaded| loaded.module.range.end as u64 <= address));
        act(next.filter(|loaded| loaded.module.range.contains(&(address as usize)))?)
    })
}

fn with_table<R>(act: impl FnOnce(&[Arc<Loaded>]) -> R) -> R {
    READERS.fetch_add(1, Ordering::SeqCst);
    // SAFETY: a table is freed only after it has been replaced and there has been a moment with no reader.
    let result = act(unsafe { TABLE.load(Ordering::SeqCst).as_ref() }.map_or(&[], Vec::as_slice));
    READERS.fetch_sub(1, Ordering::SeqCst);
    result
}

/// The latest module that has had an address.
pub(super) fn find(address: u64) -> Option<Arc<Module>> {
    with_loaded(address, |loaded| Some(loaded.module.clone())).or_else(|| {
        let past = PAST.unless_abandoned()?;
        past.modules.iter().rfind(|module| module.range.contains(&(address as usize))).cloned()
    })
}

/// Whether the file of any module that is loaded now has such a name.
pub(super) fn has_file(is_wanted: impl Fn(&[u8]) -> bool) -> bool {
    let has_name = |module: &Module| is_wanted(module.name.file_name().unwrap_or_default().as_encoded_bytes());
    with_table(|table| table.iter().any(|loaded| has_name(&loaded.module)))
}

/// All that the process has or has had.
pub(super) fn all() -> Vec<Arc<Module>> {
    PAST.unless_abandoned().map(|past| past.modules.clone()).unwrap_or_default()
}

fn find_origins(modules: &[&Module]) {
    let origins = descriptors::at_start_up(|| {
        let list = LazyCell::new(|| std::fs::read(mappings::LIST).unwrap_or_default());
        let origin = |module: &&Module| match (module.image, &module.build_id) {
            (Some(_), _) => Origin::without_file("[vdso]".into()),
            // The list is long, and a program may load hundreds of libraries one by one.
            (_, Some(_)) if module.name.is_absolute() => Origin::hold(&module.name, None),
            (_, id) => match mappings::file_at(&list, module.range.start) {
                None if id.is_none() => Origin::without_file(module.name.clone()),
                mapped => Origin::hold(&module.name, mapped.as_ref()),
            },
        };
        modules.iter().map(origin).collect::<Vec<_>>()
    });
    for (module, origin) in modules.iter().zip(origins) {
        _ = module.origin.set(origin);
    }
}

/// Gets hold of the files of new modules, before the program can delete them. It follows [`update`], but outside the
/// dynamic linker's lock.
pub(super) fn hold_files() {
    let modules = with_table(|table| table.iter().map(|loaded| loaded.module.clone()).collect::<Vec<_>>());
    let new: Vec<_> = modules.iter().map(|module| &**module).filter(|module| module.origin.get().is_none()).collect();
    if !new.is_empty() {
        find_origins(&new);
    }
}

fn load(object: Object<'_>, can_go: bool) -> Loaded {
    // SAFETY: the bytes stay if the object does.
    let lasting = |bytes: &[u8]| unsafe { std::slice::from_raw_parts::<'static>(bytes.as_ptr(), bytes.len()) };
    let (range, name) = (object.range(), OsString::from_vec(object.owned_name()).into());
    // SAFETY: the call cannot fail.
    let is_kernels = range.start == unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
    // SAFETY: the whole file is mapped, and its headers of sections come last.
    let image = is_kernels.then(|| unsafe {
        let header = &*(range.start as *const libc::Elf64_Ehdr);
        let length = header.e_shoff as usize + usize::from(header.e_shnum) * usize::from(header.e_shentsize);
        std::slice::from_raw_parts(range.start as *const u8, length)
    });
    let section =
        |bytes: &[u8]| (bytes.as_ptr() as u64, if can_go { bytes.to_vec().into() } else { lasting(bytes).into() });
    let frames = object.contents(libc::PT_GNU_EH_FRAME).next().and_then(|header| {
        let frames = object.bytes_from(rules::frames_address(header)? as usize)?;
        Some([section(header), section(frames)])
    });
    let frames = frames.or_else(|| {
        let in_file = (object.name.is_empty() && object::linker_bias() == 0).then(eh_frame::of_program)??;
        let bytes = object.bytes_from(object.bias.wrapping_add(in_file.start as usize))?;
        let bytes = bytes.get(..(in_file.end - in_file.start) as usize)?;
        Some([(0, eh_frame::header_for(bytes.as_ptr() as u64, bytes).into()), section(bytes)])
    });
    let build_id = object.build_id().map(<[u8]>::to_vec);
    let (origin, functions, lasting_frames) = Default::default();
    let module = Module { range, bias: object.bias, name, build_id, image, origin, functions, lasting_frames };
    Loaded { module: Arc::new(module), frames }
}

impl Past {
    fn replace_table(&mut self, new: Table) {
        let replaced = TABLE.swap(Box::into_raw(Box::new(new)), Ordering::SeqCst);
        // SAFETY: it came from a box, and is dropped only once no reader can have it.
        self.tables.extend((!replaced.is_null()).then(|| unsafe { Box::from_raw(replaced) }));
        if READERS.load(Ordering::SeqCst) == 0 {
            self.tables.clear();
        }
    }

    /// Keeps the addresses of a library that has been unloaded.
    fn keep(&mut self, module: &Module) {
        let (range, kept) = (&module.range, (self.kept.0 + 1, self.kept.1 + module.range.len()));
        let has_room = kept.0 <= MOST_KEPT.0 && kept.1 <= MOST_KEPT.1;
        if has_room {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
            // SAFETY: the mapping replaces none.
            unsafe { libc::mmap(range.start as *mut _, range.len(), libc::PROT_NONE, flags, -1, 0) };
            self.kept = kept;
        }
    }
}

/// Takes note of the objects that are loaded now. The `first_ones` are never unloaded.
pub(super) fn update(objects: &[Object<'_>], first_ones: usize) {
    let (old, mut past) = (with_table(<[_]>::to_vec), PAST.lock());
    let position = |table: &Table, start| table.binary_search_by_key(&start, |loaded| loaded.module.range.start).ok();
    let loaded = objects.iter().enumerate().map(|(number, &object)| {
        let known = position(&old, object.range().start).map(|position| &old[position]);
        known.filter(|known| known.module.is(object)).cloned().unwrap_or_else(|| {
            let loaded = load(object, number > first_ones);
            past.modules.retain(|module| !module.is(object));
            past.modules.push(loaded.module.clone());
            Arc::new(loaded)
        })
    });
    let mut new: Table = loaded.collect();
    new.sort_by_key(|loaded| loaded.module.range.start);
    let stays = |old: &Arc<Loaded>| position(&new, old.module.range.start).is_some_and(|at| Arc::ptr_eq(&new[at], old));
    let gone: Vec<_> = old.iter().filter(|loaded| !stays(loaded)).collect();
    gone.iter().for_each(|loaded| loaded.note_functions());
    past.replace_table(new);
    if !gone.is_empty() {
        gone.iter().for_each(|loaded| past.keep(&loaded.module));
        rules::forget();
    }
}

/// For a tool: puts the modules of another process, sorted by address, in place of all others.
pub(super) fn adopt(modules: impl Iterator<Item = Module>) {
    let load = |module: Module| Arc::new(Loaded { frames: module.lasting_frames.clone(), module: Arc::new(module) });
    PAST.lock().replace_table(modules.map(load).collect());
    rules::forget();
}
