//! Libraries that take themselves for the main program: libpcp and Variorum.
//!
//! Rule: within our calls, such a library cannot end the process, print, set variables or change what a signal does.
//! Its own GOT entries for those functions lead here, and pass on any call that the program has caused.
#![allow(unsafe_code, reason = "functions of the C library")]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::{NonNull, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use caliper_core::lock::Lock;
use caliper_core::os::HeldSignals;

// While the thread is in a call of ours: what the library has written to `stderr`.
thread_local!(static MESSAGES: Cell<Option<NonNull<Vec<u8>>>> = const { Cell::new(None) });

/// The variables that the libraries have set, which only they see.
static VARIABLES: Lock<BTreeMap<CString, &'static CStr>> = Lock::new(BTreeMap::new());
/// What they have as `stderr`.
static STREAM: AtomicPtr<libc::FILE> = AtomicPtr::new(null_mut());

type Write = unsafe extern "C" fn(*mut c_void, *const u8, usize) -> isize;

/// `cookie_io_functions_t`.
#[repr(C)]
struct StreamFunctions(usize, Write, usize, usize);

unsafe extern "C" {
    static stderr: *mut libc::FILE;
    fn fopencookie(cookie: *mut c_void, mode: *const c_char, functions: StreamFunctions) -> *mut libc::FILE;
}

/// What unwinds from `exit` to [`Guest::call`].
struct Exit;

extern "C-unwind" fn exit(status: c_int) -> ! {
    if MESSAGES.get().is_some() {
        resume_unwind(Box::new(Exit));
    }
    // SAFETY: it is the program's call.
    unsafe { libc::exit(status) }
}

unsafe extern "C" fn signal(number: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: it is the program's call.
    if MESSAGES.get().is_some() { libc::SIG_DFL } else { unsafe { libc::signal(number, handler) } }
}

unsafe extern "C" fn setenv(name: *const c_char, value: *const c_char, replaces: c_int) -> c_int {
    // SAFETY: both are C strings.
    unsafe {
        if MESSAGES.get().is_none() {
            return libc::setenv(name, value, replaces);
        }
        if replaces != 0 || getenv(name).is_null() {
            VARIABLES.lock().insert(CStr::from_ptr(name).into(), Box::leak(CStr::from_ptr(value).into()));
        }
    }
    0
}

unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    let _signals = HeldSignals::all();
    // SAFETY: it is a C string.
    unsafe {
        VARIABLES.lock().get(CStr::from_ptr(name)).map_or_else(|| libc::getenv(name).cast_const(), |own| own.as_ptr())
    }
}

unsafe extern "C" fn write(_: *mut c_void, bytes: *const u8, length: usize) -> isize {
    // SAFETY: there are so many bytes, and the messages outlive the call that has set them.
    unsafe {
        match MESSAGES.get() {
            Some(mut messages) => messages.as_mut().extend(std::slice::from_raw_parts(bytes, length)),
            None => _ = libc::fwrite(bytes.cast(), 1, length, stderr),
        }
    }
    length as isize
}

/// Variorum tells of each device that it does without.
unsafe extern "C" fn perror(subject: *const c_char) {
    if MESSAGES.get().is_none() {
        // SAFETY: it is the program's call.
        unsafe { libc::perror(subject) };
    }
}

/// One such library.
pub(crate) struct Guest {
    name: &'static str,
    /// Why it has called `exit`. It may hold locks from then on.
    last_words: OnceLock<String>,
}

impl Guest {
    /// Fails where its GOT cannot be changed.
    pub fn can_be_contained() -> Result<(), String> {
        caliper_core::cpu::obstacle().map_or(Ok(()), Err)
    }

    /// The library that has this function. It must never be unloaded.
    pub fn new(name: &'static str, function: usize) -> Guest {
        if STREAM.load(Ordering::SeqCst).is_null() {
            // SAFETY: the mode is a C string, and the stream is never closed.
            unsafe {
                let stream = fopencookie(null_mut(), c"w".as_ptr(), StreamFunctions(0, write, 0, 0));
                if !stream.is_null() {
                    libc::setvbuf(stream, null_mut(), libc::_IONBF, 0);
                }
                STREAM.store(if stream.is_null() { stderr } else { stream }, Ordering::SeqCst);
            }
        }
        let replacements: [(&str, *const ()); 6] = [
            ("exit", exit as _),
            ("signal", signal as _),
            ("setenv", setenv as _),
            ("getenv", getenv as _),
            ("perror", perror as _),
            ("stderr", STREAM.as_ptr().cast_const().cast()),
        ];
        // SAFETY: each has the type of what it replaces.
        unsafe { crate::code::rebind(function, &replacements) };
        Guest { name, last_words: OnceLock::new() }
    }

    /// Runs a step that calls the library through `extern "C-unwind"` functions. An error gets what that has printed.
    pub fn call<R>(&self, step: impl FnOnce() -> Result<R, String>) -> Result<R, String> {
        if let Some(cause) = self.last_words.get() {
            return Err(cause.clone());
        }
        // A peer that has gone must not raise SIGPIPE.
        let (_signals, mut messages) = (HeldSignals::for_writing(), Vec::new());
        MESSAGES.set(Some(NonNull::from(&mut messages)));
        let outcome = catch_unwind(AssertUnwindSafe(step));
        MESSAGES.set(None);
        let explained = |cause: String| match String::from_utf8_lossy(&messages).lines().next() {
            Some(line) => format!("{cause} ({})", line.trim()),
            None => cause,
        };
        match outcome {
            Ok(result) => result.map_err(explained),
            Err(payload) if payload.is::<Exit>() => {
                Err(self.last_words.get_or_init(|| explained(format!("{} has given up", self.name))).clone())
            }
            Err(panic) => resume_unwind(panic),
        }
    }
}
