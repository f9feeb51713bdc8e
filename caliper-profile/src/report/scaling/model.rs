//! What a report of scaling has. This is its JSON, which `docs/scaling.md` describes. Times are seconds.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

use crate::report::Finding;
use crate::report::names::clipped;

/// What stays the same from size to size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// The whole problem, so that the ideal time falls with the size.
    Strong,
    /// The problem of each rank or thread, so that the ideal time stays.
    Weak,
}

/// See the module. The first size is the *base*.
#[derive(Debug, Serialize)]
pub struct Scaling {
    /// That of the JSON's layout. It stays when fields are added.
    pub version: u32,
    /// The program with its arguments, in the first run of the base.
    pub command: Option<String>,
    /// Strong or weak.
    #[serde(rename = "scaling")]
    pub mode: Mode,
    /// What the sizes are of: `ranks`, `threads`, `cores`, or a name of the user's.
    pub axis: String,
    /// Whether the whole run's times are elapsed times. If not, they are those of all regions.
    pub elapsed: bool,
    /// Sentences on what has been left out, or cannot be relied on.
    pub warnings: Vec<String>,
    /// Sentences on what the numbers are.
    pub notes: Vec<String>,
    /// How it scales, and what stops it.
    pub findings: Vec<Finding>,
    /// The smallest first.
    pub sizes: Vec<Size>,
    /// Each comes before those inside it.
    #[serde(serialize_with = "with_paths")]
    pub regions: Vec<Series>,
    /// By what they lose.
    pub functions: Vec<Series>,
}

/// The runs of one size.
#[derive(Debug, Serialize)]
pub struct Size {
    /// The axis's value, as text.
    pub label: String,
    /// The same as a number, if all are positive numbers.
    pub value: Option<f64>,
    /// That over the base's.
    pub ideal_speedup: Option<f64>,
    /// How many each run has.
    pub ranks: usize,
    /// How many each rank has, if that is known.
    pub threads: Option<f64>,
    /// The first file of each run.
    pub runs: Vec<String>,
    /// Of the whole run.
    #[serde(flatten)]
    pub point: Point,
}

/// The whole run, a region or a function at one size.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Point {
    /// The mean over the runs.
    pub time: Option<f64>,
    /// That of the quickest run.
    pub least: Option<f64>,
    /// That of the slowest.
    pub greatest: Option<f64>,
    /// The base's time over this one. In weak scaling it is multiplied by the growth of the problem.
    pub speedup: Option<f64>,
    /// The speed-up over the ideal one.
    pub efficiency: Option<f64>,
    /// The time beyond that of ideal scaling from the base.
    pub lost: Option<f64>,
    /// The same without the regions inside.
    pub self_lost: Option<f64>,
    /// The means of the runs' [POP efficiencies](crate::ranks::Efficiency).
    pub load_balance: Option<f64>,
    /// The same.
    pub communication_efficiency: Option<f64>,
    /// The same.
    pub parallel_efficiency: Option<f64>,
}

/// A region or a function at all sizes.
#[derive(Debug, Serialize)]
pub struct Series {
    /// For a region, the last name of its path.
    pub name: String,
    /// How many regions are around it.
    #[serde(skip)]
    pub depth: usize,
    /// For a function, the one that has called it for the most time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// Whether its times are those of the slowest rank. If not, they are means over the ranks.
    pub slowest_rank: bool,
    /// One for each size.
    pub sizes: Vec<Point>,
}

impl Series {
    /// At the greatest size.
    pub(super) fn last(&self) -> Point {
        self.sizes.last().copied().unwrap_or_default()
    }
}

/// The paths of a deep tree are far larger than the tree, so each is made only as it is written.
fn with_paths<S: Serializer>(regions: &[Series], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct WithPath<'a> {
        path: Vec<&'a str>,
        #[serde(flatten)]
        region: &'a Series,
    }
    let mut path = Vec::new();
    serializer.collect_seq(regions.iter().map(|region| {
        path.truncate(region.depth);
        path.push(region.name.as_str());
        WithPath { path: path.clone(), region }
    }))
}

impl Scaling {
    /// `4 ranks`, or `nodes=4`.
    pub(super) fn size_name(&self, size: &Size) -> String {
        match (self.axis.as_str(), size.label.as_str()) {
            (axis @ ("ranks" | "threads" | "cores"), "1") => format!("1 {}", axis.trim_end_matches('s')),
            (axis @ ("ranks" | "threads" | "cores"), label) if size.value.is_some() => format!("{label} {axis}"),
            (axis, label) => format!("{axis}={label}"),
        }
    }

    /// `Strong scaling by ranks`.
    pub(super) fn title(&self) -> String {
        let kind = match self.mode {
            _ if self.sizes[0].value.is_none() => "Times",
            Mode::Strong => "Strong scaling",
            Mode::Weak => "Weak scaling",
        };
        format!("{kind} by {}", self.axis)
    }

    /// The names of a region and of so many around it as fit into `most` letters, with `/` between them.
    pub(super) fn path(&self, region: usize, most: usize) -> String {
        let (mut path, mut depth) = (clipped(&self.regions[region].name, most), self.regions[region].depth);
        for outer in self.regions[..region].iter().rev() {
            if outer.depth < depth {
                if path.len() + outer.name.len() >= most {
                    return format!(".../{path}");
                }
                (path, depth) = (format!("{}/{path}", outer.name), outer.depth);
            }
        }
        path
    }

    /// The numbers of those that lose so many seconds or more by themselves at the greatest size, the worst first.
    pub(super) fn losers(list: &[Series], least: f64) -> Vec<usize> {
        let lost = |&number: &usize| list[number].last().self_lost.unwrap_or(0.0);
        let mut losers = Vec::from_iter((0..list.len()).filter(|number| lost(number) > 0.0 && lost(number) >= least));
        losers.sort_by(|one, other| lost(other).total_cmp(&lost(one)));
        losers
    }

    /// The whole run at the greatest size.
    pub(super) fn last(&self) -> &Size {
        &self.sizes[self.sizes.len() - 1]
    }

    /// Writes it as one object of JSON.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *out, self)?;
        writeln!(out)
    }
}
