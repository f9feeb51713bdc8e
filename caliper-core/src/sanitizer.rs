//! Tools that put their own functions in front of the C library's, and so see our calls too. Any thread may call.
//!
//! ThreadSanitizer sees our `memcpy` and `open`, but not our locks, and would report races. So it is told to ignore a
//! thread while that is in the library. It still sees all of the program's.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

type Annotation = unsafe extern "C" fn(file: *const c_char, line: c_int);

/// The functions that begin and end ignoring.
static ANNOTATIONS: OnceLock<[Annotation; 2]> = OnceLock::new();
static HAS_FOREIGN_OPEN: OnceLock<bool> = OnceLock::new();

fn address(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a C string. A failure is ours, so the program's `dlerror` must not tell of it.
    unsafe {
        Some(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()))
            .filter(|found| !found.is_null() || libc::dlerror().is_null())
    }
}

/// Whether one segment of code has both functions. `dladdr` would search all symbols.
fn are_in_one_object(mut functions: [usize; 2]) -> bool {
    unsafe extern "C" fn has_both(object: *mut libc::dl_phdr_info, _: usize, functions: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker describes an object, and passes the functions on.
        let (bias, segments, functions) = unsafe {
            let segments = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            ((*object).dlpi_addr, segments, *functions.cast::<[usize; 2]>())
        };
        let has = |segment: &libc::Elf64_Phdr, at| (at as u64).wrapping_sub(bias + segment.p_vaddr) < segment.p_memsz;
        segments.iter().any(|segment| functions.into_iter().all(|function| has(segment, function))).into()
    }
    // SAFETY: the functions outlive the call.
    unsafe { libc::dl_iterate_phdr(Some(has_both), (&raw mut functions).cast()) != 0 }
}

/// Looks for such tools, before the library starts a thread or takes a lock.
pub fn notice() {
    HAS_FOREIGN_OPEN.get_or_init(|| {
        let is_foreign = !are_in_one_object([libc::open64 as *const (), libc::getauxval as _].map(<*const ()>::addr));
        if is_foreign
            && address(c"__tsan_init").is_some()
            && let [Some(begin), Some(end)] = [c"AnnotateIgnoreReadsBegin", c"AnnotateIgnoreReadsEnd"].map(address)
        {
            // SAFETY: that is their type. They ignore writes too.
            ANNOTATIONS
                .get_or_init(|| [begin, end].map(|found| unsafe { std::mem::transmute::<_, Annotation>(found) }));
        }
        is_foreign
    });
}

/// Whether the program is built with ThreadSanitizer.
pub fn has_thread_sanitizer() -> bool {
    ANNOTATIONS.get().is_some()
}

/// Whether a tool such as Darshan or a sanitizer follows descriptors by their numbers.
pub(crate) fn has_foreign_open() -> bool {
    HAS_FOREIGN_OPEN.get() == Some(&true)
}

/// ThreadSanitizer ignores the calling thread until this is dropped.
#[derive(Debug)]
pub struct Ignored(Option<Annotation>);

impl Ignored {
    /// Starts that.
    #[inline]
    pub fn now() -> Ignored {
        Ignored(ANNOTATIONS.get().map(|&[begin, end]| {
            // SAFETY: the place is only for messages.
            unsafe { begin(c"".as_ptr(), 0) };
            end
        }))
    }
}

impl Drop for Ignored {
    #[inline]
    fn drop(&mut self) {
        if let Some(end) = self.0 {
            // SAFETY: as above.
            unsafe { end(c"".as_ptr(), 0) };
        }
    }
}
