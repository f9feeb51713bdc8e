//! The sections on the ranks of an MPI job: their efficiencies, and their messages as a heat map.

use super::super::layout::Content::{Numbers, Text};
use super::super::layout::{Table, bytes, counted, percent, push_wrapped, seconds_up_to};
use super::super::{Ranks, Region};
use super::{Printer, or_blank};
use crate::ranks::Efficiency;

/// The most rows and columns of the heat map.
const MOST_CELLS: u32 = 16;
/// From nothing to the most, each with at most twice the bytes of the one before.
const SHADES: [char; 6] = [' ', '.', ':', '+', '*', '#'];

/// `0-15`, or `3` for one rank.
fn span(first: u32, size: u32, world: u32) -> String {
    match first.saturating_add(size).min(world).saturating_sub(1) {
        last if last > first => format!("{first}-{last}"),
        _ => first.to_string(),
    }
}

fn efficiency_row(name: String, time: String, own: &Efficiency, host: &Option<String>) -> [String; 7] {
    let [parallel, balance, communication] = [own.parallel_efficiency, own.load_balance, own.communication_efficiency]
        .map(|ratio| or_blank(ratio, |ratio| percent(ratio, 1.0)));
    [
        time,
        parallel,
        balance,
        communication,
        or_blank(own.slowest, |rank| rank.to_string()),
        host.clone().unwrap_or_default(),
        name,
    ]
}

impl Printer<'_> {
    pub(super) fn ranks(&mut self) {
        if let Some(ranks) = self.report.ranks.as_ref().filter(|ranks| ranks.count > 1) {
            self.efficiencies(ranks);
            self.heat_map(ranks);
        }
    }

    fn efficiencies(&mut self, ranks: &Ranks) {
        let (regions, whole) = (&self.report.regions, ranks.elapsed.unwrap_or(0.0));
        let lost = |region: &Region| {
            Some(region.greatest_total.or(region.total)? * (1.0 - region.efficiency.parallel_efficiency?))
        };
        let mut shown = Vec::from_iter((0..regions.len()).filter_map(|number| Some((number, lost(&regions[number])?))));
        let count = shown.len();
        shown.sort_by(|one, other| other.1.total_cmp(&one.1));
        shown.truncate(self.few());
        shown.retain(|(_, lost)| *lost >= self.negligible * whole);
        shown.sort_by_key(|(number, _)| *number);
        let time = |time| or_blank(time, seconds_up_to(whole));
        let of_run = efficiency_row("(whole run)".into(), time(ranks.elapsed), &ranks.efficiency, &ranks.slowest_host);
        let of_regions = shown.iter().map(|&(number, _)| &regions[number]);
        let of_regions = of_regions
            .map(|own| efficiency_row(own.name.clone(), time(own.greatest_total), &own.efficiency, &own.slowest_host));
        let [time, parallel, balance, communication, slowest] =
            ["Elapsed", "Parallel", "Load balance", "Communication", "Slowest rank"].map(|name| (name, Numbers));
        let columns = [time, parallel, balance, communication, slowest, ("Its host", Text), ("Region", Text)];
        let table = Table::new(columns, ranks.efficiency.load_balance.map(|_| of_run).into_iter().chain(of_regions));
        let basis = "useful time is that outside MPI; parallel = load balance x communication";
        self.section("Efficiency", basis, table, (count - shown.len(), "region"));
        let least = ranks.useful.iter().map(|block| block.least).reduce(f64::min);
        if let Some((least, greatest)) = least.zip(ranks.useful.iter().map(|block| block.greatest).reduce(f64::max)) {
            let time = seconds_up_to(greatest);
            let sentence = format!("The ranks had from {} to {} of useful time.", time(least), time(greatest));
            push_wrapped(&mut self.text, "  ", &sentence);
        }
    }

    fn heat_map(&mut self, ranks: &Ranks) {
        let Some(last) = ranks.messages.iter().map(|own| own.from.max(own.to)).max() else { return };
        let (block, world) = (ranks.block.max(1), ranks.count.max(last.saturating_add(1)));
        let size = world.div_ceil(block).div_ceil(MOST_CELLS).saturating_mul(block);
        let side = world.div_ceil(size) as usize;
        let (mut cells, mut sums) = (vec![vec![None::<u64>; side]; side], vec![[0_u64; 2]; side]);
        for own in &ranks.messages {
            let (from, to) = ((own.from / size) as usize, (own.to / size) as usize);
            cells[from][to] = Some(cells[from][to].unwrap_or(0).saturating_add(own.bytes));
            sums[from] = [sums[from][0].saturating_add(own.count), sums[from][1].saturating_add(own.bytes)];
        }
        let most = cells.iter().flatten().flatten().copied().max().unwrap_or(0);
        let shade = |cell: &Option<u64>| {
            let halvings = cell.map(|own| (most / own.max(1)).max(1).ilog2() as usize);
            String::from_iter([halvings.map_or(SHADES[0], |count| SHADES[5_usize.saturating_sub(count).max(1)]); 2])
        };
        let rows = (0..).zip(cells.iter().zip(sums)).map(|(number, (cells, [count, sent]))| {
            let map = format!("|{}|", String::from_iter(cells.iter().map(shade)));
            [span(number * size, size, world), counted(count, "message"), bytes(sent), map]
        });
        let table = Table::new([("From", Numbers), ("Sent", Numbers), ("Bytes", Numbers), ("To", Text)], rows);
        let basis = format!(
            "point to point, to ranks {} from left to right; ## is up to {}",
            span(0, world, world),
            bytes(most)
        );
        self.section("Messages", &basis, table, (0, ""));
    }
}
