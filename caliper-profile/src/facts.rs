//! What the globals say about the runs.

use std::collections::BTreeMap;

use caliper_format::{Metadata, Properties, Record, globals};

/// The values of each global, in the order in which they came, and each once.
#[derive(Debug, Default)]
pub struct Facts(pub BTreeMap<String, Vec<String>>);

impl Facts {
    /// Adds the globals of a stream.
    pub fn add(&mut self, record: Record<'_>, metadata: &Metadata) {
        /// More would not be read.
        const MOST_VALUES: usize = 32;
        let mut entries = Vec::from_iter(record.entries(metadata));
        let in_tree = entries.len() - record.values().len();
        entries[..in_tree].reverse();
        for (attribute, value) in entries {
            let (attribute, text) = (metadata.attribute(attribute), value.to_string());
            if !attribute.properties.has(Properties::HIDDEN) {
                let values = self.0.entry(attribute.name.clone()).or_default();
                values.extend((values.len() < MOST_VALUES && !values.contains(&text)).then_some(text));
            }
        }
    }

    fn values(&self, name: &str) -> &[String] {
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
    pub rank: Option<i64>,
    pub world_size: Option<usize>,
    /// What tells its process from others.
    pub start: Option<[u64; 3]>,
    /// Whether its records are still to come.
    pub is_early: bool,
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
        Origin {
            streams: copies.max(1.0) as usize,
            elapsed: only(globals::ELAPSED),
            cpu: only(globals::CPU),
            unrecorded: only(globals::UNRECORDED),
            ranks: only(globals::RANKS).filter(|ranks| *ranks >= 1.0 && copies <= 1.0),
            most_processes: size.or((copies > 0.0).then_some(1.0)).map(|size| size * copies.max(1.0)),
            rank: only("mpi.rank").map(|rank| rank as i64),
            world_size: only("mpi.world.size").map(|size| size as usize),
            start: only("starttime.sec")
                .zip(only("starttime.nsec"))
                .map(|(sec, nsec)| [sec, nsec, only(globals::PID).unwrap_or(0.0)].map(|part| part as u64)),
            is_early: named(globals::END_REASON).any(|reason| reason == globals::INCOMPLETE.into()),
        }
    }

    /// That of two streams of one process.
    pub fn followed_by(self, later: Origin) -> Origin {
        Origin { unrecorded: sum(self.unrecorded, later.unrecorded), ..later }
    }

    /// That of the rows which a query has made of the records of both.
    pub fn combined_with(self, other: Origin) -> Origin {
        if self.is_early || self.start.is_some() && self.start == other.start {
            return if self.is_early { other } else { self.followed_by(other) };
        }
        Origin {
            streams: self.streams + other.streams,
            ranks: sum(self.ranks, other.ranks),
            most_processes: sum(self.most_processes, other.most_processes),
            ..Origin::default()
        }
    }
}

fn sum(one: Option<f64>, other: Option<f64>) -> Option<f64> {
    Some(one? + other?)
}
