//! What the globals say about the runs.

use std::collections::BTreeMap;

use caliper_format::{Metadata, Properties, Record, globals};

use crate::overview::names;

/// The values of each global, in the order in which they came, and each once.
#[derive(Debug, Default)]
pub struct Facts(pub BTreeMap<String, Vec<String>>);

impl Facts {
    /// Adds the globals of a stream.
    pub fn add(&mut self, record: Record<'_>, metadata: &Metadata) {
        let mut entries = Vec::from_iter(record.entries(metadata));
        let in_tree = entries.len() - record.values().len();
        entries[..in_tree].reverse();
        for (attribute, value) in entries {
            let (attribute, text) = (metadata.attribute(attribute), value.to_string());
            if !attribute.properties.has(Properties::HIDDEN) {
                self.add_value(&attribute.name, text);
            }
        }
    }

    fn add_value(&mut self, name: &str, text: String) {
        /// More would not be read.
        const MOST_VALUES: usize = 32;
        let values = self.0.entry(name.to_owned()).or_default();
        values.extend((values.len() < MOST_VALUES && !values.contains(&text)).then_some(text));
    }

    /// Adds those of other streams.
    pub(crate) fn extend(&mut self, other: Facts) {
        other.0.into_iter().for_each(|(name, values)| values.into_iter().for_each(|text| self.add_value(&name, text)));
    }

    pub(crate) fn values(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// A sentence for each reason why the numbers are not of all that happened.
    pub fn warnings(&self) -> Vec<String> {
        let ending = |reason: &String| match reason.as_str() {
            "checkpoint" => {
                Some("The data is from a checkpoint: the run was killed after that, or is not over.".to_owned())
            }
            "MPI_Abort" => Some("The run was cut off by MPI_Abort.".to_owned()),
            signal if signal.starts_with("SIG") => Some(format!("The run was cut off by {signal}.")),
            _ => None,
        };
        let mut warnings: Vec<_> = self.values(globals::END_REASON).iter().filter_map(ending).collect();
        for (name, counts) in &self.0 {
            let dropped = name.strip_prefix("cali.dropped.");
            warnings.extend(dropped.map(|what| format!("The run has dropped {} {what}.", counts.join(" and "))));
        }
        warnings.extend(self.values(globals::UNMEASURED).iter().cloned());
        warnings
    }
}

/// What the model needs of the globals of a stream, or of several that a query has combined.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    pub streams: usize,
    pub elapsed: Option<f64>,
    pub cpu: Option<f64>,
    pub unrecorded: Option<f64>,
    /// How many ranks its rows are of, if it says so.
    pub ranks: Option<f64>,
    /// How many processes they can be of at most, if that is known.
    pub most_processes: Option<f64>,
    /// For several streams, of how many processes `unrecorded` is the mean.
    processes: Option<f64>,
    channel: Option<String>,
    pub rank: Option<i64>,
    pub world_size: Option<usize>,
    /// When its channel began, which a forked child shares, and the id of its process.
    pub start: Option<[u64; 2]>,
    pub pid: Option<u64>,
    /// Whether its records are still to come.
    pub is_early: bool,
    /// Whether it is an overview, whose sums are means over its ranks, and whose rows have all of the run.
    pub is_overview: bool,
    /// How many samples a thread has in a second.
    pub frequency: Option<f64>,
}

impl Origin {
    pub fn of(record: Record<'_>, metadata: &Metadata) -> Origin {
        let named = |name: &'static str| {
            let entries = record.entries(metadata).filter(move |(id, _)| metadata.attribute(*id).name == name);
            entries.map(|(_, value)| value)
        };
        let numbers = |name| named(name).filter_map(|value| value.as_double()).filter(|number| number.is_finite());
        // A query that has combined runs has kept the values of each.
        let only = |name| numbers(name).next().filter(|first| numbers(name).all(|other| other == *first));
        let copies = numbers(globals::ELAPSED).count() as f64;
        let size = numbers(globals::RANKS).chain(numbers("mpi.world.size")).reduce(f64::max);
        let is_overview = named(names::VERSION).next().is_some();
        Origin {
            streams: copies.max(1.0) as usize,
            elapsed: only(globals::ELAPSED),
            cpu: only(globals::CPU),
            unrecorded: if is_overview { Some(0.0) } else { only(globals::UNRECORDED) },
            ranks: only(globals::RANKS).filter(|ranks| *ranks >= 1.0 && copies <= 1.0),
            most_processes: size.or((copies > 0.0).then_some(1.0)).map(|size| size * copies.max(1.0)),
            rank: only("mpi.rank").or(only(globals::RANK)).map(|rank| rank as i64),
            world_size: only("mpi.world.size").map(|size| size as usize),
            start: only("starttime.sec").zip(only("starttime.nsec")).map(|(sec, nsec)| [sec as u64, nsec as u64]),
            pid: only(globals::PID).map(|pid| pid as u64),
            channel: named("cali.channel").next().map(|name| name.to_string()),
            processes: None,
            is_early: named(globals::END_REASON).any(|reason| reason == globals::INCOMPLETE.into()),
            is_overview,
            frequency: named("sample.frequency")
                .find_map(|value| value.to_string().parse().ok())
                .filter(|hz| *hz > 0.0),
        }
    }

    /// How many processes its rows are of, as far as its globals say.
    pub fn processes(&self) -> f64 {
        self.processes.or(self.ranks).unwrap_or(1.0)
    }

    /// For globals that were written before the records that follow.
    pub fn without_times(self) -> Origin {
        Origin { elapsed: None, cpu: None, unrecorded: None, is_early: false, ..self }
    }

    /// Whether both streams are of one channel: of several flushes, or of a process and its forked child.
    pub fn is_continued_by(&self, other: &Origin) -> bool {
        self.start.is_some() && (self.start, self.rank, &self.channel) == (other.start, other.rank, &other.channel)
    }

    /// That of two such streams.
    pub fn followed_by(self, later: Origin) -> Origin {
        let greater = |one: Option<f64>, other| Some(one?.max(other?));
        Origin {
            elapsed: greater(self.elapsed, later.elapsed),
            cpu: if self.pid == later.pid { greater(self.cpu, later.cpu) } else { sum(self.cpu, later.cpu) },
            unrecorded: sum(self.unrecorded, later.unrecorded),
            ..later
        }
    }

    /// That of the rows which a query has made of the records of all these streams.
    pub fn of_all(origins: impl Iterator<Item = Origin>) -> Origin {
        let mut apart: Vec<Origin> = Vec::new();
        for origin in origins.map(|origin| if origin.is_early { origin.without_times() } else { origin }) {
            let before = apart.pop_if(|before| before.is_continued_by(&origin));
            apart.push(if let Some(before) = before { before.followed_by(origin) } else { origin });
        }
        apart.into_iter().reduce(Origin::combined_with).unwrap_or_default()
    }

    fn combined_with(self, other: Origin) -> Origin {
        let [own, others] = [&self, &other].map(|origin| origin.unrecorded.map(|mean| mean * origin.processes()));
        let processes = self.processes() + other.processes();
        Origin {
            streams: self.streams + other.streams,
            ranks: sum(self.ranks, other.ranks),
            most_processes: sum(self.most_processes, other.most_processes),
            unrecorded: sum(own, others).map(|total| total / processes),
            processes: Some(processes),
            world_size: self.world_size.filter(|_| self.world_size == other.world_size),
            ..Origin::default()
        }
    }
}

fn sum(one: Option<f64>, other: Option<f64>) -> Option<f64> {
    Some(one? + other?)
}
