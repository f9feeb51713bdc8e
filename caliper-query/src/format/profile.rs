//! Rows of any recipe as one tree of regions, with the inclusive and the own value of one metric.

use caliper_format::{Metadata, NodeId, Properties, Record, Tree, Value};
use hashbrown::{HashMap, HashSet};

use super::fields::{Content, Selection, Shapes};
use super::metric::{Merging, Metric};
use crate::finder::{Finder, Place, Wanted};
use crate::{OUTSIDE, Query};

/// A place in the tree.
#[derive(Clone, Debug, Default)]
pub struct Region {
    /// The number of the one around it, which is less than its own.
    pub parent: usize,
    /// Its name.
    pub name: String,
}

/// Each list has an item for each region. Number 0 is the whole.
#[derive(Debug, Default)]
pub struct Profile {
    /// The tree.
    pub regions: Vec<Region>,
    /// The title of the metric, unless there is none and records are counted.
    pub metric: Option<String>,
    /// Whether the values are seconds.
    pub is_time: bool,
    /// With the regions inside. For several ranks it is their mean.
    pub total: Vec<f64>,
    /// Without those.
    pub own: Vec<f64>,
    /// The least and the greatest of the ranks' totals, if they differ anywhere.
    pub spread: Option<[Vec<f64>; 2]>,
    /// The rank, if the rows name just one.
    pub rank: Option<i64>,
    /// The other metrics, with their titles. One that a region lacks is NaN.
    pub others: Vec<(String, Vec<f64>)>,
}

impl Profile {
    /// The numbers of a region and of those around it, outermost first.
    pub fn path(&self, region: usize) -> Vec<usize> {
        let mut path: Vec<_> = std::iter::successors(Some(region), |&inner| Some(self.regions[inner].parent))
            .take_while(|&outer| outer > 0)
            .collect();
        path.reverse();
        path
    }
}

#[derive(Debug)]
struct Column {
    name: String,
    title: String,
    /// What turns a time into seconds.
    seconds: Option<f64>,
    merging: Merging,
    /// By region: what its rows have merged to, and their number.
    values: Vec<(f64, u32)>,
    /// By rank and region, if it may be the metric.
    of_ranks: Option<HashMap<(i64, usize), f64>>,
}

impl Column {
    fn add(&mut self, region: usize, rank: Option<i64>, value: f64) {
        self.values.resize(self.values.len().max(region + 1), (0.0, 0));
        let (known, count) = &mut self.values[region];
        *known = match self.merging {
            Merging::Least if *count > 0 => known.min(value),
            Merging::Greatest if *count > 0 => known.max(value),
            _ => *known + value,
        };
        *count = count.saturating_add(1);
        if let Some((of_ranks, rank)) = self.of_ranks.as_mut().zip(rank) {
            *of_ranks.entry((rank, region)).or_default() += value;
        }
    }

    fn merged(&self, regions: usize) -> Vec<f64> {
        let value =
            |&(value, count): &(f64, u32)| if self.merging == Merging::Mean { value / f64::from(count) } else { value };
        (0..regions)
            .map(|region| self.values.get(region).filter(|(_, count)| *count > 0).map_or(f64::NAN, value))
            .collect()
    }
}

/// Makes a [`Profile`], in memory that does not grow with the number of rows.
#[derive(Debug)]
pub struct Profiler {
    selection: Selection,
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
    shapes: Shapes<Vec<(usize, Content)>>,
    /// By region: its rows.
    counts: Vec<f64>,
}

impl Profiler {
    /// The metric is the `wanted` one, or else the time, or else the first number that the query selects.
    pub fn new(query: &Query, path: &[String], wanted: Option<&str>) -> Profiler {
        let mut finder = Finder::default();
        for wanted in [Wanted::AnyOf(path.to_vec()), Wanted::name("mpi.rank"), Wanted::name("spot.channel")] {
            finder.slot(wanted);
        }
        let (by_name, by_node, columns, shapes) = Default::default();
        Profiler {
            selection: Selection::new(query, query.selected.clone(), query.selects_everything(), path),
            finder,
            shows_outside: path.iter().any(|name| name == OUTSIDE),
            wanted: wanted.map(|name| name.trim().to_lowercase()),
            regions: vec![Region::default()],
            by_name,
            by_node,
            columns,
            shapes,
            counts: vec![0.0],
        }
    }

