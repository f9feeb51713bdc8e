//! Gathers rows into a profile.

use caliper_format::{Metadata, NodeId, Properties, Record, Tree, Value};
use hashbrown::{HashMap, HashSet};

use super::column::Column;
use super::{Profile, Region};
use crate::finder::{Finder, ValueLocation, Wanted};
use crate::format::abridge::Abridger;
use crate::format::fields::{Content, Selection, Shapes};
use crate::format::metric::{Merging, Metric};
use crate::{OUTSIDE, Query};

/// Makes a [`Profile`], in memory that does not grow with the number of rows.
#[derive(Debug)]
pub struct Profiler {
    selection: Selection,
    abridger: Abridger,
    /// Its slots are the path, the rank and the channel of `spot`.
    finder: Finder,
    shows_outside: bool,
    /// The name or title of the metric that is asked for.
    wanted: Option<String>,
    regions: Vec<Region>,
    by_name: HashMap<(usize, String), usize>,
    /// Where a node leads from a region.
    by_node: HashMap<(usize, NodeId), usize>,
    columns: Vec<Column>,
    column_numbers: HashMap<String, usize>,
    /// Each number's column and place, and for a mean over ranks the position of their count.
    shapes: Shapes<Vec<(usize, Content, Option<usize>)>>,
    /// By region: its rows.
    counts: Vec<f64>,
    ranks: HashSet<i64>,
    /// The counts of ranks that rows of no region have, by their names.
    outside: HashMap<String, f64>,
}

impl Profiler {
    /// The metric is the `wanted` one, or else the time, or else the first number that the query selects.
    pub fn new(query: &Query, path: &[String], wanted: Option<&str>) -> Profiler {
        let mut finder = Finder::default();
        for wanted in [Wanted::AnyOf(path.to_vec()), Wanted::name("mpi.rank"), Wanted::name("spot.channel")] {
            finder.slot(wanted);
        }
        let (by_name, by_node, columns, shapes, ranks, outside) = Default::default();
        Profiler {
            selection: Selection::new(query, query.selected.clone(), query.selects_everything(), path),
            abridger: Abridger::keeping(1),
            finder,
            shows_outside: path.iter().any(|name| name == OUTSIDE),
            wanted: wanted.map(|name| name.trim().to_lowercase()),
            regions: vec![Region::default()],
            by_name,
            by_node,
            columns,
            column_numbers: HashMap::new(),
            shapes,
            counts: vec![0.0],
            ranks,
            outside,
        }
    }

    fn child(&mut self, parent: usize, name: Value<'_>) -> usize {
        *self.by_name.entry((parent, name.to_string())).or_insert_with_key(|(_, name)| {
            self.regions.push(Region { parent, name: name.clone(), is_left_out: false });
            self.counts.push(0.0);
            self.regions.len() - 1
        })
    }

    /// What the record lists last is outermost.
    fn place(&mut self, row: Record<'_>, metadata: &Metadata) -> usize {
        let is_in_path = |(id, _): &(NodeId, _)| self.finder.answers(*id, metadata).iter().any(|(slot, _)| *slot == 0);
        let mut region = Vec::from_iter(row.values().filter(is_in_path))
            .into_iter()
            .rfold(0, |parent, (_, name)| self.child(parent, name));
        for &tip in row.nodes.iter().rev() {
            let (start, levels) = (region, self.finder.outward(tip, 0, metadata));
            let new: Vec<_> = levels
                .take_while(|level| self.by_node.get(&(start, *level)).inspect(|known| region = **known).is_none())
                .collect();
            for level in new.into_iter().rev() {
                region = self.child(region, metadata.node(level).value);
                self.by_node.insert((start, level), region);
            }
        }
        if region == 0 && self.shows_outside { self.child(0, "(no region)".into()) } else { region }
    }

    /// A row's rank, unless the row is of a time series, which repeats what the others say.
    fn rank_of(&self, row: Record<'_>, metadata: &Metadata) -> Option<Option<i64>> {
        let mut places = [ValueLocation::Missing; 3];
        self.finder.locate(row, metadata, &mut places);
        let [rank, channel] = [1, 2].map(|slot| places[slot].value(row, metadata));
        (channel != Some("timeseries".into())).then(|| rank.and_then(Value::as_integer).map(|rank| rank as i64))
    }

    /// The region that a row has been added to.
    pub(in crate::format) fn region_of(&mut self, row: Record<'_>, metadata: &Metadata) -> Option<usize> {
        self.rank_of(row, metadata)?;
        Some(self.place(row, metadata)).filter(|region| *region > 0)
    }

