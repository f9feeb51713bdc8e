//! What the kernel tells of the process's threads. Nothing here uses the C library's heap, which may be locked.

use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::MetadataExt;

use libc::pid_t;

use crate::code::unwind::Registers;
use crate::descriptor::Descriptor;

const FOLDER: &str = "/proc/self/task";

/// The clock of the CPU time of a thread, as `pthread_getcpuclockid` would give it.
pub(super) fn cpu_clock(id: pid_t) -> libc::clockid_t {
    const OF_THREAD_AND_EXACT: libc::clockid_t = 6;
    !id << 3 | OF_THREAD_AND_EXACT
}

/// In nanoseconds, unless the thread has ended.
pub(super) fn cpu_time(id: pid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the time can be written.
    (unsafe { libc::clock_gettime(cpu_clock(id), &mut time) } == 0)
        .then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The nanoseconds between the kernel's ticks.
pub(super) fn kernel_tick() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
    // SAFETY: the time can be written.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    time.tv_nsec as u64
}

/// How many threads there are.
pub(super) fn count() -> Option<usize> {
    std::fs::metadata(FOLDER).ok()?.nlink().checked_sub(2).map(|count| count as usize)
}

pub(super) fn list(folder: &mut Option<Descriptor>) -> Vec<pid_t> {
    const LENGTH_AT: usize = std::mem::offset_of!(libc::dirent64, d_reclen);
    const NAME_AT: usize = std::mem::offset_of!(libc::dirent64, d_name);
    let (Some(folder), mut buffer, mut ids) = (kept_open("", folder), [0_u8; 4096], Vec::new()) else {
        return Vec::new();
    };
    // SAFETY: the descriptor is open.
    unsafe { libc::lseek(folder.number(), 0, libc::SEEK_SET) };
    // SAFETY: the pointer and the length are those of the buffer.
    let fill = |buffer: &mut [u8]| unsafe {
        libc::syscall(libc::SYS_getdents64, folder.number(), buffer.as_mut_ptr(), buffer.len())
    };
    while let filled @ 1.. = fill(&mut buffer) {
        let mut entries = &buffer[..filled as usize];
        while let Some(&[low, high]) = entries.get(LENGTH_AT..LENGTH_AT + 2) {
            let name = CStr::from_bytes_until_nul(&entries[NAME_AT..]).ok();
            ids.extend(name.and_then(|name| name.to_str().ok()?.parse::<pid_t>().ok()));
            entries = &entries[usize::from(u16::from_ne_bytes([low, high]))..];
        }
    }
    ids
}

pub(super) enum Doing {
    /// It runs, or would if it had a CPU.
    Running,
    Waiting(Registers),
    Unknown,
}

/// Opening takes the lowest free number for a moment, which the program may be counting on. So files stay open.
fn kept_open<'a>(path: &str, kept: &'a mut Option<Descriptor>) -> Option<&'a Descriptor> {
    if !kept.as_ref().is_some_and(Descriptor::is_intact) {
        *kept = File::open(format!("{FOLDER}/{path}")).and_then(|file| Descriptor::new(file.into())).ok();
    }
    kept.as_ref()
}

pub(super) fn doing(id: pid_t, file: &mut Option<Descriptor>) -> Doing {
    /// Past so many, descriptors matter more to the program.
    const MOST_KEPT: u64 = 128;
    let mut line = [0; 256];
    let length = kept_open(&format!("{id}/syscall"), file).and_then(|file| file.read(&mut line, true)).unwrap_or(0);
    file.take_if(|_| Descriptor::count() > MOST_KEPT);
    let line = str::from_utf8(&line[..length]).unwrap_or_default().trim_end();
    let mut numbers = line.rsplit(' ').map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    match (numbers.next().flatten(), numbers.next().flatten()) {
        (Some(pc @ 1..), Some(sp)) => Doing::Waiting(Registers { pc, sp, bp: None }),
        _ if line == "running" => Doing::Running,
        _ => Doing::Unknown,
    }
}