    fn child(&mut self, parent: usize, name: Value<'_>) -> usize {
        *self.by_name.entry((parent, name.to_string())).or_insert_with_key(|(_, name)| {
            self.regions.push(Region { parent, name: name.clone() });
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
            let (start, levels) = (
                region,
                std::iter::successors(self.finder.innermost(tip, 0), |&level| self.finder.outer(level, 0, metadata)),
            );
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

    /// Returns whether the row is of a region.
    pub fn add(&mut self, row: Record<'_>, metadata: &Metadata) -> bool {
        [&mut self.finder, &mut self.selection.finder].into_iter().for_each(|finder| finder.catch_up(metadata));
        let mut places = [Place::Missing; 3];
        self.finder.locate(row, metadata, &mut places);
        let [rank, channel] = [1, 2].map(|slot| places[slot].value(row, metadata));
        let region @ 1.. = (if channel == Some("timeseries".into()) { 0 } else { self.place(row, metadata) }) else {
            return false;
        };
        let Profiler { selection, columns, shapes, wanted, .. } = self;
        let numbers = shapes.get(row, || {
            let mut numbers = Vec::new();
            for field in selection.fields(row, metadata) {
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
                let column = columns.iter().position(|column| column.name == field.name).unwrap_or_else(|| {
                    let of_ranks =
                        (is_wanted || columns.is_empty() || metric.rank_as_time().is_some()).then(HashMap::new);
                    let seconds = metric.seconds().map(|seconds| if is_in_microseconds { 1e-6 } else { seconds });
                    columns.push(Column {
                        name: field.name.to_owned(),
                        title,
                        seconds,
                        merging: metric.merging(),
                        values: Vec::new(),
                        of_ranks,
                    });
                    columns.len() - 1
                });
                numbers.push((column, field.content));
            }
            numbers
        });
        let rank = rank.and_then(Value::as_integer).map(|rank| rank as i64);
        for (column, content) in numbers {
            let value = content.single(row, metadata).and_then(Value::as_double).filter(|value| value.is_finite());
            value.into_iter().for_each(|value| columns[*column].add(region, rank, value));
        }
        self.counts[region] += 1.0;
        true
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
            return Some([other("min")?, other("max")?].map(|other| other.merged(count)));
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

    /// The profile of all rows so far.
    pub fn finish(self) -> Profile {
        let (count, column) = (self.regions.len(), self.chosen());
        let (metric, unit) =
            (Metric(column.map_or("count", |column| &column.name)), column.and_then(|column| column.seconds));
        let of_ranks =
            column.filter(|column| column.merging == Merging::Sum).and_then(|column| column.of_ranks.as_ref());
        let ranks: HashSet<i64> = of_ranks.into_iter().flatten().map(|((rank, _), _)| *rank).collect();
        let scaled = |values: Vec<f64>, ranks: usize| {
            values.into_iter().map(|value| value * unit.unwrap_or(1.0) / ranks as f64).collect()
        };
        let values = column.map_or_else(|| self.counts.clone(), |column| column.merged(count));
        let [total, own] = self.completed(metric, scaled(values, ranks.len().max(1)));
        let differs =
            |[least, greatest]: &[Vec<f64>; 2]| least.iter().zip(greatest).any(|(least, greatest)| least < greatest);
        let is_other = |other: &&Column| {
            other.name != metric.0
                && (unit.is_none() || Metric(&other.name).base() != metric.base() && other.seconds.is_none())
                && Metric(&other.name).base() != "aggregate.slot"
        };
        Profile {
            metric: column.map(|column| column.title.clone()),
            is_time: unit.is_some(),
            total,
            own,
            spread: column
                .and_then(|column| self.spread(column))
                .filter(differs)
                .map(|spread| spread.map(|values| scaled(values, 1))),
            rank: ranks.iter().next().copied().filter(|_| ranks.len() == 1),
            others: self
                .columns
                .iter()
                .filter(is_other)
                .map(|other| (other.title.clone(), other.merged(count)))
                .collect(),
            regions: self.regions,
        }
    }
}
