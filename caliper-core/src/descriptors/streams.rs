//! Standard output and standard error, as they were when measuring started.
//!
//! A program may close one, and get its number back for a file of data. So each write checks what the number stands
//! for. If that has changed, the text goes to a copy that was kept, and else nowhere.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use super::file_thread;
use super::kept::{self, Identity, KeptFile};
use crate::lock::Lock;
use crate::os::{self, HeldSignals};

/// Standard output or standard error, without the locks of `std` or of C's stdio, which a dying thread may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum StandardStream {
    Output = 1,
    Error = 2,
}

const BOTH: [StandardStream; 2] = [StandardStream::Output, StandardStream::Error];

struct Known {
    /// Zeros until it has been looked at, and [`CLOSED`] if the process was started without it.
    identity: [AtomicU64; 2],
    is_wanted: AtomicBool,
    /// It is used only on a turn at the file thread.
    copy: Lock<Option<KeptFile>>,
    /// The inode of that.
    copied: AtomicU64,
}

const CLOSED: Identity = (u64::MAX, u64::MAX);

static KNOWN: [Known; 2] = [const {
    Known {
        identity: [const { AtomicU64::new(0) }; 2],
        is_wanted: AtomicBool::new(false),
        copy: Lock::new(None),
        copied: AtomicU64::new(0),
    }
}; 2];
static IS_CHILD: AtomicBool = AtomicBool::new(false);
/// What the present step on the file thread has printed. Its caller writes that.
static DEFERRED: Lock<Vec<(StandardStream, Vec<u8>)>> = Lock::new(Vec::new());

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
    fn ftrylockfile(stream: *mut libc::FILE) -> libc::c_int;
    fn funlockfile(stream: *mut libc::FILE);
    fn __fpending(stream: *mut libc::FILE) -> usize;
    fn fileno_unlocked(stream: *mut libc::FILE) -> libc::c_int;
}

#[used]
#[unsafe(link_section = ".init_array.00001")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    let _errno = os::KeepErrno::now();
    BOTH.into_iter().for_each(|stream| _ = stream.identity());
}

impl StandardStream {
    fn known(self) -> &'static Known {
        &KNOWN[self as usize - 1]
    }

    fn remember(self, (device, inode): Identity) -> Identity {
        self.known().identity[0].store(device, SeqCst);
        self.known().identity[1].store(inode, SeqCst);
        (device, inode)
    }

    fn identity(self) -> Identity {
        // Naming the constructor keeps the linker from dropping it from a static link.
        std::hint::black_box(&AT_LOAD);
        match self.known().identity.each_ref().map(|word| word.load(SeqCst)) {
            [0, 0] => self.remember(kept::identity(self as RawFd).unwrap_or(CLOSED)),
            [device, inode] => (device, inode),
        }
    }

    /// Whether its number still stands for the same file. A signal handler may call it.
    pub fn is_unchanged(self) -> bool {
        kept::identity(self as RawFd) == Some(self.identity())
    }

    /// For a signal handler: writes a short text if that needs no waiting. The stream may be the very pipe that has
    /// held the output up.
    pub fn write_at_once(self, text: &[u8]) {
        let (_errno, _signals) = (os::KeepErrno::now(), HeldSignals::for_writing());
        if self.is_unchanged() && self.is_ready() {
            // SAFETY: the pointer and the length are those of the text.
            unsafe { libc::syscall(libc::SYS_write, self as RawFd, text.as_ptr(), text.len()) };
        }
    }

    /// Whether a short text can be written without waiting.
    fn is_ready(self) -> bool {
        self.is_ready_within(0)
    }

    fn is_ready_within(self, milliseconds: libc::c_int) -> bool {
        let mut ready = libc::pollfd { fd: self as RawFd, events: libc::POLLOUT, revents: 0 };
        // SAFETY: the array has one element.
        unsafe { libc::poll(&mut ready, 1, milliseconds) == 1 && ready.revents == libc::POLLOUT }
    }

    /// Takes the file that it is now for the stream, if the program has redirected it. That is not so if it was closed
    /// at the start or by `fclose`, or is closed at an `exec`, as a file of data may be.
    fn follow_redirection(self) {
        let number = self as RawFd;
        let Some(now) = kept::identity(number).filter(|now| ![*now, CLOSED].contains(&self.identity())) else { return };
        // SAFETY: the streams are C's own, which are never freed, and the calls change nothing.
        if unsafe {
            fileno_unlocked([stdout, stderr][self as usize - 1]) == number && libc::fcntl(number, libc::F_GETFD) == 0
        } {
            self.remember(now);
        }
    }

    /// Says that a channel will write to it, so that a copy is kept.
    pub fn claim(self) {
        self.follow_redirection();
        self.known().is_wanted.store(true, SeqCst);
    }

    /// A copy of a pipe keeps its reader waiting, which a daemon closes it to prevent. So there is one only for a report,
    /// and not in the child of a `fork`.
    fn needs_copy(self) -> bool {
        let is_pipe = |status: libc::stat| matches!(status.st_mode & libc::S_IFMT, libc::S_IFIFO | libc::S_IFSOCK);
        let is_wanted = self.known().is_wanted.load(SeqCst);
        (self == StandardStream::Error || is_wanted)
            && self.known().copied.load(SeqCst) != self.identity().1
            && self.is_unchanged()
            && (is_wanted && !IS_CHILD.load(SeqCst) || !kept::status(self as RawFd).is_some_and(is_pipe))
    }
}

