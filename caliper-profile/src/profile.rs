//! The mean over runs, as lists that have an item for each frame.

use std::collections::BTreeSet;

use caliper_format::measure::{Combining, Measure};
use serde::Serialize;

use crate::frames::outward;
use crate::mean::{Divisor, Mean};
use crate::metrics::{MAIN, Metric};
use crate::run::{amounts, combinings};
use crate::{Frame, Headline, Kind, Profiler, Run, rounded};

/// The least and the greatest total of any rank in any run. NaN is one that the input does not tell.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Spread {
    pub least: Vec<f64>,
    pub greatest: Vec<f64>,
    pub least_rank: Vec<Option<i64>>,
    pub greatest_rank: Vec<Option<i64>>,
}

/// A metric besides the main one.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    /// What it is called.
    pub title: String,
    /// How its numbers have been combined, in a few words.
    pub meaning: String,
    /// That of its numbers, unless they are seconds or have none.
    pub unit: Option<String>,
    /// Whether they are seconds.
    pub is_time: bool,
    /// How those of frames with one name become one: `sum`, `inclusive`, `least`, `greatest` or `none`.
    pub combine: &'static str,
    /// NaN for a frame that has none.
    pub values: Vec<f64>,
    #[serde(skip)]
    pub(crate) quantity: String,
    #[serde(skip)]
    pub(crate) sums_ranks: bool,
}

/// See the module. Frame 0 is the whole.
#[derive(Debug)]
pub struct Profile {
    /// The tree.
    pub frames: Vec<Frame>,
    /// The number that the profiler has for each frame.
    pub(crate) origins: Vec<usize>,
    /// The main metric.
    pub headline: Headline,
    /// Its values with the frames inside, or NaN.
    pub total: Vec<f64>,
    /// Without those. They are all NaN if the metric does not add up.
    pub own: Vec<f64>,
    /// If there are several ranks and they differ.
    pub spread: Option<Spread>,
    /// The other metrics.
    pub others: Vec<Column>,
    /// Whether a frame is there only for those inside it, as when LIMIT has left it out.
    pub is_left_out: Vec<bool>,
    /// Sentences on what the numbers are.
    pub notes: Vec<String>,
    /// Sentences on what is missing.
    pub warnings: Vec<String>,
}

/// Gathers runs for a [`Profile`].
#[derive(Debug, Default)]
pub struct Runs {
    headline: Option<Headline>,
    mean: Mean,
    divisor: Divisor,
    /// How many ranks the runs have had.
    sizes: BTreeSet<usize>,
    /// Which ranks those are, unless the runs differ in that or do not say.
    ranks: Option<String>,
    /// The sums of their elapsed and CPU times, and of how many runs those are.
    times: (f64, f64, usize),
    combined_streams: usize,
    warnings: Vec<String>,
}

pub(crate) fn combine(combining: Combining, is_inclusive: bool) -> &'static str {
    match combining {
        _ if combining.is_additive() => {
            if is_inclusive {
                "inclusive"
            } else {
                "sum"
            }
        }
        Combining::Level | Combining::Greatest => "greatest",
        Combining::Least => "least",
        _ => "none",
    }
}

impl Runs {
    /// For the processes and jobs of one launch, which are added up.
    pub fn added_up() -> Runs {
        Runs { divisor: Divisor::One, ..Runs::default() }
    }

    fn warn(&mut self, warning: String) {
        /// More would hide the profile.
        const MOST: usize = 5;
        self.warnings.extend((self.warnings.len() < MOST && !self.warnings.contains(&warning)).then_some(warning));
    }

    /// Whether a run would be taken in.
    pub(crate) fn fits(&self, run: &Run) -> bool {
        self.headline.as_ref().is_none_or(|headline| headline.matches(&run.headline))
    }

