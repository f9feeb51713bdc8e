//! Files that stay open, in the file thread's table while there is one, and else in the program's.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};

use super::file_thread::{self, OnFileThread};

/// A file's device and inode.
pub(super) type Identity = (u64, u64);

pub(super) fn status(number: RawFd) -> Option<libc::stat> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the call fills the status if it succeeds. It is raw, so that no hook or sanitizer sees it.
    unsafe { (libc::syscall(libc::SYS_fstat, number, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }
}

pub(super) fn identity(number: RawFd) -> Option<Identity> {
    status(number).map(|status| (status.st_dev, status.st_ino))
}

/// The first number that we take in the program's table. It is one that `select` can use, and few programs reach.
pub(super) fn high_number() -> RawFd {
    let mut limit = libc::rlimit { rlim_cur: 1024, rlim_max: 0 };
    // SAFETY: the limit can be written.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    (limit.rlim_cur.min(1024) * 3 / 4) as RawFd
}

fn high_copy(number: RawFd) -> RawFd {
    // SAFETY: the call only makes a new descriptor.
    unsafe { libc::syscall(libc::SYS_fcntl, number, libc::F_DUPFD_CLOEXEC, high_number()) as RawFd }
}

fn close(number: RawFd) {
    // SAFETY: the callers own the descriptor.
    unsafe { libc::syscall(libc::SYS_close, number) };
}

#[derive(Debug)]
struct Slot {
    /// Negative once the file is lost.
    number: AtomicI32,
    identity: Option<Identity>,
    /// Whether the number is still that of the program's own descriptor.
    is_borrowed: AtomicBool,
    is_private: AtomicBool,
    is_free: AtomicBool,
}

/// They change only on a turn at the file thread.
static SLOTS: boxcar::Vec<Slot> = boxcar::Vec::new();

impl Slot {
    /// Its number in the calling thread's table, unless the program has closed that.
    fn intact_number(&self) -> Option<RawFd> {
        Some(self.number.load(SeqCst)).filter(|&number| number >= 0 && identity(number) == self.identity)
    }
}

fn slots(are_private: bool) -> impl Iterator<Item = &'static Slot> {
    let is_wanted = move |slot: &&Slot| !slot.is_free.load(SeqCst) && slot.is_private.load(SeqCst) == are_private;
    SLOTS.iter().map(|(_, slot)| slot).filter(is_wanted)
}

/// A file that stays open between the steps of [`privately`](super::privately).
#[derive(Debug)]
pub struct KeptFile(&'static Slot);

impl KeptFile {
    fn of(number: RawFd, is_borrowed: bool, is_private: bool) -> KeptFile {
        let (identity, is_borrowed, is_private) = (identity(number), is_borrowed.into(), is_private.into());
        KeptFile(
            &SLOTS
                [SLOTS.push(Slot { number: number.into(), identity, is_borrowed, is_private, is_free: false.into() })],
        )
    }

    /// Keeps a file that the present step has opened.
    pub fn new(file: File) -> io::Result<KeptFile> {
        match file_thread::is_calling() {
            true => Ok(KeptFile::of(file.into_raw_fd(), false, true)),
            false => match high_copy(file.as_raw_fd()) {
                ..0 => Err(io::Error::last_os_error()),
                number => Ok(KeptFile::of(number, false, false)),
            },
        }
    }

    /// A descriptor of the program's, while there is no file thread. It is copied when that starts.
    pub(super) fn borrow(number: RawFd) -> KeptFile {
        KeptFile::of(number, true, false)
    }

    pub(super) fn identity(&self) -> Option<Identity> {
        self.0.identity
    }

    /// Within a step: uses the file.
    pub fn with<R>(&self, act: impl FnOnce(&File) -> io::Result<R>) -> io::Result<R> {
        let number = self
            .0
            .intact_number()
            .ok_or_else(|| io::Error::other("the program has closed the file, or has left it no descriptor"))?;
        // SAFETY: the descriptor is open, and is not closed here.
        act(&ManuallyDrop::new(unsafe { File::from_raw_fd(number) }))
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        // If the caller holds what a long step is waiting for, the file stays open.
        file_thread::run(std::time::Duration::from_secs(5), &mut || {
            self.0.is_free.store(true, SeqCst);
            if let Some(number) = self.0.intact_number().filter(|_| !self.0.is_borrowed.load(SeqCst)) {
                close(number);
            }
        });
    }
}

/// The numbers of those that are in the program's table, in order.
pub(super) fn numbers() -> Vec<RawFd> {
    let mut numbers: Vec<_> = slots(false).filter_map(Slot::intact_number).collect();
    numbers.sort_unstable();
    numbers
}

/// The file thread has got copies of them, under the same numbers.
pub(super) fn moved_in() {
    for slot in slots(false) {
        slot.is_borrowed.store(false, SeqCst);
        slot.is_private.store(true, SeqCst);
    }
}

/// Closes those in the program's table, apart from its own standard streams.
pub(super) fn close_originals(numbers: &[RawFd]) {
    numbers.iter().filter(|&&number| number > libc::STDERR_FILENO).for_each(|&number| close(number));
}

pub(super) fn copy_borrowed() {
    for slot in slots(false).filter(|slot| slot.is_borrowed.swap(false, SeqCst)) {
        slot.number.store(high_copy(slot.number.load(SeqCst)), SeqCst);
    }
}

/// A copy of one of the file thread's descriptors. Only a socket takes one from a table to another.
fn fetch(number: RawFd, on_file_thread: OnFileThread) -> io::Result<OwnedFd> {
    let address = net::SocketAddrUnix::new_abstract_name(
        format!("caliper-{}-{}", file_thread::id(), std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos())
            .as_bytes(),
    )?;
    let (socket, mut space) = (UnixDatagram::unbound()?, [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    net::bind(&socket, &address)?;
    on_file_thread(&mut || {
        // SAFETY: only this thread could close it.
        let (files, mut rights) = ([unsafe { BorrowedFd::borrow_raw(number) }], SendAncillaryBuffer::new(&mut space));
        rights.push(SendAncillaryMessage::ScmRights(&files));
        let (byte, flags) = ([IoSlice::new(&[0])], net::SendFlags::DONTWAIT);
        // A failure shows as a message that does not come.
        _ = UnixDatagram::unbound().map(|own| net::sendmsg_addr(own, &address, &byte, &mut rights, flags));
    });
    let (mut rights, flags) =
        (RecvAncillaryBuffer::new(&mut space), net::RecvFlags::DONTWAIT | net::RecvFlags::CMSG_CLOEXEC);
    net::recvmsg(&socket, &mut [IoSliceMut::new(&mut [0])], &mut rights, flags)?;
    match rights.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(mut files)) => files.next(),
        _ => None,
    }
    .ok_or_else(|| io::ErrorKind::NotFound.into())
}

/// Before the file thread ends. A file that cannot be moved is lost, which its next use reports.
pub(super) fn move_out(on_file_thread: OnFileThread) {
    for slot in slots(true).filter(|slot| slot.is_private.swap(false, SeqCst)) {
        let number = slot.number.load(SeqCst);
        if number <= libc::STDERR_FILENO && slot.intact_number().is_some() {
            slot.is_borrowed.store(true, SeqCst);
        } else if number >= 0 {
            slot.number.store(fetch(number, on_file_thread).map_or(-1, |file| high_copy(file.as_raw_fd())), SeqCst);
        }
    }
}

pub(super) fn forked() {
    for slot in slots(true).filter(|slot| slot.is_private.swap(false, SeqCst)) {
        slot.number.store(-1, SeqCst);
    }
}
