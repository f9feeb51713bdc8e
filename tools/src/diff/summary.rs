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
    /// The whole without what is outside all regions, which is in the frame `outside`.
    inside: Sums,
    outside: Option<usize>,
    /// Whether any run lacks some of the time outside, as older files do, and whether any has it all.
    kinds: [bool; 2],
}

impl Sums {
    fn add(&mut self, side: usize, total: f64, own: f64) {
        self.totals[side].add(total);
        self.own[side] += own;
    }
}

impl Summary {
    pub fn add(&mut self, side: usize, amounts: &[Amount], is_whole: bool, frames: &[Frame]) {
        self.by_frame.resize(frames.len(), Sums::default());
        self.kinds[usize::from(is_whole)] = true;
        let mut inside = amounts[0].total;
        for &Amount { frame, total, own } in amounts.iter().filter(|amount| !amount.total.is_nan()) {
            if frames[frame].kind == Kind::Region || total != 0.0 {
                self.by_frame[frame].add(side, total, own);
            }
            if frames[frame].kind == Kind::Outside {
                (self.outside, inside) = (Some(frame), inside - total);
            }
        }
        self.inside.add(side, inside, 0.0);
    }

    /// Whether the time outside all regions is not the same thing in all runs.
    pub fn is_uneven(&self) -> bool {
        self.kinds == [true; 2]
    }

    pub fn into_sums(mut self, frames: usize) -> Vec<Sums> {
        self.by_frame.resize(frames, Sums::default());
        if let Some(outside) = self.outside.filter(|_| self.is_uneven()) {
            (self.by_frame[0], self.by_frame[outside]) = (self.inside, Sums::default());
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

    pub fn is_known(&self) -> bool {
        !self.is_lacking
    }

    /// If all runs have them.
    pub fn sums(self) -> Option<[Sums; 2]> {
        (!self.is_lacking).then_some(self.sums)
    }
}
