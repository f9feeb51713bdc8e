//! What an MPI's launcher tells its ranks of their job, through the environment. Any thread may ask.

use std::ffi::OsString;
use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::os::KeepErrno;

/// A launcher passes on the variables of one that has started it, so the usual inner ones come first: an mpirun, then
/// Flux, which is often started by another, and last the batch system. `preload/imports.c` has the same list.
const RANK_VARIABLES: [&str; 10] = [
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "FLUX_TASK_RANK",
    "PALS_RANKID",
    "ALPS_APP_PE",
    "JSM_NAMESPACE_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "PMI_ID",
    "SLURM_PROCID",
];

/// Gives the value of a variable in the environment of some process.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

const OWN: Environment<'static> = &|name| std::env::var_os(name);

fn number_in(environment: Environment<'_>, name: &str) -> Option<u32> {
    environment(name)?.to_str()?.parse().ok()
}

/// The rank that an MPI's launcher has given to the process.
pub fn launched_rank() -> Option<u32> {
    rank_in(OWN)
}

/// The same for any process.
pub fn rank_in(environment: Environment<'_>) -> Option<u32> {
    let number = |name: &&str| number_in(environment, name);
    // MPICH's mpirun has no variable of its own for the rank, and shows by that for the rank on the host.
    let of_hydra = || environment("MPI_LOCALRANKID").and_then(|_| ["PMI_RANK", "PMI_ID"].iter().find_map(number));
    let (of_mpiruns, others) = RANK_VARIABLES.split_at(2);
    of_mpiruns.iter().find_map(number).or_else(of_hydra).or_else(|| others.iter().find_map(number))
}

/// Whether the process is the first rank on its host, or no rank at all. Under a launcher that does not number the
/// ranks of a host, only rank 0 is.
pub fn is_first_on_host() -> bool {
    rank_on_host().or_else(launched_rank).unwrap_or(0) == 0
}

/// The process's number among the ranks of its host, if the launcher tells it.
pub fn rank_on_host() -> Option<u32> {
    // An mpirun inside a job passes the batch system's variables on, so those come last.
    const VARIABLES: [&str; 8] = [
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "MV2_COMM_WORLD_LOCAL_RANK",
        "MPI_LOCALRANKID",
        "FLUX_TASK_LOCAL_ID",
        "PALS_LOCAL_RANKID",
        "PMI_LOCAL_RANK",
        "JSM_NAMESPACE_LOCAL_RANK",
        "SLURM_LOCALID",
    ];
    VARIABLES.iter().find_map(|name| number_in(OWN, name))
}

/// A hash that is the same on all ranks of a job, and another in the next job. Not every launcher gives one: Hydra,
/// which MPICH has, does not.
pub fn job_hash() -> Option<u64> {
    job_hash_in(OWN)
}

fn job_hash_in(environment: Environment<'_>) -> Option<u64> {
    const VARIABLES: [&str; 5] = ["PMIX_NAMESPACE", "SLURM_JOB_ID", "FLUX_JOB_ID", "PALS_APID", "MPIRUN_ID"];
    // Open MPI's mpirun starts the ranks of its own host outside any step of Slurm.
    let step = environment("SLURM_STEP_ID").filter(|_| environment("OMPI_COMM_WORLD_RANK").is_none());
    let values = VARIABLES.map(environment);
    let is_known = values.iter().any(Option::is_some);
    let hash = is_known.then(|| foldhash::quality::FixedState::default().hash_one((values, step)))?;
    // A job that is requeued keeps its id, and counts its steps from 0 again.
    let restarts = number_in(environment, "SLURM_RESTART_COUNT");
    Some(
        restarts
            .filter(|count: &u32| *count > 0)
            .map_or(hash, |count| foldhash::quality::FixedState::default().hash_one((hash, count))),
    )
}

static SERVER: AtomicI32 = AtomicI32::new(0);

/// MPICH closes its socket in `MPI_Finalize`.
#[used]
#[unsafe(link_section = ".init_array.00001")]
static AT_LOAD: extern "C" fn() = note_server;

extern "C" fn note_server() {
    // SAFETY: a value that is not null is a C string, and the call writes at most the size that it is given.
    unsafe {
        let number = libc::getenv(c"PMI_FD".as_ptr());
        if !number.is_null() {
            let (_errno, mut peer) = (KeepErrno::now(), libc::ucred { pid: 0, uid: 0, gid: 0 });
            let mut size = size_of_val(&peer) as libc::socklen_t;
            libc::getsockopt(
                libc::atoi(number),
                libc::SOL_SOCKET,
                libc::SO_PEERCRED,
                (&raw mut peer).cast(),
                &mut size,
            );
            SERVER.store(peer.pid, Ordering::Relaxed);
        }
    }
}

/// A hash that is the same on the job's ranks on this host. Under Hydra it goes by the process that serves them.
pub fn job_hash_on_host() -> Option<u64> {
    // Naming the constructor keeps the linker from dropping it from a static link.
    std::hint::black_box(&AT_LOAD);
    let (job, server) = (job_hash(), SERVER.load(Ordering::Relaxed));
    (job.is_some() || server > 0).then(|| foldhash::quality::FixedState::default().hash_one((job, server)))
}

/// Like [`job_hash`], but it also tells jobs of Hydra apart, by the address at which its proxies reach `mpirun`. Ask
/// early, since the proxy ends with the job.
pub fn launch_hash() -> Option<u64> {
    static HASH: OnceLock<Option<u64>> = OnceLock::new();
    *HASH.get_or_init(|| {
        let server = Some(SERVER.load(Ordering::Relaxed)).filter(|server| *server > 0);
        let command = server.and_then(|server| crate::descriptors::read(format!("/proc/{server}/cmdline")).ok());
        launch_hash_in(OWN, command.as_deref().and_then(hydra_address))
    })
}

/// If this is the command line of a proxy of Hydra: the address at which it reaches `mpirun`.
pub fn hydra_address(command: &[u8]) -> Option<&[u8]> {
    command.split(|&byte| byte == 0).skip_while(|word| word != b"--control-port").nth(1)
}

/// [`launch_hash`] for any process, with the [`hydra_address`] of its proxy.
pub fn launch_hash_in(environment: Environment<'_>, address: Option<&[u8]>) -> Option<u64> {
    let job = job_hash_in(environment);
    (job.is_some() || address.is_some()).then(|| foldhash::quality::FixedState::default().hash_one((job, address)))
}