    /// How the numbers of the main metric have been combined.
    pub(crate) fn headline_meaning(&self) -> String {
        let runs = self.mean.members.len();
        self.headline
            .iter()
            .flat_map(|main| self.meaning(main.combining, main.sums_ranks, runs))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Takes in a run of `profiler`. One with another main metric than the first is left out, with a warning.
    pub fn add(&mut self, run: Run, profiler: &Profiler) {
        let headline = self.headline.get_or_insert_with(|| run.headline.clone());
        if !headline.matches(&run.headline) {
            let warning =
                format!("{} is left out, since it has {} and not {}.", run.source, run.headline.title, headline.title);
            return self.warn(warning);
        }
        if headline.is_blank {
            *headline = run.headline.clone();
        }
        let (ranks, warnings) = (run.rank_list(), run.warnings());
        self.mean.add(run.values, None, profiler.frames(), &combinings(&profiler.metrics, headline));
        self.ranks = ranks.filter(|ranks| self.sizes.is_empty() || self.ranks.as_ref() == Some(ranks));
        self.sizes.insert(run.ranks);
        self.combined_streams = self.combined_streams.max(run.streams);
        if let Some((elapsed, cpu)) = run.elapsed.zip(run.cpu) {
            self.times = (self.times.0 + elapsed, self.times.1 + cpu, self.times.2 + 1);
        }
        warnings.into_iter().for_each(|warning| self.warn(warning));
    }

    /// `4 ranks and 3 runs`, unless there is one of each.
    fn scope(&self, has_ranks: bool, runs: usize) -> Option<String> {
        let runs = if self.divisor == Divisor::One { 1 } else { runs };
        let what = if self.combined_streams > 1 && self.ranks.is_none() { "processes" } else { "ranks" };
        let ranks = self.sizes.first().zip(self.sizes.last()).filter(|(_, most)| has_ranks && **most > 1);
        let ranks =
            ranks.map(
                |(least, most)| {
                    if least == most { format!("{most} {what}") } else { format!("{least} to {most} {what}") }
                },
            );
        ranks
            .into_iter()
            .chain((runs > 1).then(|| format!("{runs} runs")))
            .reduce(|ranks, runs| format!("{ranks} and {runs}"))
    }

    /// What has been done with a metric's numbers beyond a process.
    fn meaning(&self, combining: Combining, sums_ranks: bool, runs: usize) -> Vec<String> {
        use Combining::*;
        let over = |what: &str, has_ranks| self.scope(has_ranks, runs).map(|scope| format!("{what} over {scope}"));
        let parts = match combining {
            _ if sums_ranks => vec![Some("sum over ranks".to_owned()), over("mean", false)],
            Increment | Sum | MeanOfSums => vec![over("mean", true)],
            Level | Greatest | GreatestOfSums => vec![over("greatest", true).or(Some("greatest".to_owned()))],
            Least | LeastOfSums => vec![over("least", true).or(Some("least".to_owned()))],
            Mean => vec![Some("mean".to_owned())],
            Identity => vec![(runs > 1).then(|| "where all runs agree".to_owned())],
            _ => vec![over("mean", false)],
        };
        parts.into_iter().flatten().collect()
    }

    fn notes(&self, headline: &Headline) -> Vec<String> {
        let (runs, is_additive) = (self.mean.members.len(), headline.combining.is_additive());
        let subject = if headline.is_region_time { "Time" } else { &headline.title };
        let across =
            self.meaning(headline.combining, headline.sums_ranks, runs).into_iter().map(|part| format!("the {part}"));
        let parts = Vec::from_iter(is_additive.then(|| "the sum over threads".to_owned()).into_iter().chain(across));
        let source = if headline.is_sampled { " from samples" } else { "" };
        let mut notes =
            Vec::from_iter((!parts.is_empty()).then(|| format!("{subject}{source} is {}.", parts.join(", and "))));
        let count = |number: usize, what: &str| format!("{number} {what}{}", if number == 1 { "" } else { "s" });
        notes.push(match &self.ranks {
            _ if self.combined_streams > 1 => {
                format!("The query has combined {} runs or ranks.", self.combined_streams)
            }
            Some(ranks) if self.scope(true, 1).is_some() => {
                format!("It is of ranks {ranks} in {}.", count(runs, "run"))
            }
            _ => format!("It is of {}.", count(runs, "run")),
        });
        if let (elapsed, cpu, count @ 1..) = self.times {
            let (run, [elapsed, cpu]) =
                (if runs > 1 { "On average, a run" } else { "The run" }, [elapsed, cpu].map(|sum| sum / count as f64));
            let each = if self.scope(true, 1).is_some() { " per rank" } else { "" };
            notes.push(format!("{run} took {elapsed:.3} s, with {cpu:.3} s of CPU time{each}."));
        }
        vec![notes.join(" ")]
    }

    /// With `listed`, it has only those frames and the ones around them, in that order. No value depends on that.
    pub fn into_profile(mut self, profiler: Profiler, listed: Option<&[usize]>) -> Profile {
        let Profiler { frames, metrics, .. } = profiler;
        let (mut frames, headline) = (frames.into_list(), self.headline.take().unwrap_or_else(Headline::of_empty_run));
        let combinings = combinings(&metrics, &headline);
        let values = self.mean.take(&combinings, self.divisor);
        let table = &values.table;
        let mut rows = vec![None; frames.len()];
        table.frames.iter().zip(0_u32..).for_each(|(&(frame, _), row)| rows[frame as usize] = Some(row));
        let has_number = |row: u32| table.metrics().any(|metric| table.get(row as usize, metric).value.abs() > 0.0);
        let is_worth =
            |&frame: &usize| rows[frame].is_some_and(|row| frames[frame].kind == Kind::Region || has_number(row));
        let listed: Vec<_> = match listed {
            Some(listed) => listed.iter().copied().filter(is_worth).collect(),
            None => (1..frames.len()).filter(is_worth).collect(),
        };
        let (kept, numbers) = with_parents(&listed, &frames);
        let mut is_left_out = vec![true; kept.len()];
        listed.iter().for_each(|&frame| is_left_out[numbers[frame]] = false);
        let rows: Vec<_> = kept.iter().map(|&frame| rows[frame].unwrap_or(0) as usize).collect();
        let pick = |value: &dyn Fn(usize) -> f64| rows.iter().map(|&row| rounded(value(row), 0.0)).collect::<Vec<_>>();
        let column = |number: usize| {
            let Metric { title, measure, unit, sums_ranks, .. } = &metrics.all[number];
            let (amounts, is_additive) = (amounts(table, number, combinings[number]), measure.combining.is_additive());
            // Beside the samples' total, a region's total by the clock says more than its own time.
            let is_inclusive = measure.is_inclusive || measure.quantity == Measure::MARKED_TIME;
            let is_own = is_additive && !is_inclusive;
            let mut meaning = Vec::from_iter(is_additive.then(|| if is_own { "own" } else { "inclusive" }.to_owned()));
            meaning.extend(self.meaning(measure.combining, *sums_ranks, self.mean.counts[number]));
            Column {
                title: title.clone(),
                meaning: meaning.join(", "),
                unit: unit.clone(),
                is_time: measure.seconds().is_some(),
                combine: combine(measure.combining, is_inclusive),
                quantity: measure.quantity.clone(),
                sums_ranks: *sums_ranks,
                values: pick(&|row| {
                    if is_own { table.get(row, number).number(Combining::Sum) } else { amounts[row].total }
                }),
            }
        };
        let has_ranks = self.sizes.last().is_some_and(|most| *most > 1);
        let extremes =
            values.extremes.filter(|all| has_ranks && all.iter().any(|[least, greatest]| least.0 < greatest.0));
        let main = amounts(table, MAIN, combinings[MAIN]);
        let renumbered = |frame: &mut Frame| Frame { parent: numbers[frame.parent], ..std::mem::take(frame) };
        Profile {
            frames: kept.iter().map(|&frame| renumbered(&mut frames[frame])).collect(),
            origins: kept,
            total: pick(&|row| main[row].total),
            own: pick(&|row| rounded(main[row].own, main[row].total)),
            spread: extremes.map(|all| {
                let [least, greatest] = [0, 1].map(|end| pick(&|row| all[row][end].0));
                let [least_rank, greatest_rank] = [0, 1].map(|end| rows.iter().map(|&row| all[row][end].1).collect());
                Spread { least, greatest, least_rank, greatest_rank }
            }),
            others: table.metrics().filter(|&number| number != MAIN).map(column).collect(),
            is_left_out,
            notes: self.notes(&headline),
            warnings: self.warnings,
            headline,
        }
    }
}

/// The listed frames, each after those around it, and by frame its position among them.
fn with_parents(listed: &[usize], frames: &[Frame]) -> (Vec<usize>, Vec<usize>) {
    let (mut kept, mut numbers) = (vec![0], vec![0; frames.len()]);
    for &frame in listed {
        let first = kept.len();
        kept.extend(outward(frame, frames).take_while(|&outer| numbers[outer] == 0));
        kept[first..].reverse();
        (first..kept.len()).for_each(|number| numbers[kept[number]] = number);
    }
    (kept, numbers)
}
