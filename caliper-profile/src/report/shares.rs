//! What the rows of a frame say besides its numbers: in which state its time was spent, and on which lines.
//!
//! The profile has the frame's time as the right mean over ranks and runs. Only its shares are taken from here.

use caliper_format::Metadata;
use hashbrown::{HashMap, HashSet};

use super::names;
use super::rows::{Lookup, amount};
use crate::frames::{CALL_STACK, Row, SAMPLED};
use crate::overview::Part;
use crate::overview::names::{FUNCTION, sample};

/// The weights of a frame's rows.
#[derive(Clone, Copy, Debug, Default)]
struct Weights {
    all: f64,
    cpu: f64,
    parts: [f64; Part::ALL.len()],
    has_samples: bool,
}

#[derive(Debug)]
pub(super) struct Shares {
    lookup: Lookup<9>,
    by_frame: Vec<Weights>,
    /// By frame and line, the weight of the time on a CPU.
    lines: HashMap<(usize, String), f64>,
    /// The functions without a call stack that are in a library of MPI.
    pub in_mpi: HashSet<usize>,
    /// Whether any sample has told its CPU time, and whether any has not.
    pub tells_cpu: bool,
    pub lacks_cpu: bool,
    pub has_stacks: bool,
}

impl Default for Shares {
    fn default() -> Shares {
        let lookup = Lookup::any_of([
            &[sample::TIME],
            &[sample::CPU],
            &[sample::PART],
            &[sample::LINE, "sourceloc#cali.sampler.pc"],
            &["module#cali.sampler.pc"],
            &[FUNCTION, CALL_STACK],
            &[&SAMPLED[..], &["cali.sampler.pc", "scount"]].concat(),
            &["count"],
            &["io.region"],
        ]);
        let (by_frame, lines, in_mpi, tells_cpu, lacks_cpu, has_stacks) = Default::default();
        Shares { lookup, by_frame, lines, in_mpi, tells_cpu, lacks_cpu, has_stacks }
    }
}

impl Shares {
    pub fn catch_up(&mut self, metadata: &Metadata) {
        self.lookup.catch_up(metadata);
    }

    /// `seconds` is the row's own time, if it has one.
    pub fn add(&mut self, frame: usize, row: Row<'_>, seconds: Option<f64>) {
        let [time, cpu, part, line, module, stack, sampled, count, io] = self.lookup.find(row);
        let is_sample = time.or(sampled).is_some();
        let Some(weight) = seconds.or(is_sample.then(|| amount(count).unwrap_or(1.0))) else { return };
        self.by_frame.resize(self.by_frame.len().max(frame + 1), Weights::default());
        let weights = &mut self.by_frame[frame];
        // An overview leaves out a CPU time of 0.
        let cpu = amount(cpu).or(time.map(|_| 0.0));
        (weights.all, weights.cpu) = (weights.all + weight, weights.cpu + cpu.unwrap_or(weight));
        let part = part.and_then(|name| Part::named(str::from_utf8(name.parts().2).ok()?));
        if let Some(part) = part.or(io.map(|_| Part::Io)) {
            weights.parts[part as usize] += weight;
        }
        if !is_sample {
            return;
        }
        weights.has_samples = true;
        *(if cpu.is_some() { &mut self.tells_cpu } else { &mut self.lacks_cpu }) = true;
        self.has_stacks |= stack.is_some();
        if stack.is_none() && module.is_some_and(|module| names::is_mpi_module(&module.to_string())) {
            self.in_mpi.insert(frame);
        }
        if let Some(line) = line.map(|line| line.to_string()).filter(|line| !line.ends_with(":0")) {
            *self.lines.entry((frame, line)).or_default() += cpu.unwrap_or(weight);
        }
    }

    fn share(&self, frame: usize, weight: impl Fn(&Weights) -> f64) -> f64 {
        self.by_frame
            .get(frame)
            .filter(|weights| weights.all > 0.0)
            .map_or(0.0, |weights| weight(weights) / weights.all)
    }

    pub fn has_samples(&self, frame: usize) -> bool {
        self.by_frame.get(frame).is_some_and(|weights| weights.has_samples)
    }

    /// The share of a frame's own time that was on a CPU. A row that does not tell counts as such.
    pub fn on_cpu(&self, frame: usize) -> f64 {
        self.share(frame, |weights| weights.cpu)
    }

    /// The share that is known to be of a part.
    pub fn of_part(&self, frame: usize, part: Part) -> f64 {
        self.share(frame, |weights| weights.parts[part as usize])
    }

    /// Each frame's lines, with their share of its own time.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str, f64)> {
        self.lines.iter().map(|((frame, line), weight)| (*frame, line.as_str(), self.share(*frame, |_| *weight)))
    }
}
