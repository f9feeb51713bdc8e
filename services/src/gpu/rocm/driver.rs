//! Guards against the SDK's first look at the machine.
//!
//! It throws a C++ exception or aborts where a file that it expects is missing or unreadable, as on a login node or in a
//! container. So where the files are not as expected, a child process makes the call first.

use std::ffi::c_int;
use std::path::Path;
use std::time::{Duration, Instant};

use caliper_core::descriptors::privately;
use caliper_core::os::{self, HeldSignals};

/// Where the amdgpu driver describes the CPUs and GPUs.
pub(super) const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology/nodes";
/// The milliseconds that each child gets.
const PATIENCE: [u64; 8] = [200, 200, 200, 400, 400, 800, 2000, 6000];

/// Whether the driver shows a GPU, and all that the SDK reads of each node is there.
pub(super) fn is_whole(topology: &Path) -> bool {
    privately(|| {
        let nodes = (0..).map(|number| topology.join(number.to_string())).take_while(|node| node.exists());
        let mut has_gpu = false;
        // A job's cgroup hides the properties of other jobs' GPUs, and the SDK passes over those nodes.
        for (properties, node) in nodes.filter_map(|node| Some((read(&node)?, node))) {
            let number = |name: &str| {
                let value = properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
                value.and_then(|value| value.trim().parse::<u32>().ok()).unwrap_or(0)
            };
            let has_parts = ["mem_banks", "caches", "io_links"].into_iter().all(|parts| {
                (0..number(&format!("{parts}_count"))).all(|part| read(&node.join(format!("{parts}/{part}"))).is_some())
            });
            let is_gpu = number("cpu_cores_count") == 0 && number("simd_count") > 0;
            if !has_parts || is_gpu && number("simd_per_cu") == 0 {
                return false;
            }
            has_gpu |= is_gpu;
        }
        has_gpu
    })
}

fn read(folder: &Path) -> Option<String> {
    std::fs::read_to_string(folder.join("properties")).ok()
}

/// What a call returns in a child process, or nothing if it does not return. Its messages are discarded.
pub(super) fn try_in_child(call: impl Fn() -> bool) -> Option<bool> {
    // The child lacks the other threads, so it waits for ever for a lock that one of them held. The next may be luckier.
    let status = PATIENCE.into_iter().find_map(|patience| run_child(&call, Duration::from_millis(patience)))?;
    libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status) == 0)
}

/// The child's status, if it has ended in time.
fn run_child(call: &impl Fn() -> bool, patience: Duration) -> Option<c_int> {
    // Unlike `fork`, this runs no handler of the program's, and neither SIGCHLD nor `wait` tells the program of the child.
    // Emulators have only children with that signal.
    // SAFETY: the child has its own memory, and ends without returning.
    let start =
        |signal: c_int| unsafe { libc::syscall(libc::SYS_clone, signal as usize, 0_usize, 0_usize, 0_usize, 0_usize) };
    // A signal to the whole job must not run the program's handlers in the child too.
    let signals = HeldSignals::all();
    let child = [0, libc::SIGCHLD].into_iter().map(start).find(|child| *child >= 0)? as libc::pid_t;
    if child == 0 {
        run_as_child(call);
    }
    drop(signals);
    let (deadline, mut status, mut is_late) = (Instant::now() + patience, 0, false);
    // SAFETY: the status can be written, and the child is ours until it has been waited for.
    unsafe {
        loop {
            match libc::waitpid(child, &mut status, libc::__WALL | libc::WNOHANG) {
                0 if Instant::now() > deadline => is_late |= libc::kill(child, libc::SIGKILL) == 0,
                0 => {}
                ended => return (ended == child && (!is_late || libc::WIFEXITED(status))).then_some(status),
            }
            os::sleep(Duration::from_micros(200));
        }
    }
}

fn run_as_child(call: impl FnOnce() -> bool) -> ! {
    /// It keeps an `exit` from running the program's handlers and from writing its buffers a second time.
    extern "C" fn abort() {
        std::process::abort()
    }
    // SAFETY: all of it concerns this process alone.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0_usize);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize);
        libc::close(libc::STDOUT_FILENO);
        libc::close(libc::STDERR_FILENO);
        // `abort` lets this one through.
        libc::signal(libc::SIGABRT, libc::SIG_DFL);
        libc::atexit(abort);
        // An exception that reaches this frame aborts, but does not run the program's handler of `std::terminate`.
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call));
        libc::_exit(c_int::from(!outcome.unwrap_or_else(|_| libc::abort())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topology_is_whole_with_a_gpu_and_all_its_parts() {
        let folder = tempfile::tempdir().unwrap();
        let write = |place: &str, text: &str| {
            std::fs::create_dir_all(folder.path().join(place)).unwrap();
            std::fs::write(folder.path().join(place).join("properties"), text).unwrap();
            is_whole(folder.path())
        };
        assert!(!is_whole(&folder.path().join("missing")));
        assert!(!write("0", "cpu_cores_count 8\nsimd_count 0\n"));
        std::fs::create_dir(folder.path().join("1")).unwrap();
        assert!(!write("2", "cpu_cores_count 0\nsimd_count 440\nsimd_per_cu 4\nio_links_count 1\n"));
        assert!(write("2/io_links/0", "type 2\n"));
        assert!(!write("3", "cpu_cores_count 0\nsimd_count 440\nsimd_per_cu 0\n"));
    }
}
