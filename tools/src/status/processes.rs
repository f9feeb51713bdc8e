//! Which processes of this host are looked at, and which rank of which job each is.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use caliper_core::{ProcStatus, launch};
use caliper_services::status::{Library, Process};
use libc::pid_t;

use super::Findings;

/// The environment that a process has started with.
pub(super) struct Environment(Vec<u8>);

impl Environment {
    pub fn of(thread: pid_t) -> Environment {
        Environment(fs::read(format!("/proc/{thread}/environ")).unwrap_or_default())
    }

    pub fn get(&self, name: &str) -> Option<OsString> {
        let value =
            self.0.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        value.map(|value| OsStr::from_bytes(value).to_owned())
    }
}

fn status_number(pid: pid_t, name: &str) -> Option<u32> {
    ProcStatus::of(pid)?.first(name)
}

/// The parent of each process that can be seen.
pub(super) struct Tree(BTreeMap<pid_t, pid_t>);

impl Tree {
    pub fn now() -> io::Result<Tree> {
        let pids = fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        Ok(Tree(pids.filter_map(|pid| Some((pid, status_number(pid, "PPid")? as pid_t))).collect()))
    }

    /// The parent first. Ids are used again, so the list may have a circle.
    pub fn ancestors(&self, pid: pid_t) -> impl Iterator<Item = pid_t> {
        std::iter::successors(self.0.get(&pid).copied(), |parent| self.0.get(parent).copied()).take(self.0.len())
    }

    /// What tells the launch that a rank is of from others.
    pub fn job(&self, pid: pid_t, environment: &Environment) -> Option<String> {
        let commands =
            Vec::from_iter(self.ancestors(pid).filter_map(|pid| fs::read(format!("/proc/{pid}/cmdline")).ok()));
        let is_of_hydra = environment.get("MPI_LOCALRANKID").is_some();
        let address = commands.iter().find_map(|command| launch::hydra_address(command)).filter(|_| is_of_hydra);
        launch::launch_hash_in(&|name| environment.get(name), address).map(|hash| format!("{hash:016x}"))
    }
}

pub(super) enum Choice {
    /// With their descendants.
    Named(Vec<pid_t>),
    OfUser,
    /// Those of the Slurm job that the tool is a step of.
    OfJob,
}

/// Why the system does not let the caller look, and what to do.
fn refusal(pid: pid_t) -> String {
    let (own, owner) = (rustix::process::geteuid().as_raw(), status_number(pid, "Uid"));
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let is_dumpable = fs::metadata(format!("/proc/{pid}/environ")).is_ok_and(|file| Some(file.uid()) == owner);
    match scope.trim() {
        _ if own != 0 && owner != Some(own) => "it is another user's. Run cali-status as that user, or as root".to_owned(),
        _ if !is_dumpable => "it has changed its rights, or forbids debugging. Run cali-status as root".to_owned(),
        "3" => "kernel.yama.ptrace_scope is 3, which forbids all debugging. The option hang_after needs no such right".to_owned(),
        scope @ ("1" | "2") if own != 0 => format!(
            "kernel.yama.ptrace_scope is {scope}. Run cali-status as root, or have root run: sysctl kernel.yama.ptrace_scope=0"
        ),
        _ => "a security policy forbids process_vm_readv. In a container, add the capability SYS_PTRACE. The option hang_after needs no such right".to_owned(),
    }
}

/// `process 7` or `processes 7, 9 and 12 more`.
pub(super) fn listed(pids: &[pid_t]) -> String {
    const MOST: usize = 4;
    let rest = if pids.len() > MOST { format!(" and {} more", pids.len() - MOST) } else { String::new() };
    let first = Vec::from_iter(pids.iter().take(MOST).map(pid_t::to_string)).join(", ");
    format!("process{} {first}{rest}", if pids.len() > 1 { "es" } else { "" })
}

impl Choice {
    pub fn new(pids: Vec<pid_t>, is_step_of_job: bool) -> Choice {
        match pids[..] {
            _ if is_step_of_job => Choice::OfJob,
            [] => Choice::OfUser,
            _ => Choice::Named(pids),
        }
    }

    fn candidates(&self, tree: &Tree, found: &mut Findings) -> Vec<pid_t> {
        let all = tree.0.keys().copied().filter(|&pid| pid != std::process::id() as pid_t);
        match self {
            Choice::Named(pids) => {
                // ps and top also show the ids of threads.
                let leaders = pids.iter().filter_map(|&pid| {
                    let leader = status_number(pid, "Tgid").map(|leader| leader as pid_t);
                    found.failures.extend(leader.is_none().then(|| format!("there is no process {pid} on this host")));
                    leader
                });
                let leaders = BTreeSet::from_iter(leaders);
                all.filter(|&pid| leaders.contains(&pid) || tree.ancestors(pid).any(|above| leaders.contains(&above)))
                    .collect()
            }
            Choice::OfUser => {
                all.filter(|&pid| status_number(pid, "Uid") == Some(rustix::process::getuid().as_raw())).collect()
            }
            Choice::OfJob => {
                // Slurm's nodes may be namespaces of one machine. A process is on that of the daemon which has started it.
                let is_daemon =
                    |pid: &pid_t| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"slurmstepd\n");
                let node = |pid| fs::read_link(format!("/proc/{}/ns/uts", tree.ancestors(pid).find(is_daemon)?)).ok();
                let (job, here) = (std::env::var_os("SLURM_JOB_ID"), node(std::process::id() as pid_t));
                let of_job = all.filter(|&pid| job.is_some() && Environment::of(pid).get("SLURM_JOB_ID") == job);
                of_job.filter(|&pid| node(pid).is_none_or(|node| Some(node) == here)).collect()
            }
        }
    }

    /// Those that have the library, or with `all` any. What is in the way is added to `found`.
    pub fn open(&self, tree: &Tree, all: bool, found: &mut Findings) -> Vec<Process> {
        let (mut processes, mut obstacles) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for pid in self.candidates(tree, found) {
            let is_named = matches!(self, Choice::Named(pids) if pids.contains(&pid));
            let obstacle = match Process::open(pid) {
                Ok(process) if process.library == Library::Absent && (!all || process.is_of_kernel()) => continue,
                Ok(process) => {
                    let library = process.library;
                    processes.push(process);
                    match library {
                        Library::Earlier => "the regions, because its libcaliper is LLNL's or an earlier release. Start it with the library of this release",
                        Library::Later => "the regions, because its libcaliper is a later release. Use the cali-status that came with that",
                        _ => continue,
                    }
                    .to_owned()
                }
                Err(error) if error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH) => {
                    continue;
                }
                Err(_) if !is_named && !Process::seems_to_have_library(pid) => continue,
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    format!("the memory, because {}", refusal(pid))
                }
                Err(error) => format!("the memory: {error}"),
            };
            obstacles.entry(obstacle).or_default().push(pid);
        }
        found
            .failures
            .extend(obstacles.iter().map(|(obstacle, pids)| format!("{}: cannot read {obstacle}", listed(pids))));
        processes
    }

    /// What to say if there is none.
    pub fn absence(&self) -> Option<String> {
        let remedy = "Start a program with cali-run, or use --all for the stacks alone";
        match self {
            Choice::Named(pids) => {
                Some(format!("neither {} nor any descendant has the Caliper library. {remedy}", listed(pids)))
            }
            Choice::OfUser => Some(format!("none of your processes on this host has the Caliper library. {remedy}")),
            Choice::OfJob => None,
        }
    }
}
