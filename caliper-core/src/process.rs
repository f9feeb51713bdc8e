//! What output needs to know of the process and its surroundings.

use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// Sets an environment variable for this process and those that it starts.
///
/// `setenv` frees the old table while other threads may be reading it. This publishes a new one and keeps the old.
pub fn export_variable(name: &str, value: &str) {
    let Ok(entry) = CString::new(format!("{name}={value}")) else { return };
    let prefix = &entry.as_bytes()[..=name.len()];
    // SAFETY: `environ` is an aligned pointer that lives as long as the process.
    let table = unsafe { AtomicPtr::from_ptr(&raw mut environ) };
    let old = table.load(Ordering::Acquire);
    // SAFETY: a table that is not null holds C strings up to a null pointer.
    let mut entries: Vec<_> = unsafe {
        let all = (0..).take_while(|_| !old.is_null()).map(|position| *old.add(position));
        all.take_while(|entry| !entry.is_null())
            .filter(|&entry| !CStr::from_ptr(entry).to_bytes().starts_with(prefix))
            .collect()
    };
    entries.extend([entry.into_raw(), std::ptr::null_mut()]);
    table.store(entries.leak().as_mut_ptr(), Ordering::Release);
}

/// The local time as `yymmdd-HHMMSS`.
pub fn time_stamp() -> String {
    let mut text = [0_u8; 32];
    // SAFETY: all zeros is a valid `tm`, and `strftime` is given the buffer's size.
    let length = unsafe {
        let mut local = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut local);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), c"%y%m%d-%H%M%S".as_ptr(), &local)
    };
    String::from_utf8_lossy(&text[..length]).into_owned()
}

/// Whether the process may write to a file or folder that exists.
pub fn may_write(path: &Path) -> std::io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string.
    if unsafe { libc::access(path.as_ptr(), libc::W_OK) } == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
}
