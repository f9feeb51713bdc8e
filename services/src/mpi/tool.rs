//! MPI for a tool that links none, and starts it itself.

use caliper_query::Position;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::link::{Link, Pause};
use super::shim::Shim;

/// The ranks that a launcher has started. The main thread uses them, and MPI is finalized when they are dropped.
pub struct Ranks {
    shim: &'static Shim,
    link: Option<Link>,
}

impl Ranks {
    /// `None` if no launcher has started the process.
    pub fn join() -> Result<Option<Ranks>, String> {
        if caliper_core::process::launched_rank().is_none() {
            return Ok(None);
        }
        let launchers =
            [("OMPI_COMM_WORLD_RANK", true, "Open MPI"), ("MPI_LOCALRANKID", false, "one of MPICH's family")];
        let known = launchers.into_iter().find(|(variable, ..)| std::env::var_os(variable).is_some());
        let load = |is_open: Option<bool>| {
            let fits = |names: &[String]| {
                is_open.is_none_or(|is_open| is_open == names.iter().any(|name| name == "ompi_mpi_comm_world"))
            };
            Shim::load(known.map_or("unknown", |known| known.2), libc::RTLD_GLOBAL, fits)
        };
        let shim = match known {
            Some((_, is_open, _)) => load(Some(is_open))?,
            // `srun` starts any MPI. Open MPI mostly speaks only PMIx, and MPICH's family only PMI.
            None => load(Some(std::env::var_os("PMIX_RANK").is_some())).or_else(|_| load(None))?,
        };
        let shim = &*Box::leak(Box::new(shim));
        // SAFETY: nothing else in the process has MPI.
        let group = (unsafe { (shim.call.init)() } != 0)
            .then(|| shim.group(shim.facts.world))
            .flatten()
            .ok_or("MPI does not start")?;
        let link = Link::new(shim, shim.facts.world, group.into()).ok_or("MPI makes no communicator")?;
        Ok(Some(Ranks { shim, link: Some(link) }))
    }

    /// The process's place among them.
    pub fn position(&self) -> Position {
        self.link.as_ref().map_or(Position { rank: 0, size: 1 }, |link| link.position)
    }

    /// Sends a message, and waits until it has left.
    pub fn send(&mut self, rank: u32, message: &impl Serialize) {
        let (Some(link), mut pause) = (&mut self.link, Pause::default()) else { return };
        link.post(rank, message);
        while !link.has_sent_all() {
            pause.wait();
        }
    }

    /// Waits for a rank's next message. It is `None` if it has another type.
    pub fn receive<T: DeserializeOwned>(&self, rank: u32) -> Option<T> {
        let (link, mut pause) = (self.link.as_ref()?, Pause::default());
        loop {
            match link.poll(Some(rank)) {
                Some((_, message)) => return message,
                None => pause.wait(),
            }
        }
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        // A panic must end the job, and not wait for the others.
        if let Some(link) = self.link.take().filter(|_| !std::thread::panicking()) {
            link.close();
            // SAFETY: this thread has started MPI.
            unsafe { (self.shim.call.finalize)() };
        }
    }
}
