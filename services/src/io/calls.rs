//! The hooks for input and output, which both services share. They run on any thread, and in signal handlers.
//!
//! The C library does not call its own `read` and `write` by name, so stdio is measured where the program calls it, and
//! no byte is seen twice. A call passes `measured` for the service `io`, and inside that `counting` for `io_profile`.

use std::sync::atomic::{AtomicPtr, Ordering};

use caliper_profile::overview::files::Operation::{self, Metadata, Read, Write};
use libc::{FILE, c_int};

use super::arguments::Bytes::{self, Int, Items, Line, Long, One, Position, Text};
use super::arguments::File::{self, Descriptor, Folder, Input, Output, Stream};
use super::arguments::Name::{self, At, Path};
use super::arguments::Opened;
use super::{DEMAND, Outcome, counting, forget, forget_all, measured};
use crate::code::hooks::{Caught, Hook, hook, hooks};

/// The stream of the latest `ungetc`, whose next byte has been counted. `std::cin` reads each three times.
static PUSHED_BACK: AtomicPtr<FILE> = AtomicPtr::new(std::ptr::null_mut());

/// Lets a call go on, through `count` if any channel has `io_profile`.
#[inline(always)]
fn counted(call: Caught, count: impl FnOnce() -> usize) -> usize {
    if counting::is_on() { count() } else { call.proceed() }
}

/// The descriptor of a call, if any channel has `io`.
#[inline(always)]
fn measured_descriptor(call: Caught, file: File) -> Option<c_int> {
    DEMAND.exists().then(|| file.descriptor(call)).flatten()
}

#[inline(always)]
fn transfer(call: Caught, operation: Operation, file: File, bytes: Bytes) -> usize {
    let proceed = || counted(call, || counting::transfer(call, operation, file, bytes));
    let Some(descriptor) = measured_descriptor(call, file) else { return proceed() };
    let start = bytes.position(call, file);
    measured(proceed, operation, Some(descriptor), |result| {
        if bytes == One && operation == Read && PUSHED_BACK.load(Ordering::Relaxed) == file.stream(call) {
            PUSHED_BACK.store(std::ptr::null_mut(), Ordering::Relaxed);
            return Outcome::default();
        }
        Outcome { bytes: bytes.moved(call, file, start, result), opened: None }
    })
}

/// For a call that moves bytes between the descriptors at two positions.
fn copy(call: Caught, from: usize, to: usize) -> usize {
    let outcome = |result| Outcome { bytes: (result as i64).max(0) as u64, opened: None };
    measured(|| counted(call, || counting::copy(call, from, to)), Write, Some(call.arguments[to] as c_int), outcome)
}

/// For a call that sends on what has been written.
fn flush(call: Caught, file: File) -> usize {
    let proceed = || counted(call, || counting::flush(call, file));
    let Some(descriptor) = measured_descriptor(call, file) else { return proceed() };
    measured(proceed, Write, Some(descriptor), |_| Outcome::default())
}

fn open(call: Caught, name: Name, opened: Opened) -> usize {
    let outcome = |result| Outcome { bytes: 0, opened: opened.descriptor(result) };
    measured(|| counted(call, || counting::open(call, name, opened)), Metadata, None, outcome)
}

/// The stream's old file is closed, even if the new one cannot be opened.
fn reopen(call: Caught) -> usize {
    let old = Stream(2).descriptor(call);
    if counting::is_on() {
        counting::leave_stream(call, Stream(2));
    }
    let result = open(call, Path(0), Opened::Stream);
    if let Some(old) = old.filter(|&old| Opened::Stream.descriptor(result) != Some(old)) {
        forget(old);
    }
    result
}

fn close(call: Caught, file: File) -> usize {
    let Some(descriptor) = file.descriptor(call) else { return call.proceed() };
    let proceed = || counted(call, || counting::close(call, file, descriptor));
    let is_measured = !matches!(file, Folder);
    let result =
        if is_measured { measured(proceed, Metadata, Some(descriptor), |_| Outcome::default()) } else { proceed() };
    forget(descriptor);
    result
}

/// For a call that is not measured, but changes what some descriptors are.
fn replace(call: Caught, forget: impl FnOnce(c_int)) -> usize {
    let result = call.proceed();
    forget(result as c_int);
    result
}

