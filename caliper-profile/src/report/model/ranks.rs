//! What a report says of the ranks of an MPI job. All ranks are those of `MPI_COMM_WORLD`.

use serde::Serialize;

use crate::ranks::{Efficiency, Messages};

/// Who holds the others up. Of several runs, it is the first.
#[derive(Debug, Default, Serialize)]
pub struct Ranks {
    /// Of how many ranks the numbers are.
    pub count: u32,
    /// The longest time of a rank from the end of `MPI_Init` to the start of `MPI_Finalize`.
    pub elapsed: Option<f64>,
    /// Of that time.
    #[serde(flatten)]
    pub efficiency: Efficiency,
    /// Where the slowest rank ran.
    pub slowest_host: Option<String>,
    /// How many neighbouring ranks are taken together in the lists below.
    pub block: u32,
    /// By rank.
    pub useful: Vec<UsefulTime>,
    /// By sender, and then by receiver.
    pub messages: Vec<Messages>,
    /// Only a trace has them.
    pub waits: Vec<RankWait>,
    /// Whether those are sums over threads too, and so no part of the ranks' time.
    #[serde(skip)]
    pub have_workers_waited: bool,
}

/// The time outside MPI of a rank, or of a block of ranks.
#[derive(Debug, Serialize)]
pub struct UsefulTime {
    /// The first rank of the block.
    pub rank: u32,
    /// How many of its ranks have data.
    pub count: u32,
    /// Their mean.
    pub mean: f64,
    /// The least of one.
    pub least: f64,
    /// The most of one.
    pub greatest: f64,
    /// The rank that has the most.
    pub slowest: u32,
    /// Where that ran.
    pub host: Option<String>,
}

/// The time for which ranks waited in one call for one other rank.
#[derive(Debug, Serialize)]
pub struct RankWait {
    /// The function of MPI.
    pub call: String,
    /// `late_sender`, `late_receiver` or `collective`.
    pub kind: &'static str,
    /// The regions around the call, outermost first.
    pub region: Vec<String>,
    /// The rank that came last.
    pub for_rank: u32,
    /// The regions, and any call to MPI, that it was in for the most of that time, outermost first.
    pub doing: Vec<String>,
    /// The sum over the ranks that waited.
    pub seconds: f64,
}
