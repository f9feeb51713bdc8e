//! How the ranks' shares of a report are merged, once the ranks have a communicator.
//!
//! A *job* is one flush of one report, with the same name on all ranks. A rank that joins a job tells its neighbours in
//! the tree, merges its children's data into its own share, and passes that up. The root writes, and word of that goes
//! down. No step waits, so a rank can go back to the program and take the rest at a later flush. Only a thread that may
//! call MPI takes a step.

use std::collections::BTreeMap;

use caliper_core::{Runtime, warn};
use serde::{Deserialize, Serialize};

use super::link::{Link, Pause};
use crate::report::across::{self, JobName, Share};
use crate::report::gathering::Gathering;

#[derive(Serialize, Deserialize)]
enum Note {
    /// With the report's plan, so that a rank which lacks the report can still merge for others, and the number of the
    /// latest earlier flush that has cleared any rank's buffers.
    Joined(String, u64),
    /// With what a [`Gathering`] has exported as its payload.
    Data,
    Done {
        is_written: bool,
    },
}

#[derive(Default)]
struct Job {
    plan: String,
    cleared: u64,
    share: Option<Share>,
    /// From when this rank joins until it has passed that on. A leaf of the tree that has a share needs none.
    gathering: Option<Gathering>,
    has_joined: bool,
    has_told: bool,
    /// What children have sent, until it is their turn.
    arrived: BTreeMap<u32, Vec<u8>>,
    merged: usize,
    is_written: Option<bool>,
}

/// The jobs of some ranks.
pub(super) struct Meeting {
    pub link: Link,
    jobs: BTreeMap<JobName, Job>,
}

impl Job {
    fn join(&mut self, share: Option<Share>) {
        share
            .iter()
            .for_each(|share| (self.plan, self.cleared) = (share.plan().to_owned(), self.cleared.max(share.cleared)));
        (self.share, self.has_joined) = (share, true);
    }

    /// Takes the steps that can be taken, and returns whether it is over.
    fn advance(&mut self, name: JobName, link: &mut Link, runtime: &'static Runtime) -> bool {
        let position = link.position;
        if !std::mem::replace(&mut self.has_told, true) {
            let note = (name, Note::Joined(self.plan.clone(), self.cleared));
            position.children().chain(position.parent()).for_each(|rank| link.post(rank, &note));
            self.gathering = match &self.share {
                Some(_) if position.is_leaf() => None,
                Some(share) => share.gathering(),
                None => Gathering::for_plan(&self.plan).ok(),
            };
        }
        while let Some(data) = position.children().nth(self.merged).and_then(|child| self.arrived.remove(&child)) {
            self.gathering =
                self.gathering.take().and_then(|mut gathering| gathering.import(data).ok().map(|()| gathering));
            self.merged += 1;
        }
        if self.merged == position.children().count() {
            self.merged += 1;
            match (position.parent(), self.gathering.take()) {
                // No data at all fails the parent's import in turn.
                (Some(parent), all) => {
                    let data = all
                        .map(Gathering::export)
                        .or_else(|| self.share.as_ref().filter(|_| position.is_leaf())?.export());
                    link.post_with(parent, &(name, Note::Data), data.unwrap_or_default())
                }
                (None, all) => {
                    self.is_written =
                        Some(self.share.as_ref().zip(all).is_some_and(|(share, all)| share.publish(all, runtime)))
                }
            }
        }
        let Some(is_written) = self.is_written else { return false };
        position.children().for_each(|child| link.post(child, &(name, Note::Done { is_written })));
        if let Some(share) = self.share.take() {
            share.conclude(is_written, runtime);
        }
        true
    }
}

impl Meeting {
    pub fn new(link: Link) -> Meeting {
        Meeting { link, jobs: BTreeMap::new() }
    }

    pub fn join(&mut self, shares: impl IntoIterator<Item = Share>) {
        shares.into_iter().for_each(|share| self.jobs.entry(share.name).or_default().join(Some(share)));
    }

    /// Returns whether all that this rank has joined is over.
    pub fn advance(&mut self, runtime: &'static Runtime, pause: &mut Pause) -> bool {
        while let Some((rank, message)) = self.link.poll_with(None) {
            *pause = Pause::default();
            match message.map(|((name, note), data)| (self.jobs.entry(name).or_default(), note, data)) {
                Some((job, Note::Joined(plan, cleared), _)) => {
                    (job.plan, job.cleared) = (plan, job.cleared.max(cleared))
                }
                Some((job, Note::Data, data)) => drop(job.arrived.insert(rank, data)),
                Some((job, Note::Done { is_written }, _)) => job.is_written = Some(is_written),
                None => warn!("Rank {rank} has another release of Caliper, so its data cannot be read"),
            }
        }
        self.jobs.retain(|&name, job| !job.has_joined || !job.advance(name, &mut self.link, runtime));
        self.link.has_sent_all() && !self.has_joined_any()
    }

    pub fn has_joined_any(&self) -> bool {
        self.jobs.values().any(|job| job.has_joined)
    }

    /// Joins a job to which this rank has nothing to add.
    pub fn join_empty(&mut self, name: JobName, plan: &str) {
        let job = self.jobs.entry(name).or_default();
        job.plan = plan.to_owned();
        job.join(None);
    }

    /// While MPI is finalized: takes a step towards a job that only other ranks have begun. Returns whether there is one.
    pub fn catch_up(&mut self, runtime: &'static Runtime) -> bool {
        let Some((&name, job)) = self.jobs.iter_mut().find(|(_, job)| !job.has_joined && !job.plan.is_empty()) else {
            return false;
        };
        if !across::catch_up(name, job.cleared, runtime) {
            job.join(None);
        }
        true
    }

    /// This rank's shares of the jobs that are not over.
    pub fn take_shares(&mut self) -> Vec<Share> {
        self.jobs.values_mut().filter_map(|job| job.share.take()).collect()
    }
}
