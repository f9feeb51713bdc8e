//! A few sums for each frame, over all runs of a side. Memory does not grow with the number of runs.

use caliper_profile::{Amount, Frame, Kind, Run};

use super::noise::Sample;

/// Each pair is of the base and of the new runs.
#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    /// Of the runs that have the frame: their values with the frames inside.
    pub totals: [Sample; 2],
    /// The sum of their values without those.
    pub own: [f64; 2],
}

#[derive(Default)]
pub(super) struct Summary {
    by_frame: Vec<Sums>,
    /// The whole and the outside, without the time that no row has. Older files do not tell that, so it is compared
    /// only if all do.
    recorded: [Sums; 2],
    outside: Option<usize>,
    lacks_unrecorded: bool,
}

impl Sums {
    fn add(&mut self, side: usize, total: f64, own: f64) {
        self.totals[side].add(total);
        self.own[side] += own;
    }
}

impl Summary {
    pub fn add(&mut self, side: usize, amounts: &[Amount], unrecorded: Option<f64>, frames: &[Frame]) {
        self.by_frame.resize(frames.len(), Sums::default());
        self.lacks_unrecorded |= unrecorded.is_none();
        for &Amount { frame, total, own } in amounts.iter().filter(|amount| !amount.total.is_nan()) {
            let (kind, unrecorded) = (frames[frame].kind, unrecorded.unwrap_or(0.0));
            if kind == Kind::Region || total != 0.0 {
                self.by_frame[frame].add(side, total, own);
            }
            if frame == 0 {
                self.recorded[0].add(side, total - unrecorded, own);
            } else if kind == Kind::Outside {
                self.outside = Some(frame);
                if total > unrecorded * (1.0 + 1e-12) {
                    self.recorded[1].add(side, total - unrecorded, own - unrecorded);
                }
            }
        }
    }

    pub fn into_sums(mut self, frames: usize) -> Vec<Sums> {
        self.by_frame.resize(frames, Sums::default());
        for (frame, sums) in [Some(0), self.outside].into_iter().flatten().zip(self.recorded) {
            if self.lacks_unrecorded {
                self.by_frame[frame] = sums;
            }
        }
        self.by_frame
    }
}

/// The elapsed and the CPU time of whole runs.
#[derive(Default)]
pub(super) struct Whole {
    sums: [Sums; 2],
    is_lacking: bool,
}

impl Whole {
    pub fn add(&mut self, side: usize, run: &Run) {
        match run.elapsed.zip(run.cpu) {
            Some((elapsed, cpu)) => {
                self.sums.iter_mut().zip([elapsed, cpu]).for_each(|(sums, time)| sums.add(side, time, time))
            }
            None => self.is_lacking = true,
        }
    }

    /// If all runs have them.
    pub fn sums(self) -> Option<[Sums; 2]> {
        (!self.is_lacking).then_some(self.sums)
    }
}
