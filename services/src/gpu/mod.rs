//! GPUs: the calls to their runtimes as regions, and their kernels and copies as records under what launched them.
//!
//! `rocm` and `cupti` turn each vendor's records into an `Activity`, and all else serves both.
#![allow(unsafe_code, reason = "the vendors' libraries")]

mod activity;
mod calls;
pub(crate) mod cupti;
mod device;
mod drainer;
mod feed;
mod ledger;
mod origin;
pub mod rocm;
mod service;
mod timebase;

use std::ffi::{CStr, c_int, c_void};
use std::path::{Path, PathBuf};

use caliper_core::settings::{Setting, Sources};

use crate::library::{self, Library};

/// The attributes of calls whose events are not for this channel.
pub(crate) fn foreign_attributes(setup: &caliper_core::Setup<'_>) -> impl Iterator<Item = &'static str> {
    let wanted = [rocm::wanted_calls(setup), cupti::wanted_calls(setup)].concat();
    let all = rocm::CALLS.iter().chain(&cupti::CALLS);
    all.filter(move |api| !wanted.iter().any(|own| std::ptr::eq(*own, *api))).map(|api| api.name)
}

/// The files of the vendors' runtimes that the program has loaded. Python and programs with plugins load them with
/// `RTLD_LOCAL`, which keeps their symbols from the global ones.
fn loaded_runtimes() -> Vec<Vec<u8>> {
    const NAMES: [&str; 5] =
        ["libamdhip64", "libhsa-runtime64", "librocprofiler-register", "librocprofiler-sdk-roctx", "libcudart"];
    unsafe extern "C" fn note(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the name is a C string, and the list is the one below.
        let (path, found) = unsafe { (text((*object).dlpi_name), &mut *found.cast::<Vec<Vec<u8>>>()) };
        let file = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        found.extend(NAMES.iter().any(|name| file.starts_with(name.as_bytes())).then(|| path.to_vec()));
        0
    }
    let mut found = Vec::<Vec<u8>>::new();
    // SAFETY: the callback gets the list.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut found).cast()) };
    found
}

/// The one of those that has a function. It is not for the exit, when `dlopen` would run a library's constructors again.
fn runtime_with(function: &CStr) -> Option<Library> {
    let mut loaded = loaded_runtimes().into_iter().filter_map(|path| Library::open_with(path, libc::RTLD_NOLOAD));
    loaded.find(|library| library.address(function).is_some()).or_else(|| Library::with(function))
}

/// In the obstacle of a service whose vendor's library is in none of the places. Another process may have other places.
pub const NOT_FOUND: &str = "was not found";

/// Where a vendor's library is looked for.
struct Search {
    /// Names the file, in the environment.
    setting: Setting,
    files: &'static [&'static str],
    /// A function of the vendor's runtime, whose folder has the library that fits it.
    neighbour: &'static CStr,
    /// The variable that names the install, its usual place, and the folders in it.
    install: (&'static str, &'static str, &'static [&'static str]),
}

impl Search {
    fn open(&self, flags: libc::c_int) -> Result<Library, String> {
        let open = |path: PathBuf| Library::open_with(path.into_os_string().into_encoded_bytes(), flags);
        let (settings, (variable, usual, folders)) = (Sources::new().resolve().0, self.install);
        if settings.is_set(&self.setting) {
            let path = settings.text(&self.setting);
            return open(path.into())
                .ok_or_else(|| format!("{path}, which {} names, cannot be loaded", self.setting.name));
        }
        let beside =
            runtime_with(self.neighbour).and_then(|runtime| library::file_of(runtime.address(self.neighbour)?));
        let root = std::env::var_os(variable).map_or(PathBuf::from(usual), PathBuf::from);
        let places = beside.iter().filter_map(|file| file.parent().map(Path::to_owned)).chain([PathBuf::new()]);
        let mut places = places.chain(folders.iter().map(|folder| root.join(folder)));
        places.find_map(|folder| self.files.iter().find_map(|file| open(folder.join(file)))).ok_or_else(|| {
            format!("{} {NOT_FOUND}: set {variable}, or name the file in {}", self.files[0], self.setting.name)
        })
    }
}

/// The field at an offset of a vendor's record.
///
/// # Safety
/// The record has one of that type there.
#[inline(always)]
unsafe fn field<T>(record: *const u8, offset: usize) -> T {
    // SAFETY: the caller says so.
    unsafe { record.add(offset).cast::<T>().read_unaligned() }
}

/// The bytes of a C string, or none for a null pointer.
///
/// # Safety
/// It is one of those.
unsafe fn text<'a>(pointer: *const std::ffi::c_char) -> &'a [u8] {
    // SAFETY: the caller says so.
    if pointer.is_null() { &[] } else { unsafe { std::ffi::CStr::from_ptr(pointer) }.to_bytes() }
}
