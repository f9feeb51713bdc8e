//! What the kernel tells of the process's threads. Nothing here uses the C library's heap, which may be locked.
//!
//! The functions that open a file are only for the file thread, whose descriptors are not the program's.

use std::ffi::CStr;
use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use caliper_core::ProcStatus;
use libc::pid_t;

use super::ledger::{Reading, Switches};
use crate::code::unwind::{Registers, with_file_name};

pub(super) const FOLDER: &str = "/proc/self/task";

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

/// A system call in which a thread is blocked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SystemCall {
    pub number: libc::c_long,
    pub first_argument: u64,
}

pub(crate) enum Doing {
    /// It runs, or would if it had a CPU.
    Running,
    Waiting(Registers, SystemCall),
    Unknown,
}

/// Reads one of a thread's files, as far as there is room.
pub(super) fn read<'a>(id: pid_t, file: &str, room: &'a mut [u8]) -> &'a [u8] {
    let length = File::open(format!("{FOLDER}/{id}/{file}")).and_then(|mut file| file.read(room)).unwrap_or(0);
    &room[..length]
}

/// What a thread's file `status` says.
pub(super) struct Status {
    mask: u64,
    pub is_blocked: bool,
    /// Whether seccomp filters its system calls.
    pub is_filtered: bool,
    pub switches: Option<Switches>,
}

impl Status {
    /// Whether the thread blocks a signal.
    pub fn blocks(&self, signal: libc::c_int) -> bool {
        self.mask >> (signal - 1) & 1 == 1
    }
}

pub(super) fn status(id: pid_t) -> Option<Status> {
    let status = ProcStatus::new(std::fs::read(format!("{FOLDER}/{id}/status")).ok()?);
    let counts = status.first("voluntary_ctxt_switches").zip(status.first("nonvoluntary_ctxt_switches"));
    Some(Status {
        mask: status.words("SigBlk").find_map(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0),
        is_blocked: status.state()? != 'R',
        is_filtered: status.first("Seccomp").is_some_and(|mode: u32| mode != 0),
        switches: counts.map(|(voluntary, involuntary)| Switches { voluntary, involuntary }),
    })
}

/// The nanoseconds for which a thread has waited in a run queue, and its turns on a CPU. Zeros if the kernel does not count.
pub(super) fn run_queue(id: pid_t) -> [u64; 2] {
    let mut room = [0; 80];
    let mut numbers = str::from_utf8(read(id, "schedstat", &mut room)).unwrap_or_default().split_whitespace().skip(1);
    [(); 2].map(|()| numbers.next().and_then(|number| number.parse().ok()).unwrap_or(0))
}

/// Whether the calling thread blocks a signal.
pub(super) fn is_own_blocked(signal: libc::c_int) -> bool {
    let mut mask = 0_u64;
    // SAFETY: the set has the size that is given.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_BLOCK, 0_usize, &mut mask, size_of::<u64>()) };
    mask >> (signal - 1) & 1 == 1
}

/// Those of the calling thread. A signal handler may call it.
pub(super) fn own_switches() -> Switches {
    // SAFETY: all zeros is a valid usage, which can be written.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::syscall(libc::SYS_getrusage, libc::RUSAGE_THREAD, &mut usage);
        usage
    };
    Switches { voluntary: usage.ru_nvcsw as u64, involuntary: usage.ru_nivcsw as u64 }
}

/// The calling thread's counters, but for its yields. A signal handler may call it.
pub(super) fn own_reading() -> Reading {
    // Reading the CPU clock can end the thread's turn, so it comes first. The thread 0 is the caller.
    let (cpu_time, switches) = (cpu_time(0).unwrap_or(0), Some(own_switches()));
    Reading { time: caliper_core::clock::monotonic(), cpu_time, switches, ..Reading::default() }
}

pub(super) fn doing(id: pid_t) -> Doing {
    let is_code = |pc| with_file_name(pc, |_| ()).is_some() || caliper_core::os::is_readable(pc as usize & !7);
    parse_doing(read(id, "syscall", &mut [0; 256]), is_code)
}

/// What a thread's file `syscall` says.
pub(crate) fn parse_doing(line: &[u8], is_code: impl Fn(u64) -> bool) -> Doing {
    let line = str::from_utf8(line).unwrap_or_default().trim_end();
    let hexadecimal = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let (mut words, mut numbers) = (line.split(' '), line.rsplit(' ').map(hexadecimal));
    let number = words.next().and_then(|word| word.parse().ok()).unwrap_or(libc::c_long::MAX);
    let call = SystemCall { number, first_argument: words.next().and_then(hexadecimal).unwrap_or(0) };
    match (numbers.next().flatten(), numbers.next().flatten()) {
        // Under an emulator they are its own registers, and the address is in no memory of the program's.
        (Some(pc @ 1..), Some(sp)) if is_code(pc) => Doing::Waiting(Registers { pc, sp, fp: None, lr: None }, call),
        _ if line == "running" => Doing::Running,
        _ => Doing::Unknown,
    }
}
