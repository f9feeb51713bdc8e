//! The objects that the process has or has had, with what it takes to unwind through them and to find their files.
//!
//! The addresses of a library that is unloaded are kept from being used again, so that each has one meaning.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use caliper_core::lock::Lock;

use super::object::Object;
use super::rules;

/// How many unloaded libraries keep their addresses, and how many bytes of address space they may take together.
const MOST_KEPT: (usize, usize) = (1000, 4 << 30);

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Module {
    pub range: Range<usize>,
    pub bias: usize,
    pub path: PathBuf,
    pub build_id: Option<Vec<u8>>,
    pub source: Source,
}

/// Where a module's symbols are.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Source {
    Executable,
    Library,
    /// The kernel's own library has no file.
    Memory(&'static [u8]),
}

/// A section, with its address in the process.
pub(super) type Section = (u64, Cow<'static, [u8]>);

/// A module that is loaded.
#[derive(Debug)]
pub(super) struct Loaded {
    pub module: Arc<Module>,
    /// `.eh_frame_hdr` and `.eh_frame`. They are copies if the module could go while a signal handler reads them.
    pub frames: Option<[Section; 2]>,
}

/// Sorted by address.
type Table = Vec<Arc<Loaded>>;

static TABLE: AtomicPtr<Table> = AtomicPtr::new(std::ptr::null_mut());
static READERS: AtomicUsize = AtomicUsize::new(0);
static OWN: OnceLock<Range<u64>> = OnceLock::new();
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

/// The addresses of this library, unless it is linked into something else. A signal handler may ask.
pub fn own_range() -> Range<u64> {
    OWN.get().cloned().unwrap_or_default()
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

/// The file that is mapped at an address. A relative name may mean another by now.
fn mapped_at(start: usize) -> Option<PathBuf> {
    let (maps, start) = (caliper_core::descriptors::read("/proc/self/maps").ok()?, format!("{start:08x}-"));
    let line = maps.split(|&byte| byte == b'\n').find(|line| line.starts_with(start.as_bytes()))?;
    Some(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..]).into())
}

fn load(object: Object<'_>, can_go: bool) -> Loaded {
    // SAFETY: the bytes stay if the object does.
    let lasting = |bytes: &[u8]| unsafe { std::slice::from_raw_parts::<'static>(bytes.as_ptr(), bytes.len()) };
    let (range, name) = (object.range(), OsStr::from_bytes(object.name));
    // SAFETY: the call cannot fail.
    let is_kernels = range.start == unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
    let (path, source) = if is_kernels {
        // SAFETY: the whole file is mapped, and its headers of sections come last.
        let image = unsafe {
            let header = &*(range.start as *const libc::Elf64_Ehdr);
            let length = header.e_shoff as usize + usize::from(header.e_shnum) * usize::from(header.e_shentsize);
            std::slice::from_raw_parts(range.start as *const u8, length)
        };
        ("[vdso]".into(), Source::Memory(image))
    } else if name.is_empty() {
        (caliper_core::process::executable(), Source::Executable)
    } else {
        (
            object
                .name
                .starts_with(b"/")
                .then(|| name.into())
                .or_else(|| mapped_at(range.start))
                .unwrap_or(name.into()),
            Source::Library,
        )
    };
    let section =
        |bytes: &[u8]| (bytes.as_ptr() as u64, if can_go { bytes.to_vec().into() } else { lasting(bytes).into() });
    let frames = object.contents(libc::PT_GNU_EH_FRAME).next().and_then(|header| {
        let frames = object.bytes_from(rules::frames_address(header)? as usize)?;
        Some([section(header), section(frames)])
    });
    let build_id = object.build_id().map(<[u8]>::to_vec);
    Loaded { module: Arc::new(Module { range, bias: object.bias, path, build_id, source }), frames }
}

impl Past {
    fn keep_addresses(&mut self, range: &Range<usize>) {
        let kept = (self.kept.0 + 1, self.kept.1 + range.len());
        if kept.0 <= MOST_KEPT.0 && kept.1 <= MOST_KEPT.1 {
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
        let is_same = |known: &&Arc<Loaded>| known.module.build_id.as_deref() == object.build_id();
        known.filter(is_same).cloned().unwrap_or_else(|| {
            if is_own(object) {
                OWN.get_or_init(|| object.range().start as u64..object.range().end as u64);
            }
            let loaded = load(object, number > first_ones);
            past.modules.retain(|module| *module != loaded.module);
            past.modules.push(loaded.module.clone());
            Arc::new(loaded)
        })
    });
    let mut new: Table = loaded.collect();
    new.sort_by_key(|loaded| loaded.module.range.start);
    let stays = |old: &Arc<Loaded>| position(&new, old.module.range.start).is_some_and(|at| Arc::ptr_eq(&new[at], old));
    let gone: Vec<_> = old.iter().filter(|loaded| !stays(loaded)).collect();
    let replaced = TABLE.swap(Box::into_raw(Box::new(new)), Ordering::SeqCst);
    // SAFETY: it came from a box, and is dropped only once no reader can have it.
    past.tables.extend((!replaced.is_null()).then(|| unsafe { Box::from_raw(replaced) }));
    if READERS.load(Ordering::SeqCst) == 0 {
        past.tables.clear();
    }
    if !gone.is_empty() {
        gone.iter().for_each(|loaded| past.keep_addresses(&loaded.module.range));
        rules::forget();
    }
}
