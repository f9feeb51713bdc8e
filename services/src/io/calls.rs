//! The functions for input and output, and where each has its file and its count of bytes.
//!
//! The C library does not call its own `read` and `write` by name, so stdio is measured where the program calls it.

use std::ffi::CStr;
use std::sync::atomic::{AtomicPtr, Ordering};

use caliper_core::os::KeepErrno;
use libc::{FILE, c_int};

use super::Kind::{self, Metadata, Read, Write};
use super::{DEMAND, Outcome, measured, mounts};
use crate::code::hooks::{Caught, Hook, hook, hooks};

/// Where a function has its file.
#[derive(Clone, Copy)]
pub(super) enum File {
    /// The argument at this position is a descriptor.
    Descriptor(usize),
    /// The argument at this position is a `FILE`.
    Stream(usize),
    Input,
    Output,
}

/// How a function tells its bytes.
#[derive(Clone, Copy)]
enum Bytes {
    /// It returns them as a `long`, or as an `int`.
    Long,
    Int,
    /// It returns how many items of the size at this position there were.
    Items(usize),
    /// It returns the string, or null.
    Line,
    /// Unless it fails, there are those of the string at position 0, and so many more.
    Text(u64),
    /// Unless it fails, there is one.
    One,
    /// They show in the position of the stream, if that has one.
    Position,
    None,
}

use Bytes::{Int, Items, Line, Long, One, Position, Text};
use File::{Descriptor, Input, Output, Stream};

unsafe extern "C" {
    static stdin: *mut FILE;
    static stdout: *mut FILE;
}

/// The stream of the latest `ungetc`, whose next byte has been counted. `std::cin` reads each three times.
static PUSHED_BACK: AtomicPtr<FILE> = AtomicPtr::new(std::ptr::null_mut());

impl File {
    fn stream(self, call: Caught) -> *mut FILE {
        // SAFETY: they are the C library's variables.
        unsafe {
            match self {
                Descriptor(_) => std::ptr::null_mut(),
                Stream(position) => std::ptr::with_exposed_provenance_mut(call.arguments[position]),
                Input => stdin,
                Output => stdout,
            }
        }
    }

    /// A stream in memory has none.
    #[inline]
    fn descriptor(self, call: Caught) -> Option<c_int> {
        if let Descriptor(position) = self {
            Some(call.arguments[position] as c_int)
        } else {
            descriptor_of(self.stream(call))
        }
    }
}

fn descriptor_of(stream: *mut FILE) -> Option<c_int> {
    let _errno = KeepErrno::now();
    // SAFETY: the program's own call takes it for a stream.
    (!stream.is_null()).then(|| unsafe { libc::fileno(stream) }).filter(|descriptor| *descriptor >= 0)
}

#[inline(always)]
fn transfer(call: Caught, kind: Kind, file: File, bytes: Bytes) -> usize {
    let Some(descriptor) = DEMAND.exists().then(|| file.descriptor(call)).flatten() else { return call.proceed() };
    // SAFETY: the program's own call takes it for a stream.
    let position =
        || matches!(bytes, Position).then(|| (KeepErrno::now(), unsafe { libc::ftello(file.stream(call)) }).1);
    // SAFETY: the call has read or written a C string there.
    let length = |text: usize| unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(text)) }.count_bytes() as i64;
    let start = position();
    measured(call, kind, Some(descriptor), |result| {
        let bytes = match bytes {
            Long => result as i64,
            Int => (result as c_int).into(),
            Items(size) => result.wrapping_mul(call.arguments[size]) as i64,
            Line if result != 0 => length(result),
            Text(more) if result as c_int >= 0 => length(call.arguments[0]) + more as i64,
            One if kind == Read && PUSHED_BACK.load(Ordering::Relaxed) == file.stream(call) => {
                PUSHED_BACK.store(std::ptr::null_mut(), Ordering::Relaxed);
                0
            }
            One => (result as c_int >= 0).into(),
            Position => start.zip(position()).map_or(0, |(start, end)| end - start),
            Line | Text(_) | Bytes::None => 0,
        };
        Outcome { bytes: bytes.max(0) as u64, opened: None }
    })
}

fn open(call: Caught) -> usize {
    let opened = |result| Some(result as c_int).filter(|descriptor| *descriptor >= 0);
    measured(call, Metadata, None, |result| Outcome { bytes: 0, opened: opened(result) })
}

fn open_stream(call: Caught) -> usize {
    measured(call, Metadata, None, |result| Outcome {
        bytes: 0,
        opened: descriptor_of(std::ptr::with_exposed_provenance_mut(result)),
    })
}

fn close(call: Caught, file: File) -> usize {
    let Some(descriptor) = file.descriptor(call) else { return call.proceed() };
    let result = measured(call, Metadata, Some(descriptor), |_| Outcome::default());
    mounts::forget(descriptor);
    result
}

