//! Guards against the SDK's first look at the machine.
//!
//! It throws a C++ exception or aborts where a file that it expects is missing or unreadable, as on a login node or in a
//! container. So where the files are not as expected, a child process makes the call first.

use std::ffi::c_int;
use std::path::Path;
use std::time::{Duration, Instant};

use caliper_core::descriptors::privately;
use caliper_core::os;

/// Where the amdgpu driver describes the CPUs and GPUs.
pub(super) const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology/nodes";
/// The child lacks the other threads, so it waits for ever for a lock that one of them held.
const PATIENCE: Duration = Duration::from_secs(10);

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
pub(super) fn try_in_child(call: impl FnOnce() -> bool) -> Option<bool> {
    // Unlike `fork`, this runs no handler of the program's, and neither SIGCHLD nor `wait` tells the program of the child.
    // Emulators have only children with that signal.
    // SAFETY: the child has its own memory, and ends without returning.
    let start =
        |signal: c_int| unsafe { libc::syscall(libc::SYS_clone, signal as usize, 0_usize, 0_usize, 0_usize, 0_usize) };
    let child = [0, libc::SIGCHLD].into_iter().map(start).find(|child| *child >= 0)? as libc::pid_t;
    if child == 0 {
        run_as_child(call);
    }
    let (deadline, mut status) = (Instant::now() + PATIENCE, 0);
    // SAFETY: the status can be written, and the child is ours until it has been waited for.
    unsafe {
        loop {
            match libc::waitpid(child, &mut status, libc::__WALL | libc::WNOHANG) {
                0 if Instant::now() > deadline => _ = libc::kill(child, libc::SIGKILL),
                0 => {}
                ended => return (ended == child && libc::WIFEXITED(status)).then(|| libc::WEXITSTATUS(status) == 0),
            }
            os::sleep(Duration::from_micros(200));
        }
    }
}

fn run_as_child(call: impl FnOnce() -> bool) -> ! {
    // SAFETY: all of it concerns this process alone.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0_usize);
        libc::close(libc::STDOUT_FILENO);
        libc::close(libc::STDERR_FILENO);
        for signal in [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::signal(signal, libc::SIG_DFL);
        }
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
