//! The times of a GPU's work in a trace. They wait in ticks, so that they get the same rate as the host's events.
//!
//! A row starts with the ticks since the channel's start, a packed [`Lane`] in place of the end, and the nanoseconds.

use caliper_core::clock::Rate;
use caliper_core::rows::WIDTH;

/// The queue of some work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lane {
    /// They count from 0.
    pub number: usize,
    /// Whether the work has begun after the queue's previous work had ended.
    pub follows: bool,
}

impl Lane {
    #[inline]
    pub fn packed(self) -> u64 {
        (self.number as u64) << 1 | u64::from(self.follows)
    }
}

/// The end of each queue's latest work.
#[derive(Debug, Default)]
pub(super) struct Lanes(Vec<u64>);

impl Lanes {
    /// Gives a row its start and its end. The length stays the vendor's, whose clock may have run a little faster than
    /// the mean rate. That must not make work overlap which did not.
    #[inline]
    pub fn place(&mut self, mut row: [u64; WIDTH], rate: &Rate) -> [u64; WIDTH] {
        let (number, follows) = ((row[1] >> 1) as usize, row[1] & 1 == 1);
        self.0.resize(self.0.len().max(number + 1), 0);
        row[0] = rate.nanoseconds(row[0]).max(if follows { self.0[number] } else { 0 });
        row[1] = row[0].saturating_add(row[2]);
        self.0[number] = row[1];
        row
    }
}
