//! Teams: threads that work for another for a while, as in a parallel region of OpenMP. Each has the regions of that
//! thread as its outer context meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::{Node, State, Topic};
use caliper_format::{NodeId, Properties};

pub(crate) static TEAMS: Topic = Topic("the regions around a thread's team");

/// Threads that work for one that has formed them.
#[derive(Debug)]
pub struct Team {
    regions: Option<&'static Node>,
    /// When it ended, or 0.
    ended: AtomicU64,
}

/// The team that a thread works for, with the tip of the thread's own regions when it joined.
#[derive(Default)]
struct Membership(Option<(Arc<Team>, Option<NodeId>)>);

impl Team {
    /// A team inside the thread's present regions.
    pub fn form(state: &mut State) -> Arc<Team> {
        Arc::new(Team { regions: state.regions(), ended: 0.into() })
    }

    /// For a thread that has been idle.
    pub fn join(self: Arc<Team>, state: &mut State) {
        leave_if_ended(state);
        state.set_outer(self.regions, |channel| channel.plan.has(&TEAMS));
        let base = state.thread().innermost().map(|node| node.id);
        *state.extension() = Membership(Some((self, base)));
    }

    /// The other threads may hear of it much later, and the time until then is charged to nothing.
    pub fn end(&self, state: &State) {
        self.ended.store(state.runtime().clock.now(), Ordering::Release);
    }
}

/// If the thread's team has ended, ends at that time what the thread has begun in it.
pub fn leave_if_ended(state: &mut State) {
    let ended = |team: &Team| team.ended.load(Ordering::Acquire);
    if let Some((team, base)) = state.extension::<Membership>().0.take_if(|(team, _)| ended(team) != 0) {
        // The program may end a region of its own in a later team.
        state.end_at(ended(&team), |attribute, node| Some(node.id) != base && !attribute.has(Properties::NESTED));
        state.set_outer(None, |channel| channel.plan.has(&TEAMS));
    }
}
