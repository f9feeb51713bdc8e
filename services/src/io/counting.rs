//! What the hooks do for `io_profile`: each lets its call go on, and tells the thread's channels what that has done.
//!
//! They run on any thread, in signal handlers and in the child of a `vfork`. They keep `errno`, and hold nothing that
//! would have to be dropped. Threads keep the names of descriptors for themselves. All that they share is a *version*
//! for each descriptor, which grows when it may have got another file or name.

use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::Topic;
use caliper_core::clock::{Clock, Ticks};
use caliper_profile::overview::files::Operation::{self, Metadata, Read, Write};
use caliper_profile::overview::files::Request;
use libc::c_int;

use super::arguments::{Bytes, File, Name, Opened};
use super::streams::Stream;
use crate::code::hooks::{Caught, Demand};

pub(super) static FILES: Topic = Topic("the calls for each file");
pub(super) static DEMAND: Demand = Demand::new();
pub(super) static CLOCK: OnceLock<&'static Clock> = OnceLock::new();

/// High descriptors share these with low ones, which only costs a look at the name now and then.
static VERSIONS: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];
/// What is added to all of them, so none is 0.
static COMMON_VERSION: AtomicU64 = AtomicU64::new(1);

#[inline]
pub(super) fn version(descriptor: c_int) -> u64 {
    VERSIONS[descriptor as usize % VERSIONS.len()].load(Ordering::Acquire) + COMMON_VERSION.load(Ordering::Acquire)
}

pub(super) fn forget_name(descriptor: c_int) {
    VERSIONS[descriptor as usize % VERSIONS.len()].fetch_add(1, Ordering::AcqRel);
}

pub(super) fn forget_names() {
    COMMON_VERSION.fetch_add(1, Ordering::AcqRel);
}

/// The file of a call.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    /// With its version from before the call, since another thread may close it right after.
    Descriptor(c_int, u64),
    /// The file that the descriptor had in the thread's last news of it.
    Closed(c_int),
    /// `name` is the address of a C string, which may be bad if the call has failed.
    Path { folder: c_int, name: usize, follows_link: bool, has_failed: bool },
}

impl Subject {
    #[inline]
    fn of(descriptor: c_int) -> Subject {
        Subject::Descriptor(descriptor, version(descriptor))
    }

    /// It follows the call. None if the program has passed a name that the kernel could not read.
    fn named(call: Caught, name: Name, follows_link: bool, has_failed: bool) -> Option<Subject> {
        let (folder, name) = match name {
            Name::Path(position) => (libc::AT_FDCWD, call.arguments[position]),
            Name::At(position) => (call.arguments[position - 1] as c_int, call.arguments[position]),
            Name::None => return None,
        };
        let is_unreadable = has_failed && std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT);
        (!is_unreadable).then_some(Subject::Path {
            folder,
            name,
            follows_link: follows_link && !has_failed,
            has_failed,
        })
    }
}

/// What some calls of one kind have done.
pub(super) struct News {
    pub subject: Subject,
    pub request: Request,
    pub calls: u64,
    pub bytes: u64,
    /// When they began and ended.
    pub span: [Ticks; 2],
}

const NO_TIME: [Ticks; 2] = [0; 2];

impl News {
    #[inline]
    fn transfer(subject: Subject, operation: Operation, is_buffered: bool, bytes: u64, span: [Ticks; 2]) -> News {
        News { subject, request: Request::new(operation, is_buffered, Some(bytes)), calls: 1, bytes, span }
    }

    fn metadata(subject: Subject, is_buffered: bool, span: [Ticks; 2]) -> News {
        News { subject, request: Request::new(Metadata, is_buffered, None), calls: 1, bytes: 0, span }
    }

    #[inline(never)]
    fn tell(&self) {
        DEMAND.observe(|state| state.notify(|channel, is_active| is_active && channel.plan.has(&FILES), self));
    }
}

#[inline(always)]
pub(super) fn is_on() -> bool {
    DEMAND.exists()
}

#[inline(always)]
fn timed(call: Caught) -> (usize, [Ticks; 2]) {
    let Some(clock) = CLOCK.get() else { return (call.proceed(), NO_TIME) };
    let (began, result) = (clock.now(), call.proceed());
    (result, [began, clock.now()])
}

/// Counts what inline code has done in a stream since its last hooked call.
#[inline]
fn catch_up(stream: Stream) {
    #[cold]
    fn tell(stream: Stream, operation: Operation, calls: u64) {
        let bytes = if operation == Read { stream.without_pushed_back(calls) } else { calls };
        News { calls, bytes, ..News::transfer(Subject::of(stream.descriptor), operation, true, 1, NO_TIME) }.tell();
    }
    let [read, written] = stream.take_inlined();
    if read > 0 {
        tell(stream, Read, read);
    }
    if written > 0 {
        tell(stream, Write, written);
    }
}

/// The same for all streams of the calling thread.
pub(super) extern "C" fn catch_up_all() {
    Stream::all_own().for_each(catch_up);
}

/// Before a call: its stream, if it has one.
#[inline(always)]
fn enter_stream(call: Caught, file: File, descriptor: c_int) -> Option<Stream> {
    // SAFETY: the program's own call takes it for an open stream.
    unsafe { Stream::new(file.stream(call), descriptor) }.inspect(|&stream| catch_up(stream))
}

/// Before a call that takes its file from a stream.
pub(super) fn leave_stream(call: Caught, file: File) {
    if let Some(stream) = file.descriptor(call).and_then(|descriptor| enter_stream(call, file, descriptor)) {
        stream.forget();
    }
}