/// For a call that is not measured, but changes what some descriptors are.
fn replace(call: Caught, forget: fn(c_int)) -> usize {
    let result = call.proceed();
    forget(result as c_int);
    result
}

static PLAIN: &[&Hook] = hooks! {
    "open" | "open64" | "openat" | "openat64" | "creat" | "creat64" | "__open_2" | "__open64_2" | "__openat_2" | "__openat64_2"
        | "mkstemp" | "mkstemp64" | "mkostemp" | "mkostemp64" => open;
    "fopen" | "fopen64" | "freopen" | "freopen64" | "tmpfile" | "tmpfile64" => open_stream;
    "close" => |call| close(call, Descriptor(0));
    "fclose" | "pclose" => |call| close(call, Stream(0));
    "dup" | "dup2" | "dup3" => |call| replace(call, mounts::forget);
    "close_range" | "closefrom" | "closedir" | "endmntent" | "fcloseall" => |call| replace(call, |_| mounts::forget_all());

    "read" | "pread" | "pread64" | "readv" | "preadv" | "preadv64" | "preadv2" | "preadv64v2" | "__read_chk" | "__pread_chk"
        | "__pread64_chk" => |call| transfer(call, Read, Descriptor(0), Long);
    "write" | "pwrite" | "pwrite64" | "writev" | "pwritev" | "pwritev64" | "pwritev2" | "pwritev64v2" | "sendfile" | "sendfile64"
        => |call| transfer(call, Write, Descriptor(0), Long);
    "copy_file_range" => |call| transfer(call, Write, Descriptor(2), Long);
    "fsync" | "fdatasync" => |call| transfer(call, Write, Descriptor(0), Bytes::None);

    "fread" | "fread_unlocked" => |call| transfer(call, Read, Stream(3), Items(1));
    "__fread_chk" | "__fread_unlocked_chk" => |call| transfer(call, Read, Stream(4), Items(2));
    "fgets" | "fgets_unlocked" => |call| transfer(call, Read, Stream(2), Line);
    "__fgets_chk" | "__fgets_unlocked_chk" => |call| transfer(call, Read, Stream(3), Line);
    "getline" => |call| transfer(call, Read, Stream(2), Long);
    "getdelim" | "__getdelim" => |call| transfer(call, Read, Stream(3), Long);
    "fgetc" | "getc" | "_IO_getc" | "fgetc_unlocked" | "getc_unlocked" => |call| transfer(call, Read, Stream(0), One);
    "ungetc" => |call| {
        PUSHED_BACK.store(Stream(1).stream(call), Ordering::Relaxed);
        call.proceed()
    };
    "getchar" => |call| transfer(call, Read, Input, One);
    "fwrite" | "fwrite_unlocked" => |call| transfer(call, Write, Stream(3), Items(1));
    "fputs" | "fputs_unlocked" => |call| transfer(call, Write, Stream(1), Text(0));
    "puts" => |call| transfer(call, Write, Output, Text(1));
    "fputc" | "putc" | "_IO_putc" | "fputc_unlocked" | "putc_unlocked" => |call| transfer(call, Write, Stream(1), One);
    "putchar" => |call| transfer(call, Write, Output, One);
    "fflush" | "fflush_unlocked" => |call| transfer(call, Write, Stream(0), Bytes::None);
};

/// Pairs of hooks, from lines of `"name" "counterpart" count of fixed arguments | ... => handler;`.
macro_rules! variadic_hooks {
    ($($($name:literal $counterpart:literal $fixed:literal)|+ => $handler:expr;)*) => { &[$($({
        static COUNTERPART: &Hook = hook!($counterpart, $handler);
        static VARIADIC: Hook = Hook::variadic($name, $fixed, COUNTERPART);
        [&VARIADIC, COUNTERPART]
    }),+),*] };
}

static FORMATTED: &[[&Hook; 2]] = variadic_hooks! {
    "fprintf" "vfprintf" 2 | "__fprintf_chk" "__vfprintf_chk" 3 => |call| transfer(call, Write, Stream(0), Int);
    "printf" "vprintf" 1 | "__printf_chk" "__vprintf_chk" 2 => |call| transfer(call, Write, Output, Int);
    "dprintf" "vdprintf" 2 | "__dprintf_chk" "__vdprintf_chk" 3 => |call| transfer(call, Write, Descriptor(0), Int);
    "fscanf" "vfscanf" 2 | "__isoc99_fscanf" "__isoc99_vfscanf" 2 | "__isoc23_fscanf" "__isoc23_vfscanf" 2
        => |call| transfer(call, Read, Stream(0), Position);
    "scanf" "vscanf" 1 | "__isoc99_scanf" "__isoc99_vscanf" 1 | "__isoc23_scanf" "__isoc23_vscanf" 1
        => |call| transfer(call, Read, Input, Position);
};

pub(super) fn all() -> Vec<&'static Hook> {
    [PLAIN, FORMATTED.as_flattened()].concat()
}