/// When measuring starts: takes the files that the program has redirected the streams to for the streams.
pub fn follow_redirections() {
    BOTH.into_iter().for_each(StandardStream::follow_redirection);
}

pub(super) fn are_kept() -> bool {
    !BOTH.into_iter().any(StandardStream::needs_copy)
}

/// While there is no file thread: marks those that need it for copying.
pub(super) fn keep() {
    for stream in BOTH.into_iter().filter(|stream| stream.needs_copy()) {
        file_thread::run(Duration::MAX, &mut || {
            let copy = KeptFile::borrow(stream as RawFd);
            stream.known().copied.store(copy.identity().unwrap_or(CLOSED).1, SeqCst);
            *stream.known().copy.lock() = Some(copy);
        });
    }
}

pub(super) fn forked() {
    IS_CHILD.store(true, SeqCst);
    for known in &KNOWN {
        known.copied.store(0, SeqCst);
        drop(known.copy.try_lock().map(|mut copy| copy.take()));
    }
}

pub(super) fn take_deferred() -> Vec<(StandardStream, Vec<u8>)> {
    DEFERRED.try_lock().map(|mut messages| std::mem::take(&mut *messages)).unwrap_or_default()
}

pub(super) fn write_deferred(messages: Vec<(StandardStream, Vec<u8>)>) {
    // There is nowhere to report that a message could not be written.
    messages.into_iter().for_each(|(mut stream, text)| _ = stream.write_all(&text));
}

/// Writes what the program has printed with stdio, so that it comes before what follows. Not for signal handlers.
pub fn flush_stdio() {
    let _signals = HeldSignals::for_writing();
    // SAFETY: `stdout` is C's own stream, which is flushed only while this thread has its lock.
    unsafe {
        if !file_thread::is_calling() && ftrylockfile(stdout) == 0 {
            if __fpending(stdout) > 0 {
                os::interruptibly(|| libc::fflush(stdout));
            }
            funlockfile(stdout);
        }
    }
}

/// The identity of the thread that is in [`impatiently`], or 0.
static IMPATIENT: AtomicUsize = AtomicUsize::new(0);
const PATIENCE_MS: libc::c_int = 300;

/// For the guardian, which has to stay free for a signal: what `act` writes to a stream that is full is lost.
pub fn impatiently<R>(act: impl FnOnce() -> R) -> R {
    let before = IMPATIENT.swap(os::thread_identity(), SeqCst);
    let result = act();
    IMPATIENT.store(before, SeqCst);
    result
}

/// It also waits if the program has asked for writes that do not.
fn write_to(number: RawFd, bytes: &[u8]) -> io::Result<usize> {
    loop {
        // SAFETY: the pointer and the length are those of `bytes`.
        let written = unsafe { libc::write(number, bytes.as_ptr().cast(), bytes.len()) };
        match usize::try_from(written).map_err(|_| io::Error::last_os_error()) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                // SAFETY: the array has one element.
                unsafe { libc::poll(&mut libc::pollfd { fd: number, events: libc::POLLOUT, revents: 0 }, 1, -1) };
            }
            result => return result,
        }
    }
}

impl Write for StandardStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if file_thread::is_calling() {
            DEFERRED.try_lock().ok_or(io::ErrorKind::ResourceBusy)?.push((*self, bytes.to_vec()));
            return Ok(bytes.len());
        }
        let _signals = HeldSignals::for_writing();
        if self.is_unchanged() && IMPATIENT.load(SeqCst) == os::thread_identity() {
            let piece = self.is_ready_within(PATIENCE_MS).then(|| &bytes[..bytes.len().min(libc::PIPE_BUF)]);
            return write_to(*self as RawFd, piece.ok_or_else(|| io::Error::other("nothing reads it"))?);
        } else if self.is_unchanged() {
            let write = || write_to(*self as RawFd, bytes);
            return if bytes.len() <= libc::PIPE_BUF && self.is_ready() { write() } else { os::interruptibly(write) };
        }
        let mut result = Err(io::Error::other("the program has closed it, or has opened another file in its place"));
        file_thread::run(Duration::from_secs(1), &mut || {
            if let Some(copy) = self.known().copy.try_lock().as_deref().and_then(Option::as_ref) {
                result = copy.with(|file| write_to(file.as_raw_fd(), bytes));
            }
        });
        result
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
