//! What the kernel tells of the process's threads. Nothing here uses the C library's heap, which may be locked.
//!
//! The functions that open a file are only for the file thread, whose descriptors are not the program's.

use std::ffi::CStr;
use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use libc::pid_t;

use crate::code::unwind::Registers;

const FOLDER: &str = "/proc/self/task";

/// The clock of the CPU time of a thread, as `pthread_getcpuclockid` would give it.
pub(super) fn cpu_clock(id: pid_t) -> libc::clockid_t {
    const OF_THREAD_AND_EXACT: libc::clockid_t = 6;
    !id << 3 | OF_THREAD_AND_EXACT
}

/// In nanoseconds, unless the thread has ended.
pub(super) fn cpu_time(id: pid_t) -> Option<u64> {
    caliper_core::os::cpu_time_of(id).map(|time| time.as_nanos() as u64)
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

pub(super) fn list() -> Vec<pid_t> {
    const LENGTH_AT: usize = std::mem::offset_of!(libc::dirent64, d_reclen);
    const NAME_AT: usize = std::mem::offset_of!(libc::dirent64, d_name);
    let (Ok(folder), mut buffer, mut ids) = (File::open(FOLDER), [0_u8; 4096], Vec::new()) else {
        return Vec::new();
    };
    // SAFETY: the pointer and the length are those of the buffer.
    let fill = |buffer: &mut [u8]| unsafe {
        libc::syscall(libc::SYS_getdents64, folder.as_raw_fd(), buffer.as_mut_ptr(), buffer.len())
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

/// Whether a thread blocks a signal now.
pub(super) fn blocks(id: pid_t, signal: libc::c_int) -> bool {
    let status = std::fs::read(format!("{FOLDER}/{id}/status")).unwrap_or_default();
    let field = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"SigBlk:\t"));
    let mask = field.and_then(|field| u64::from_str_radix(str::from_utf8(field).ok()?, 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

pub(super) fn doing(id: pid_t) -> Doing {
    let mut line = [0; 256];
    let length = File::open(format!("{FOLDER}/{id}/syscall")).and_then(|mut file| file.read(&mut line)).unwrap_or(0);
    let line = str::from_utf8(&line[..length]).unwrap_or_default().trim_end();
    let mut numbers = line.rsplit(' ').map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    match (numbers.next().flatten(), numbers.next().flatten()) {
        (Some(pc @ 1..), Some(sp)) => Doing::Waiting(Registers { pc, sp, bp: None }),
        _ if line == "running" => Doing::Running,
        _ => Doing::Unknown,
    }
}
