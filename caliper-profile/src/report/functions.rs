//! The functions, and the places where threads did not compute.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::places::{Place, Places, depth_first};
use super::shares::Shares;
use super::{Function, Named, Wait};
use crate::overview::Part;
use crate::rounded;

/// The names with their times, the greatest first.
pub(super) fn by_time<'a>(times: impl IntoIterator<Item = (&'a str, f64)>) -> Vec<Named> {
    let mut sums = BTreeMap::new();
    times.into_iter().filter(|(_, time)| *time > 0.0).for_each(|(name, time)| *sums.entry(name).or_default() += time);
    let mut list =
        Vec::from_iter(sums.into_iter().map(|(name, time)| Named { name: name.to_owned(), time: rounded(time, 0.0) }));
    list.sort_by(|one, other| other.time.total_cmp(&one.time));
    list
}

/// What is gathered for each name.
#[derive(Clone, Default)]
struct Sums<'a> {
    total: f64,
    callers: Vec<(&'a str, f64)>,
    lines: Vec<(&'a str, f64)>,
    symbols: Vec<(&'a str, f64)>,
    owners: Vec<(&'a str, f64)>,
    /// How often it is on the stack of the frame at hand.
    depth: usize,
}

/// `seconds` has each frame's own time from samples.
pub(super) fn functions(places: &Places, shares: &Shares, seconds: &[f64]) -> Vec<Function> {
    let mut sums = vec![Sums::default(); places.names.len()];
    let mut totals = vec![0.0; places.all.len()];
    for (frame, place) in places.all.iter().enumerate().filter(|(_, place)| place.function > 0) {
        let own = seconds[frame] * shares.on_cpu(frame);
        let symbol = if place.is_mpi { &places.names[place.name] } else { &places.frames[frame].name };
        sums[place.name].symbols.push((symbol, own));
        let owner = places.name(place.program).filter(|_| place.program != place.function && own > 0.0);
        sums[place.name].owners.extend(owner.map(|owner| (owner, own)));
        totals[place.function] += own;
    }
    let mut lines = Vec::from_iter(shares.lines().filter(|(frame, ..)| places.all[*frame].function > 0));
    lines.sort_by(|one, other| (one.0, one.1).cmp(&(other.0, other.1)));
    for (frame, line, share) in lines.into_iter().filter(|(frame, ..)| !places.all[*frame].is_mpi) {
        sums[places.all[frame].name].lines.push((line, seconds[frame] * share));
    }
    let shown = Vec::from_iter((1..places.all.len()).filter(|&frame| places.all[frame].function == frame));
    shown.iter().rev().for_each(|&frame| totals[places.all[frame].caller] += totals[frame]);
    let mut stack = Vec::<usize>::new();
    for (frame, depth) in depth_first(&shown, |frame| places.all[frame].caller) {
        stack.drain(depth..).for_each(|left| sums[left].depth -= 1);
        let Place { name, caller, .. } = places.all[frame];
        // A function that calls itself has the time once.
        if sums[name].depth == 0 {
            sums[name].total += totals[frame];
            sums[name].callers.extend(places.name(caller).map(|caller| (caller, totals[frame])));
        }
        sums[name].depth += 1;
        stack.push(name);
    }
    let function = |(name, Sums { total, callers, lines, symbols, owners, .. }): (&String, Sums<'_>)| Function {
        name: name.clone(),
        own: rounded(symbols.iter().fold(0.0, |sum, (_, own)| sum + own), 0.0),
        total: shares.has_stacks.then_some(rounded(total, 0.0)),
        callers: by_time(callers),
        lines: by_time(lines),
        symbols: by_time(symbols),
        owners: by_time(owners),
    };
    let mut list = Vec::from_iter(places.names.iter().zip(sums).filter(|(_, sums)| sums.total > 0.0).map(function));
    let size = |function: &Function| function.total.unwrap_or(0.0);
    list.sort_by(|one, other| {
        other.own.total_cmp(&one.own).then(size(other).total_cmp(&size(one))).then(one.name.cmp(&other.name))
    });
    list
}

/// `seconds` has each frame's own time.
pub(super) fn waits(places: &Places, shares: &Shares, seconds: &[f64]) -> Vec<Wait> {
    let mut sums = HashMap::new();
    for (frame, place) in places.all.iter().enumerate() {
        // The function in which a thread waits is a library's, whatever it is called.
        let caller = places.all[place.caller];
        let call = if caller.call > 0 && !place.is_mpi { caller.call } else { place.function };
        let (mut call, mut function, mut region) = (places.name(call), places.name(caller.program), place.region);
        if place.mpi_region > 0 {
            let marked = &places.frames[place.mpi_region];
            (call, region) = (Some(marked.name.as_str()), marked.parent);
            function = function.filter(|_| place.is_mpi);
        }
        let is_mpi = place.is_mpi || place.mpi_region > 0;
        for part in [Part::Mpi, Part::Io, Part::Blocked] {
            let share = if is_mpi { f64::from(u8::from(part == Part::Mpi)) } else { shares.of_part(frame, part) };
            if seconds[frame] * share > 0.0 {
                *sums.entry((part, call, function, region)).or_insert(0.0) += seconds[frame] * share;
            }
        }
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|one, other| other.1.total_cmp(&one.1).then(one.0.cmp(&other.0)));
    let wait = |((part, call, function, region), time): ((Part, Option<&str>, Option<&str>, _), _)| Wait {
        part: part.name(),
        call: call.map(str::to_owned),
        function: function.map(str::to_owned),
        region: places.path(region),
        time: rounded(time, 0.0),
    };
    sums.into_iter().map(wait).collect()
}
