//! What an MPI's launcher tells its ranks of their job, through the environment. Any thread may ask.

use std::hash::BuildHasher;

/// A hash that is the same on all ranks of a job, and another in the next job. Not every launcher gives one: Hydra,
/// which MPICH has, does not.
pub fn job_hash() -> Option<u64> {
    const VARIABLES: [&str; 5] = ["PMIX_NAMESPACE", "SLURM_JOB_ID", "FLUX_JOB_ID", "PALS_APID", "MPIRUN_ID"];
    // Open MPI's mpirun starts the ranks of its own host outside any step of Slurm.
    let step = std::env::var_os("SLURM_STEP_ID").filter(|_| std::env::var_os("OMPI_COMM_WORLD_RANK").is_none());
    let values = VARIABLES.map(std::env::var_os);
    values.iter().any(Option::is_some).then(|| foldhash::quality::FixedState::default().hash_one((values, step)))
}