#[inline(never)]
pub(super) fn transfer(call: Caught, operation: Operation, file: File, bytes: Bytes) -> usize {
    let Some(descriptor) = file.descriptor(call) else { return call.proceed() };
    let (subject, stream) = (Subject::of(descriptor), enter_stream(call, file, descriptor));
    let start = bytes.position(call, file);
    let without_position = stream.filter(|_| bytes == Bytes::Position && start.is_none()).map(Stream::pointers);
    let (result, span) = timed(call);
    let (mut moved, mut is_buffered) = (bytes.moved(call, file, start, result), false);
    if let Some(stream) = stream {
        let pointers = stream.note();
        is_buffered = pointers.is_buffered();
        if operation == Read {
            moved = stream.without_pushed_back(without_position.map_or(moved, |before| pointers.read_since(before)));
        }
    }
    News::transfer(subject, operation, is_buffered, moved, span).tell();
    result
}

/// A call that moves bytes between the descriptors at two positions is a read and a write, with half of the time each.
pub(super) fn copy(call: Caught, from: usize, to: usize) -> usize {
    let [from, to] = [from, to].map(|position| Subject::of(call.arguments[position] as c_int));
    let (result, [began, ended]) = timed(call);
    let (bytes, middle) = ((result as i64).max(0) as u64, began.midpoint(ended));
    News::transfer(from, Read, false, bytes, [began, middle]).tell();
    News::transfer(to, Write, false, bytes, [middle, ended]).tell();
    result
}

/// For `aio_return`. The C library's own threads have done the work, in a time that is not known.
pub(super) fn completion(call: Caught) -> usize {
    /// glibc notes in each request what it is, and sets a higher bit for the functions that end in 64.
    const OPERATION: c_int = 127;
    let result = call.proceed();
    // SAFETY: the call has just read it.
    let request: &libc::aiocb = unsafe { &*with_exposed_provenance(call.arguments[0]) };
    let (subject, bytes) = (Subject::of(request.aio_fildes), (result as i64).max(0) as u64);
    match request.aio_lio_opcode & OPERATION {
        libc::LIO_READ => News::transfer(subject, Read, false, bytes, NO_TIME).tell(),
        libc::LIO_WRITE => News::transfer(subject, Write, false, bytes, NO_TIME).tell(),
        _ => {}
    }
    result
}

/// The time of `fsync` or `fflush` is that of writing, but neither is a further write. The first is a call for metadata.
pub(super) fn flush(call: Caught, file: File) -> usize {
    let Some(descriptor) = file.descriptor(call) else {
        if !file.stream(call).is_null() {
            return call.proceed();
        }
        catch_up_all();
        let result = call.proceed();
        Stream::all_own().for_each(|stream| _ = stream.note());
        return result;
    };
    let (subject, stream) = (Subject::of(descriptor), enter_stream(call, file, descriptor));
    let has_work = stream.is_none_or(|stream| stream.pointers().has_output());
    let (result, span) = timed(call);
    match stream {
        Some(stream) => _ = stream.note(),
        None => News::metadata(subject, false, NO_TIME).tell(),
    }
    if has_work {
        News { subject, request: Request::new(Write, stream.is_some(), None), calls: 0, bytes: 0, span }.tell();
    }
    result
}

/// For `ungetc`.
pub(super) fn push_back(call: Caught) -> usize {
    let file = File::Stream(1);
    let stream = file.descriptor(call).and_then(|descriptor| enter_stream(call, file, descriptor));
    let result = call.proceed();
    if let Some(stream) = stream.filter(|_| result as c_int != libc::EOF) {
        stream.note();
        stream.push_back();
    }
    result
}

pub(super) fn open(call: Caught, name: Name, opened: Opened) -> usize {
    let ((result, span), is_stream) = (timed(call), opened == Opened::Stream);
    let subject = match opened.descriptor(result) {
        Some(descriptor) => {
            forget_name(descriptor);
            let stream = with_exposed_provenance_mut(if is_stream { result } else { 0 });
            // SAFETY: it has just been opened.
            let stream = unsafe { Stream::new(stream, descriptor) };
            if let Some(stream) = stream {
                stream.forget();
            }
            Some(Subject::of(descriptor))
        }
        None => Subject::named(call, name, false, true),
    };
    if let Some(subject) = subject {
        News::metadata(subject, is_stream, span).tell();
    }
    result
}

pub(super) fn close(call: Caught, file: File, descriptor: c_int) -> usize {
    let is_stream = enter_stream(call, file, descriptor).map(Stream::forget).is_some();
    // Afterwards it has no name, and another thread may have its number at once.
    News::metadata(Subject::of(descriptor), is_stream, NO_TIME).tell();
    forget_name(descriptor);
    let (result, span) = timed(call);
    News { calls: 0, ..News::metadata(Subject::Closed(descriptor), is_stream, span) }.tell();
    result
}

/// For a call that seeks in an open file, or asks about it.
pub(super) fn metadata(call: Caught, file: File) -> usize {
    let Some(descriptor) = file.descriptor(call) else { return call.proceed() };
    let (subject, stream) = (Subject::of(descriptor), enter_stream(call, file, descriptor));
    let (result, span) = timed(call);
    if let Some(stream) = stream {
        stream.note();
        // A seek drops what has been pushed back.
        stream.without_pushed_back(u64::MAX);
    }
    News::metadata(subject, stream.is_some(), span).tell();
    result
}

/// For a call that has the name of a file, and returns -1 if it fails.
pub(super) fn by_name(call: Caught, name: Name, follows_link: bool) -> usize {
    let (result, span) = timed(call);
    if let Some(subject) = Subject::named(call, name, follows_link, result as c_int == -1) {
        News::metadata(subject, false, span).tell();
    }
    result
}
