//! Where a call for input or output has its file, and how it tells its bytes. A hook on any thread may call.

use std::ffi::CStr;
use std::ptr::{null_mut, with_exposed_provenance, with_exposed_provenance_mut};

use caliper_core::os::KeepErrno;
use libc::{FILE, c_int};

use crate::code::hooks::Caught;

/// Where a function has its file.
#[derive(Clone, Copy)]
pub(super) enum File {
    /// The argument at this position is a descriptor.
    Descriptor(usize),
    /// The argument at this position is a `FILE`.
    Stream(usize),
    /// The first argument is a `DIR`.
    Folder,
    Input,
    Output,
}

unsafe extern "C" {
    static stdin: *mut FILE;
    static stdout: *mut FILE;
}

impl File {
    /// It is null unless the call is one of stdio.
    #[inline]
    pub fn stream(self, call: Caught) -> *mut FILE {
        // SAFETY: they are the C library's variables.
        unsafe {
            match self {
                File::Descriptor(_) | File::Folder => null_mut(),
                File::Stream(position) => with_exposed_provenance_mut(call.arguments[position]),
                File::Input => stdin,
                File::Output => stdout,
            }
        }
    }

    /// A stream in memory has none.
    #[inline]
    pub fn descriptor(self, call: Caught) -> Option<c_int> {
        match self {
            File::Descriptor(position) => Some(call.arguments[position] as c_int),
            File::Folder => Opened::Folder.descriptor(call.arguments[0]),
            _ => descriptor_of(self.stream(call)),
        }
    }
}

pub(super) fn descriptor_of(stream: *mut FILE) -> Option<c_int> {
    let _errno = KeepErrno::now();
    // SAFETY: the program's own call takes it for a stream.
    (!stream.is_null()).then(|| unsafe { libc::fileno(stream) }).filter(|descriptor| *descriptor >= 0)
}

/// What a function that opens a file returns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Opened {
    Descriptor,
    Stream,
    Folder,
}

impl Opened {
    /// None if the call has failed.
    #[inline]
    pub fn descriptor(self, result: usize) -> Option<c_int> {
        match self {
            Opened::Descriptor => Some(result as c_int).filter(|descriptor| *descriptor >= 0),
            Opened::Stream => descriptor_of(with_exposed_provenance_mut(result)),
            // SAFETY: it is an open `DIR`.
            Opened::Folder => (result != 0).then(|| unsafe { libc::dirfd(with_exposed_provenance_mut(result)) }),
        }
    }
}

/// Where a function has the name of its file.
#[derive(Clone, Copy)]
pub(super) enum Name {
    /// At this position.
    Path(usize),
    /// At this position, after the descriptor of the folder that it starts from.
    At(usize),
    None,
}

/// How a function tells its bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bytes {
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
}

impl Bytes {
    /// What [`Bytes::moved`] has to know from before the call.
    #[inline(always)]
    pub fn position(self, call: Caught, file: File) -> Option<i64> {
        // SAFETY: the program's own call takes it for a stream.
        let position = || (KeepErrno::now(), unsafe { libc::ftello(file.stream(call)) }).1;
        matches!(self, Bytes::Position).then(position).filter(|position| *position >= 0)
    }

    #[inline(always)]
    pub fn moved(self, call: Caught, file: File, start: Option<i64>, result: usize) -> u64 {
        // SAFETY: the call has read or written a C string there.
        let length = |text: usize| unsafe { CStr::from_ptr(with_exposed_provenance(text)) }.count_bytes() as i64;
        let bytes = match self {
            Bytes::Long => result as i64,
            Bytes::Int => (result as c_int).into(),
            Bytes::Items(size) => result.wrapping_mul(call.arguments[size]) as i64,
            Bytes::Line if result != 0 => length(result),
            Bytes::Text(more) if result as c_int >= 0 => length(call.arguments[0]) + more as i64,
            Bytes::One => (result as c_int >= 0).into(),
            Bytes::Position => start.and_then(|start| Some(self.position(call, file)? - start)).unwrap_or(0),
            Bytes::Line | Bytes::Text(_) => 0,
        };
        bytes.max(0) as u64
    }
}