static PLAIN: &[&Hook] = hooks! {
    "open" | "open64" | "creat" | "creat64" | "__open_2" | "__open64_2" | "mkstemp" | "mkstemp64" | "mkostemp" | "mkostemp64"
        => |call| open(call, Path(0), Opened::Descriptor);
    "openat" | "openat64" | "__openat_2" | "__openat64_2" => |call| open(call, At(1), Opened::Descriptor);
    "fopen" | "fopen64" => |call| open(call, Path(0), Opened::Stream);
    "freopen" | "freopen64" => reopen;
    "tmpfile" | "tmpfile64" => |call| open(call, Name::None, Opened::Stream);
    "close" => |call| close(call, Descriptor(0));
    "fclose" | "pclose" => |call| close(call, Stream(0));
    "closedir" => |call| close(call, Folder);
    "dup" | "dup2" | "dup3" => |call| replace(call, forget);
    "close_range" | "closefrom" | "endmntent" | "fcloseall" => |call| replace(call, |_| forget_all());

    "read" | "pread" | "pread64" | "readv" | "preadv" | "preadv64" | "preadv2" | "preadv64v2" | "__read_chk" | "__pread_chk"
        | "__pread64_chk" => |call| transfer(call, Read, Descriptor(0), Long);
    "write" | "pwrite" | "pwrite64" | "writev" | "pwritev" | "pwritev64" | "pwritev2" | "pwritev64v2"
        => |call| transfer(call, Write, Descriptor(0), Long);
    "sendfile" | "sendfile64" => |call| copy(call, 1, 0);
    "copy_file_range" => |call| copy(call, 0, 2);
    "fsync" | "fdatasync" => |call| flush(call, Descriptor(0));

    "fread" | "fread_unlocked" => |call| transfer(call, Read, Stream(3), Items(1));
    "__fread_chk" | "__fread_unlocked_chk" => |call| transfer(call, Read, Stream(4), Items(2));
    "fgets" | "fgets_unlocked" => |call| transfer(call, Read, Stream(2), Line);
    "__fgets_chk" | "__fgets_unlocked_chk" => |call| transfer(call, Read, Stream(3), Line);
    "getline" => |call| transfer(call, Read, Stream(2), Long);
    "getdelim" | "__getdelim" => |call| transfer(call, Read, Stream(3), Long);
    "fgetc" | "getc" | "_IO_getc" | "fgetc_unlocked" | "getc_unlocked" => |call| transfer(call, Read, Stream(0), One);
    "ungetc" => |call| {
        PUSHED_BACK.store(Stream(1).stream(call), Ordering::Relaxed);
        counted(call, || counting::push_back(call))
    };
    "getchar" => |call| transfer(call, Read, Input, One);
    "fwrite" | "fwrite_unlocked" => |call| transfer(call, Write, Stream(3), Items(1));
    "fputs" | "fputs_unlocked" => |call| transfer(call, Write, Stream(1), Text(0));
    "puts" => |call| transfer(call, Write, Output, Text(1));
    "fputc" | "putc" | "_IO_putc" | "fputc_unlocked" | "putc_unlocked" => |call| transfer(call, Write, Stream(1), One);
    "putchar" => |call| transfer(call, Write, Output, One);
    "fflush" | "fflush_unlocked" => |call| flush(call, Stream(0));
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

/// For a function that fills an array with two new descriptors.
fn pair(call: Caught, position: usize) -> usize {
    let result = call.proceed();
    if result as c_int == 0 {
        // SAFETY: the call has just written them there.
        let both: [c_int; 2] = unsafe { *std::ptr::with_exposed_provenance(call.arguments[position]) };
        both.into_iter().for_each(forget);
    }
    result
}

fn control(call: Caught) -> usize {
    let duplicates = [libc::F_DUPFD, libc::F_DUPFD_CLOEXEC].contains(&(call.arguments[1] as c_int));
    if duplicates { replace(call, forget) } else { call.proceed() }
}

/// For a function whose file is the one that a symbolic link leads to.
fn of_target(call: Caught, name: Name) -> usize {
    counted(call, || counting::by_name(call, name, true))
}

/// For one that works on a link itself.
fn of_link(call: Caught, name: Name) -> usize {
    counted(call, || counting::by_name(call, name, false))
}

/// For one whose flags, at this position, say which.
fn by_flags(call: Caught, name: Name, flags: usize) -> usize {
    counted(call, || counting::by_name(call, name, call.arguments[flags] as c_int & libc::AT_SYMLINK_NOFOLLOW == 0))
}

fn rename(call: Caught, name: Name) -> usize {
    let result = of_link(call, name);
    if result as c_int == 0 {
        counting::forget_names();
    }
    result
}

/// Only `io_profile` needs these. Those that make descriptors are here in case the number was closed without a hook.
static OF_PROFILE: &[&Hook] = hooks! {
    "mkstemps" | "mkstemps64" | "mkostemps" | "mkostemps64"
        => |call| counted(call, || counting::open(call, Path(0), Opened::Descriptor));
    "shm_open" | "memfd_create" => |call| counted(call, || counting::open(call, Name::None, Opened::Descriptor));
    "opendir" => |call| counted(call, || counting::open(call, Path(0), Opened::Folder));
    "popen" => |call| counted(call, || counting::open(call, Name::None, Opened::Stream));
    "socket" | "accept" | "accept4" | "eventfd" | "timerfd_create" | "signalfd" | "inotify_init" | "inotify_init1"
        | "posix_openpt" => |call| replace(call, forget);
    "pipe" | "pipe2" => |call| pair(call, 0);
    "socketpair" => |call| pair(call, 3);
    "fcntl" | "fcntl64" => control;
    "daemon" | "login_tty" | "openpty" | "forkpty" => |call| replace(call, |_| forget_all());

    "stat" | "stat64" | "statfs" | "statfs64" | "statvfs" | "statvfs64" | "access" | "eaccess" | "euidaccess" | "truncate"
        | "truncate64" | "chmod" | "chown" | "utime" | "utimes" => |call| of_target(call, Path(0));
    "__xstat" | "__xstat64" => |call| of_target(call, Path(1));
    "lstat" | "lstat64" | "lchown" | "readlink" | "unlink" | "remove" | "mkdir" | "rmdir"
        => |call| of_link(call, Path(0));
    "__lxstat" | "__lxstat64" | "link" | "symlink" => |call| of_link(call, Path(1));
    "unlinkat" | "mkdirat" | "readlinkat" => |call| of_link(call, At(1));
    "symlinkat" => |call| of_link(call, At(2));
    "linkat" => |call| of_link(call, At(3));
    "statx" => |call| by_flags(call, At(1), 2);
    "fstatat" | "fstatat64" | "faccessat" | "fchmodat" | "utimensat" => |call| by_flags(call, At(1), 3);
    "fchownat" => |call| by_flags(call, At(1), 4);
    "__fxstatat" | "__fxstatat64" => |call| by_flags(call, At(2), 4);
    "rename" => |call| rename(call, Path(0));
    "renameat" | "renameat2" => |call| rename(call, At(1));
    "fstat" | "fstat64" | "fstatfs" | "fstatfs64" | "fstatvfs" | "fstatvfs64" | "lseek" | "lseek64" | "ftruncate"
        | "ftruncate64" | "fallocate" | "fallocate64" | "posix_fallocate" | "posix_fallocate64" | "fchmod" | "fchown"
        | "futimens" | "flock" => |call| counted(call, || counting::metadata(call, Descriptor(0)));
    "__fxstat" | "__fxstat64" => |call| counted(call, || counting::metadata(call, Descriptor(1)));
    "fseek" | "fseeko" | "fseeko64" | "fsetpos" | "fsetpos64" | "rewind"
        => |call| counted(call, || counting::metadata(call, Stream(0)));

    "splice" => |call| counted(call, || counting::copy(call, 0, 2));
    "sync_file_range" | "syncfs" => |call| counted(call, || counting::flush(call, Descriptor(0)));
    "aio_return" | "aio_return64" => |call| counted(call, || counting::completion(call));
    "getchar_unlocked" => |call| counted(call, || counting::transfer(call, Read, Input, One));
    "putchar_unlocked" => |call| counted(call, || counting::transfer(call, Write, Output, One));
    // The inline forms of `getc_unlocked` and `putc_unlocked` call these at the end of the buffer.
    "__uflow" => |call| counted(call, || counting::transfer(call, Read, Stream(0), One));
    "__overflow" => |call| counted(call, || match call.arguments[1] as c_int {
        libc::EOF => counting::flush(call, Stream(0)),
        _ => counting::transfer(call, Write, Stream(0), One),
    });
};

pub(super) fn shared() -> Vec<&'static Hook> {
    [PLAIN, FORMATTED.as_flattened()].concat()
}

pub(super) fn all() -> Vec<&'static Hook> {
    [&shared(), OF_PROFILE].concat()
}
