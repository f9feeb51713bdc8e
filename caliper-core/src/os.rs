//! System calls that keep the program from noticing the library. Any thread may call these, and so may a signal handler.

use std::io;
use std::mem::MaybeUninit;
use std::sync::OnceLock;

/// Puts `errno` back when it is dropped.
#[derive(Debug)]
pub struct KeepErrno(*mut libc::c_int, libc::c_int);

impl KeepErrno {
    /// Notes the present value.
    #[inline]
    pub fn now() -> Self {
        // SAFETY: the pointer is to the calling thread's errno.
        unsafe {
            let place = libc::__errno_location();
            KeepErrno(place, *place)
        }
    }
}

impl Drop for KeepErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the pointer is to the calling thread's errno.
        unsafe { *self.0 = self.1 };
    }
}

unsafe extern "C" {
    fn pthread_setcancelstate(state: libc::c_int, old: *mut libc::c_int) -> libc::c_int;
}

/// Puts off `pthread_cancel` until it is dropped. A thread that was cancelled inside the library would abort the program.
#[derive(Debug)]
pub struct NoCancellation(libc::c_int);

impl NoCancellation {
    /// Starts putting it off.
    pub fn now() -> Self {
        const DISABLED: libc::c_int = 1;
        let mut before = 0;
        // SAFETY: `before` can be written.
        unsafe { pthread_setcancelstate(DISABLED, &mut before) };
        NoCancellation(before)
    }
}

impl Drop for NoCancellation {
    fn drop(&mut self) {
        // SAFETY: the old state can be written.
        unsafe { pthread_setcancelstate(self.0, &mut self.0) };
    }
}

/// Sleeps, and cannot be cancelled meanwhile.
pub fn sleep(time: std::time::Duration) {
    let _cancellation = NoCancellation::now();
    std::thread::sleep(time);
}

fn signal_set(start: unsafe extern "C" fn(*mut libc::sigset_t) -> libc::c_int) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: all zeros is a valid set, and `start` only writes to it.
    unsafe {
        start(set.as_mut_ptr());
        set.assume_init()
    }
}

/// A number that no other live thread has.
pub fn thread_identity() -> usize {
    // SAFETY: the call cannot fail.
    unsafe { libc::pthread_self() as usize }
}

/// The kernel's number for the first thread of the process.
pub fn main_thread_id() -> libc::pid_t {
    std::process::id() as libc::pid_t
}

/// The kernel's number for the calling thread.
pub fn thread_id() -> libc::pid_t {
    // SAFETY: the call cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}

/// The bytes of a page of memory.
pub fn page_size() -> u64 {
    // SAFETY: the call cannot fail.
    unsafe { libc::getauxval(libc::AT_PAGESZ) }
}

/// The type of `sigaction`.
pub type Sigaction = unsafe extern "C" fn(libc::c_int, *const libc::sigaction, *mut libc::sigaction) -> libc::c_int;

static SIGACTION: OnceLock<Sigaction> = OnceLock::new();

/// Names the C library's `sigaction`, where the name leads to a wrapper that hides our handlers.
pub fn use_sigaction(function: Sigaction) {
    SIGACTION.get_or_init(|| function);
}

/// The `sigaction` that hides nothing.
pub fn sigaction() -> Sigaction {
    SIGACTION.get().copied().unwrap_or(libc::sigaction)
}

/// What a signal does now.
pub fn signal_action(signal: libc::c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid action, and the call only writes to it.
    unsafe {
        let mut action = std::mem::zeroed();
        sigaction()(signal, std::ptr::null(), &mut action);
        action
    }
}

/// Calls the handler of an action, if it has one, as its flags say.
///
/// # Safety
/// The action came from [`signal_action`], and the arguments are those of a handler.
pub unsafe fn call_handler(
    action: &libc::sigaction,
    signal: libc::c_int,
    details: *mut libc::siginfo_t,
    context: *mut libc::c_void,
) {
    type WithDetails = extern "C" fn(libc::c_int, *mut libc::siginfo_t, *mut libc::c_void);
    // SAFETY: as for the caller.
    unsafe {
        match action.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {}
            handler if action.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, WithDetails>(handler)(signal, details, context)
            }
            handler => std::mem::transmute::<usize, extern "C" fn(libc::c_int)>(handler)(signal),
        }
    }
}

/// Whether a signal waits to be delivered to the calling thread.
pub fn is_pending(signal: libc::c_int) -> bool {
    // SAFETY: the set is initialised.
    unsafe { libc::sigismember(&signal_set(libc::sigpending), signal) == 1 }
}

