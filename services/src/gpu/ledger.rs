//! Which of the deliveries that a vendor's library has promised are still to come. Any thread may use it.
//!
//! Each promise has a ticket, so that a wait for earlier work is not satisfied by later work that ends first.

use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::lock::Lock;

/// The last bits of a promise's number.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticket(pub u32);

/// The promises that are being waited for.
struct Wait {
    numbers: std::ops::Range<u64>,
    /// How many of them are open.
    open: u64,
}

pub(super) struct Ledger {
    promised: AtomicU64,
    /// This and the next change only while `wait` is locked.
    kept: AtomicU64,
    /// How many open promises are from before the wait's.
    abandoned: AtomicU64,
    wait: Lock<Wait>,
}

impl Ledger {
    pub const fn new() -> Ledger {
        Ledger {
            promised: AtomicU64::new(0),
            kept: AtomicU64::new(0),
            abandoned: AtomicU64::new(0),
            wait: Lock::new(Wait { numbers: 0..0, open: 0 }),
        }
    }

    pub fn promise(&self) -> Ticket {
        Ticket(self.promised.fetch_add(1, Ordering::Relaxed) as u32)
    }

    /// Notes deliveries. One without a ticket is taken for the earliest that is waited for.
    pub fn keep(&self, tickets: impl Iterator<Item = Option<Ticket>>) {
        let Some(mut wait) = self.wait.unless_abandoned() else { return };
        let (promised, mut count, mut old) = (self.promised.load(Ordering::Relaxed), 0, 0);
        for ticket in tickets {
            let number = |Ticket(bits)| promised.saturating_sub((promised as u32).wrapping_sub(bits).into());
            let number = ticket.map_or(wait.numbers.start, number);
            count += 1;
            old += u64::from(number < wait.numbers.start);
            wait.open = wait.open.saturating_sub(wait.numbers.contains(&number).into());
        }
        self.kept.fetch_add(count, Ordering::Release);
        self.abandoned.store(self.abandoned().saturating_sub(old), Ordering::Relaxed);
    }

    pub fn open(&self) -> u64 {
        self.promised.load(Ordering::Relaxed).saturating_sub(self.kept.load(Ordering::Acquire))
    }

    /// How many open promises have been waited for in vain.
    pub fn abandoned(&self) -> u64 {
        self.abandoned.load(Ordering::Relaxed)
    }

    /// Starts a wait for all promises so far that have not been abandoned.
    pub fn start_wait(&self) {
        if let Some(mut wait) = self.wait.unless_abandoned() {
            wait.numbers.end = self.promised.load(Ordering::Relaxed);
            wait.open = wait.numbers.end.saturating_sub(self.kept.load(Ordering::Relaxed) + self.abandoned());
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.wait.unless_abandoned().is_some_and(|wait| wait.open > 0)
    }

    /// Ends the wait, so that work which never ends is waited for only once.
    pub fn abandon(&self) {
        if let Some(mut wait) = self.wait.unless_abandoned() {
            wait.numbers.start = wait.numbers.end;
            self.abandoned.fetch_add(std::mem::take(&mut wait.open), Ordering::Relaxed);
        }
    }

    /// In the child of a `fork`, which never waits.
    pub fn forked(&self) {
        [&self.promised, &self.kept, &self.abandoned].into_iter().for_each(|count| count.store(0, Ordering::Relaxed));
    }
}
