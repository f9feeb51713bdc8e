//! Libraries of the system that a service loads when it is asked for. They are never unloaded.
#![allow(unsafe_code, reason = "dlopen")]

use std::ffi::{CStr, CString, c_void};

/// A library, or all that the program has loaded.
#[derive(Clone, Copy, Debug)]
pub struct Library(*mut c_void);

impl Library {
    /// The program and its libraries, if they have this function.
    pub fn with(function: &CStr) -> Option<Library> {
        Some(Library(libc::RTLD_DEFAULT)).filter(|all| all.address(function).is_some())
    }

    /// The first of these files that can be loaded.
    pub fn open(names: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Option<Library> {
        names.into_iter().find_map(|name| Library::open_with(name, libc::RTLD_LOCAL))
    }

    /// A file, with further flags for `dlopen`.
    pub fn open_with(name: impl Into<Vec<u8>>, flags: libc::c_int) -> Option<Library> {
        let name = CString::new(name).ok()?;
        // SAFETY: the name is a C string.
        checked(unsafe { libc::dlopen(name.as_ptr(), flags | libc::RTLD_LAZY | libc::RTLD_NODELETE) }).map(Library)
    }

    /// The address of a function or a variable.
    pub fn address(self, function: &CStr) -> Option<*mut c_void> {
        // SAFETY: the handle stays valid, and the name is a C string.
        checked(unsafe { libc::dlsym(self.0, function.as_ptr()) })
    }
}

/// The file that has the code at an address.
pub(crate) fn file_of(address: *const c_void) -> Option<std::path::PathBuf> {
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: all zeros are valid, and a name that is found is a C string.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut found) != 0 && !found.dli_fname.is_null())
            .then(|| std::ffi::OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into())
    }
}

/// The shared library that this code is in, unless it is linked into something else.
pub fn own_file() -> Option<std::path::PathBuf> {
    let is_ours = |path: &std::path::PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libcaliper.so"))
    };
    std::path::absolute(file_of(own_file as *const c_void).filter(is_ours)?).ok()
}

/// A failure is ours, so the program's `dlerror` must not tell of it.
fn checked(result: *mut c_void) -> Option<*mut c_void> {
    if result.is_null() {
        // SAFETY: the message is not used.
        unsafe { libc::dlerror() };
    }
    (!result.is_null()).then_some(result)
}

/// Declares a struct of a library's functions, with `load`, which fails if one is missing.
#[macro_export]
macro_rules! functions {
    ($(#[$doc:meta])* $visibility:vis struct $name:ident $fields:tt) => {
        $crate::functions! { $(#[$doc])* $visibility extern "C" struct $name $fields }
    };
    ($(#[$doc:meta])* $visibility:vis extern $abi:tt struct $name:ident { $($field:ident = $symbol:literal: fn($($argument:ty),*) $(-> $result:ty)?;)* }) => {
        $(#[$doc])*
        $visibility struct $name { $($visibility $field: unsafe extern $abi fn($($argument),*) $(-> $result)?,)* }

        impl $name {
            $visibility fn load(library: $crate::library::Library) -> Option<$name> {
                Some($name { $($field: {
                    let address = library.address($symbol)?;
                    // SAFETY: each function has the type that the library's header gives it.
                    unsafe { std::mem::transmute::<*mut std::ffi::c_void, unsafe extern $abi fn($($argument),*) $(-> $result)?>(address) }
                },)* })
            }
        }
    };
}

pub use functions;