    /// Takes in a row.
    pub fn add(&mut self, row: Record<'_>, metadata: &Metadata) {
        [&mut self.finder, &mut self.selection.finder].into_iter().for_each(|finder| finder.catch_up(metadata));
        let Some(rank) = self.rank_of(row, metadata) else { return };
        let region @ 1.. = self.place(row, metadata) else {
            let named = row.values().map(|(id, value)| (&metadata.attribute(id).name, value));
            for (name, count) in named.filter(|(name, _)| name.starts_with("avg.count#")) {
                *self.outside.entry_ref(name).or_default() += count.as_double().unwrap_or(0.0);
            }
            return;
        };
        let Profiler { selection, abridger, columns, column_numbers, shapes, wanted, .. } = self;
        let numbers = shapes.get(row, || {
            let mut numbers = Vec::new();
            for field in selection.abridged_fields(row, metadata, abridger) {
                let alias =
                    metadata.described(field.attribute.id, Metadata::ALIAS).filter(|_| field.label == field.name);
                let (metric, title) =
                    (Metric(field.name), alias.map_or(field.label.to_owned(), |alias| alias.to_string()));
                let is_wanted = [field.name, &title].iter().any(|name| Some(name.to_lowercase()) == *wanted);
                let is_metric = metric.is_result()
                    || metric.seconds().is_some()
                    || field.attribute.properties.has(Properties::AGGREGATABLE);
                let is_chosen = field.selected.is_some() && field.name != "mpi.rank";
                if !field.attribute.value_type.is_number()
                    || !(is_wanted || is_chosen || is_metric && !selection.is_incidental(&field))
                {
                    continue;
                }
                let is_in_microseconds = field.name == field.attribute.name
                    && metadata.described(field.attribute.id, "time.unit") == Some("usec".into());
                let column = *column_numbers.entry_ref(field.name).or_insert_with(|| {
                    let of_ranks =
                        (is_wanted || columns.is_empty() || metric.rank_as_time().is_some()).then(HashMap::new);
                    let seconds = metric.seconds().map(|seconds| if is_in_microseconds { 1e-6 } else { seconds });
                    columns.push(Column {
                        name: field.name.to_owned(),
                        title,
                        unit: metadata.described(field.attribute.id, Metadata::UNIT).map(|unit| unit.to_string()),
                        seconds,
                        merging: metric.merging(),
                        values: Vec::new(),
                        of_ranks,
                    });
                    columns.len() - 1
                });
                let count = metric.count_of_ranks().and_then(|name| {
                    row.value_types().position(|(attribute, _)| metadata.attribute(attribute).name == name)
                });
                numbers.push((column, field.content, count));
            }
            let bytes = size_of_val(&numbers[..]);
            (numbers, bytes)
        });
        for (column, content, count) in numbers {
            let weight = count.and_then(|position| row.value(position).as_double()).unwrap_or(1.0);
            let value = content.single(row, metadata).and_then(Value::as_double).filter(|value| value.is_finite());
            if let Some(value) = value {
                columns[*column].add(region, rank, value, weight);
            }
        }
        self.ranks.extend(rank);
        self.counts[region] += 1.0;
    }

    /// Where the times are sums over threads: the numbers for the time on the clock, without the regions.
    pub fn elapsed(&self) -> Option<Profile> {
        Some(self.numbers(Some(self.columns.iter().find(|column| Metric(&column.name).is_elapsed())?)))
    }

    fn merged(&self, column: &Column) -> Vec<f64> {
        column.merged(self.regions.len(), column.ranks(&self.outside))
    }