/// Holds signals and cancellation back from the calling thread until it is dropped.
pub struct HeldSignals {
    before: libc::sigset_t,
    /// Signals to discard, because only our own writes can have raised them.
    swallowed: [Option<libc::c_int>; 2],
    _cancellation: NoCancellation,
}

impl HeldSignals {
    fn block(set: &libc::sigset_t, swallowed: [Option<libc::c_int>; 2]) -> Self {
        let mut before = signal_set(libc::sigemptyset);
        // SAFETY: both sets are initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, set, &mut before) };
        HeldSignals { before, swallowed, _cancellation: NoCancellation::now() }
    }

    fn raised_by_writes() -> [Option<libc::c_int>; 2] {
        [libc::SIGPIPE, libc::SIGXFSZ].map(|signal| (!is_pending(signal)).then_some(signal))
    }

    /// For a short step that a handler must not interrupt, because it might call `exit` and find the step half done.
    /// Faults are let through: the kernel kills a thread that blocks its own.
    pub fn all() -> Self {
        let mut set = signal_set(libc::sigfillset);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            // SAFETY: the set is initialised.
            unsafe { libc::sigdelset(&mut set, fault) };
        }
        Self::block(&set, [None; 2])
    }

    /// For writing: a closed pipe or a limit on file size gives an error, and does not kill the program.
    pub fn for_writing() -> Self {
        let mut set = signal_set(libc::sigemptyset);
        // SAFETY: the set is initialised.
        unsafe {
            libc::sigaddset(&mut set, libc::SIGPIPE);
            libc::sigaddset(&mut set, libc::SIGXFSZ);
        }
        Self::block(&set, Self::raised_by_writes())
    }
}

impl Drop for HeldSignals {
    fn drop(&mut self) {
        for signal in self.swallowed.into_iter().flatten().filter(|&signal| is_pending(signal)) {
            let mut set = signal_set(libc::sigemptyset);
            // SAFETY: the set and the time are initialised, and the signal's details are not asked for.
            unsafe {
                libc::sigaddset(&mut set, signal);
                libc::sigtimedwait(&set, std::ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
            }
        }
        // SAFETY: `before` is the mask that the thread had.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, std::ptr::null_mut()) };
    }
}

/// Standard output or standard error, without the locks of `std` or of C's stdio, which a dying thread may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum StandardStream {
    Output = 1,
    Error = 2,
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn ftrylockfile(stream: *mut libc::FILE) -> libc::c_int;
    fn funlockfile(stream: *mut libc::FILE);
}

/// Writes what the program has printed with stdio, so that it comes before what follows. Not for signal handlers.
pub fn flush_stdio() {
    // SAFETY: `stdout` is C's own stream, which is flushed only while this thread has its lock.
    unsafe {
        if ftrylockfile(stdout) == 0 {
            libc::fflush(stdout);
            funlockfile(stdout);
        }
    }
}

impl io::Write for StandardStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            // SAFETY: the pointer and the length are those of `bytes`.
            let written = unsafe { libc::write(*self as libc::c_int, bytes.as_ptr().cast(), bytes.len()) };
            match usize::try_from(written).map_err(|_| io::Error::last_os_error()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let mut ready = libc::pollfd { fd: *self as libc::c_int, events: libc::POLLOUT, revents: 0 };
                    // SAFETY: the array has one element.
                    unsafe { libc::poll(&mut ready, 1, -1) };
                }
                result => return result,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn membarrier(command: libc::c_int) -> libc::c_long {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

/// Whether [`fence_all_threads`] works here.
pub fn can_fence_all_threads() -> bool {
    let commands = membarrier(libc::MEMBARRIER_CMD_QUERY);
    commands > 0 && commands & libc::c_long::from(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0
}

/// Makes every thread of the process pass a full memory fence.
pub fn fence_all_threads() {
    let fence = || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0;
    // Registering takes milliseconds once there are threads, so it waits until it is needed.
    let is_fenced = fence() || membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 && fence();
    if !is_fenced {
        // The program has since forbidden the call. Stores do not stay in a core's buffer for this long.
        sleep(std::time::Duration::from_millis(10));
    }
}

/// Whether the calling thread is in a signal handler that has a stack of its own.
#[cold]
pub fn is_on_signal_stack() -> bool {
    let mut stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the description can be written.
    unsafe { libc::sigaltstack(std::ptr::null(), &mut stack) == 0 && stack.ss_flags & libc::SS_ONSTACK != 0 }
}
