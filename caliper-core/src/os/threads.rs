//! The library's own threads, the futexes that they sleep on, and what the kernel tells of any thread.

use std::ffi::CStr;
use std::io;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering};
use std::time::Duration;

use rustix::process::Pid;

use super::held::{OF_LIBC, change_mask};
use super::words::with_words;

/// A thread of the library. It takes no signal of the program's, not even a fault that `kill` sends.
#[derive(Debug)]
pub struct OwnThread(libc::pthread_t);

/// What such a thread is called, and what it does.
#[derive(Debug)]
pub struct ThreadRole {
    /// At most 15 bytes.
    pub name: &'static CStr,
    /// The thread ends when this returns.
    pub run: fn(),
}

impl OwnThread {
    /// Starts one.
    pub fn spawn(role: &'static ThreadRole) -> io::Result<OwnThread> {
        extern "C" fn run(role: *mut libc::c_void) -> *mut libc::c_void {
            // SAFETY: it is the role that was given, whose name is a C string.
            let role = unsafe {
                let role = &*role.cast::<ThreadRole>();
                libc::prctl(libc::PR_SET_NAME, role.name.as_ptr(), 0_usize, 0_usize, 0_usize);
                role
            };
            with_words(|words| (words.holds_signals.set(true), words.own_stack.set(usize::MAX)));
            (role.run)();
            std::ptr::null_mut()
        }
        SECURE_BITS.store(secure_bits(), Ordering::SeqCst);
        // The thread inherits the mask.
        let (mask, mut thread) = (change_mask(libc::SIG_BLOCK, !OF_LIBC), 0);
        // SAFETY: the attributes are initialised before they are used, and the function is never unloaded.
        let error = unsafe {
            let (mut attributes, mut usual) = (std::mem::zeroed(), 0);
            libc::pthread_attr_init(&mut attributes);
            // The program's default may be small, but has room for its thread-local variables.
            libc::pthread_attr_getstacksize(&attributes, &mut usual);
            libc::pthread_attr_setstacksize(&mut attributes, usual + super::stack::SIZE);
            let error = libc::pthread_create(&mut thread, &attributes, run, std::ptr::from_ref(role).cast_mut().cast());
            libc::pthread_attr_destroy(&mut attributes);
            error
        };
        change_mask(libc::SIG_SETMASK, mask & !OF_LIBC);
        if error == 0 { Ok(OwnThread(thread)) } else { Err(io::Error::from_raw_os_error(error)) }
    }

    /// Its `pthread_t`.
    pub fn identity(&self) -> usize {
        self.0 as usize
    }

    /// Waits until it has ended, and the kernel no longer counts the thread with this `id` as one of the process.
    pub fn join(self, id: impl FnOnce() -> libc::pid_t) {
        // SAFETY: the thread is joined once, and the signal 0 is never sent.
        unsafe {
            libc::pthread_join(self.0, std::ptr::null_mut());
            let id = id();
            // A debugger keeps the thread for as long as it likes.
            for _ in (0..10_000).take_while(|_| libc::syscall(libc::SYS_tgkill, std::process::id(), id, 0) == 0) {
                std::thread::sleep(Duration::from_micros(20));
            }
        }
    }
}

/// Those that our threads have inherited, such as `PR_SET_KEEPCAPS`. No thread can ask for another's.
static SECURE_BITS: AtomicI32 = AtomicI32::new(0);

fn secure_bits() -> libc::c_int {
    // SAFETY: the call only asks.
    unsafe { libc::prctl(libc::PR_GET_SECUREBITS, 0_usize, 0_usize, 0_usize, 0_usize) }
}

/// Whether `setuid` and its relatives would do the same on these threads of ours as on the calling one.
pub fn own_threads_have_callers_rights(threads: [libc::pid_t; 2]) -> bool {
    let (_errno, capabilities) = (super::KeepErrno::now(), |id| rustix::thread::capabilities(Pid::from_raw(id)));
    secure_bits() == SECURE_BITS.load(Ordering::SeqCst)
        && threads.into_iter().all(|id| capabilities(id) == capabilities(0))
}

/// Registers handlers for `fork`. Those of `pthread_atfork` go with the library's destructors, before the last flush.
pub fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    unsafe extern "C" {
        fn __register_atfork(
            before: extern "C" fn(),
            in_parent: extern "C" fn(),
            in_child: extern "C" fn(),
            library: *const (),
        ) -> libc::c_int;
    }
    // SAFETY: the library is never unloaded.
    unsafe { __register_atfork(before, in_parent, in_child, std::ptr::null()) };
}

/// Sleeps while a word has this value, for at most so long. It may return early.
pub fn futex_wait(word: &AtomicU32, value: u32, time: Duration) {
    let time = libc::timespec { tv_sec: time.as_secs().min(1 << 24) as _, tv_nsec: time.subsec_nanos().into() };
    // SAFETY: the word and the time are initialised.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, value, &time) };
}

/// Wakes all that sleep on a word.
pub fn futex_wake(word: &AtomicU32) {
    // SAFETY: the kernel only uses the address.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, i32::MAX) };
}

/// The CPU time of a thread of the process, unless it has ended.
pub fn cpu_time_of(thread: libc::pid_t) -> Option<Duration> {
    /// As `pthread_getcpuclockid` makes it.
    const OF_THREAD_AND_EXACT: libc::clockid_t = 6;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the time can be written. libfaketime would take this clock for the time of day, and shift it.
    (unsafe { libc::syscall(libc::SYS_clock_gettime, !thread << 3 | OF_THREAD_AND_EXACT, &raw mut time) } == 0)
        .then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}