    /// The titles of all metrics.
    pub fn titles(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.title.as_str())
    }

    fn chosen(&self) -> Option<&Column> {
        if let Some(wanted) = &self.wanted {
            return self
                .columns
                .iter()
                .find(|column| [&column.name, &column.title].iter().any(|name| name.to_lowercase() == *wanted));
        }
        let time = self
            .columns
            .iter()
            .filter_map(|column| Some((Metric(&column.name).rank_as_time()?, column)))
            .min_by_key(|(rank, _)| *rank);
        let named = self
            .selection
            .named
            .iter()
            .find_map(|selected| self.columns.iter().find(|column| column.name == selected.name));
        time.map(|(_, column)| column)
            .or(named)
            .or_else(|| self.columns.iter().find(|column| Metric(&column.name).is_additive()))
    }

    /// The totals and the own values, from a metric's numbers.
    fn completed(&self, metric: Metric<'_>, values: Vec<f64>) -> [Vec<f64>; 2] {
        let (mut total, mut own, mut inside) = (values.clone(), values, vec![0.0; self.regions.len()]);
        let is_additive = metric.is_additive() || metric.is_inclusive() && metric.seconds().is_some();
        for (number, region) in self.regions.iter().enumerate().rev() {
            (total[number], own[number]) = match own[number] {
                value if value.is_nan() => (inside[number], 0.0),
                value if !is_additive => (value, value),
                value if metric.is_inclusive() => (value, (value - inside[number]).max(0.0)),
                value => (value + inside[number], value),
            };
            inside[region.parent] += total[number];
        }
        [total, own]
    }

    /// From the rows of each rank, or from the columns that a report across ranks has.
    fn spread(&self, column: &Column) -> Option<[Vec<f64>; 2]> {
        let (count, metric) = (self.regions.len(), Metric(&column.name));
        if let Some(rest) = column.name.strip_prefix("avg#").filter(|_| metric.is_inclusive()) {
            let other = |operator| self.columns.iter().find(|other| other.name == format!("{operator}#{rest}"));
            let ([mut least, greatest], ranks) =
                ([other("min")?, other("max")?].map(|other| self.merged(other)), column.ranks(&self.outside));
            let lacking = least.iter_mut().zip(&column.values).filter(|(_, (_, present))| Some(*present) < ranks);
            lacking.for_each(|(least, _)| *least *= 0.0);
            return Some([least, greatest]);
        }
        let mut entries = Vec::from_iter(column.of_ranks.iter().flatten());
        entries.sort_unstable_by_key(|(place, _)| **place);
        let totals = entries.chunk_by(|left, right| left.0.0 == right.0.0).map(|of_rank| {
            let mut values = vec![f64::NAN; count];
            of_rank.iter().for_each(|((_, region), value)| values[*region] = **value);
            let [total, _] = self.completed(metric, values);
            [total.clone(), total]
        });
        let both = |one: Vec<f64>, other: Vec<f64>, pick: fn(f64, f64) -> f64| {
            one.into_iter().zip(other).map(|(one, other)| pick(one, other)).collect()
        };
        totals.reduce(|[least, greatest], [low, high]| [both(least, low, f64::min), both(greatest, high, f64::max)])
    }

    /// The profile of all rows so far, which are then forgotten. Later rows must be of the same tree.
    pub fn take(&mut self) -> Profile {
        let numbers = self.numbers(self.chosen());
        (self.by_name, self.by_node, self.columns, self.column_numbers, self.ranks, self.outside) = Default::default();
        self.shapes.clear();
        self.counts = vec![0.0];
        Profile { regions: std::mem::replace(&mut self.regions, vec![Region::default()]), ..numbers }
    }

    fn numbers(&self, column: Option<&Column>) -> Profile {
        let (metric, unit) =
            (Metric(column.map_or("count", |column| &column.name)), column.and_then(|column| column.seconds));
        let of_ranks =
            column.filter(|column| column.merging == Merging::Sum).and_then(|column| column.of_ranks.as_ref());
        let ranks: HashSet<i64> = of_ranks.into_iter().flatten().map(|((rank, _), _)| *rank).collect();
        let scaled = |values: Vec<f64>, ranks: usize| {
            values.into_iter().map(|value| value * unit.unwrap_or(1.0) / ranks as f64).collect()
        };
        let values = column.map_or_else(|| self.counts.clone(), |column| self.merged(column));
        let [total, own] = self.completed(metric, scaled(values, ranks.len().max(1)));
        let differs =
            |[least, greatest]: &[Vec<f64>; 2]| least.iter().zip(greatest).any(|(least, greatest)| least < greatest);
        let is_other = |other: &&Column| {
            other.name != metric.0
                && (unit.is_none()
                    || Metric(&other.name).is_elapsed()
                    || Metric(&other.name).base() != metric.base() && other.seconds.is_none())
                && Metric(&other.name).base() != "aggregate.slot"
        };
        let title =
            |other: &Column| other.title.clone() + if other.unit.as_deref() == Some("sec") { " (s)" } else { "" };
        Profile {
            metric: column.map(|column| column.title.clone()),
            is_time: unit.is_some(),
            total,
            own,
            spread: column
                .and_then(|column| self.spread(column))
                .filter(differs)
                .map(|spread| spread.map(|values| scaled(values, 1))),
            rank: self.ranks.iter().next().copied().filter(|_| self.ranks.len() == 1),
            others: self.columns.iter().filter(is_other).map(|other| (title(other), self.merged(other))).collect(),
            regions: Vec::new(),
        }
    }
}
