//! Makes the data of any number of ranks from that of a real one.
//!
//! Each rank's times are 80 to 100% of the real ones. It has its own process, a host that it shares with 127 others, its
//! own files where the real rank's have `rank` in their names, and its own edges of the heap's levels. It lacks one sampled
//! row in four, and has the others at any of 8 lines.

use std::collections::BTreeMap;

use caliper_format::{Metadata, Node, NodeId, Properties, RecordBuf, Records, Tree, Type, Value};
use caliper_profile::overview::names::{self, messages};
use caliper_profile::ranks::block_size;
use caliper_query::Position;
use caliper_services::RankData;

/// To whom each rank sends one message, of [`MESSAGE_BYTES`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    None,
    /// Its six neighbours in a periodic grid.
    Halo,
    AllToAll,
}

pub const MESSAGE_BYTES: u64 = 4096;

/// How an attribute's values differ between ranks.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Rank,
    Size,
    Block,
    Process,
    Host,
    File,
    Line,
    Edge,
    /// A row with it is left out.
    Message,
    Same,
    /// Doubles are scaled.
    Amount,
}

impl Role {
    fn of(name: &str) -> Role {
        match name {
            "rank.number" | "mpi.rank" | "process.rank" | "ranks.slowest" | caliper_format::globals::RANK => Role::Rank,
            "rank.count" | "mpi.world.size" => Role::Size,
            "ranks.first" => Role::Block,
            "process.id" | "cali.run.pid" => Role::Process,
            "file.path" => Role::File,
            "sample.line" => Role::Line,
            "heap.from" | "heap.until" => Role::Edge,
            _ if name.ends_with(".host") || name == "hostname" => Role::Host,
            _ if name.starts_with("messages.") => Role::Message,
            _ if [".elapsed", ".from", ".until", ".count", ".calls", ".bytes"]
                .iter()
                .any(|end| name.ends_with(end)) =>
            {
                Role::Same
            }
            _ => Role::Amount,
        }
    }
}

/// A job whose ranks are like one.
pub struct Job {
    real: RankData,
    /// By attribute.
    roles: Vec<Role>,
    pub size: u32,
    pattern: Pattern,
}

/// The rank that is being made.
struct Rank<'a> {
    job: &'a Job,
    number: u32,
    random: fastrand::Rng,
    factor: f64,
    metadata: Metadata,
    text: String,
}

impl Job {
    pub fn new(real: RankData, size: u32, pattern: Pattern) -> Job {
        let roles = real.metadata.attributes().iter().map(|attribute| Role::of(&attribute.name)).collect();
        Job { real, roles, size, pattern }
    }

    fn role(&self, attribute: NodeId) -> Role {
        self.roles[self.real.metadata.attribute(attribute).index]
    }

    pub fn at(&self, rank: u32) -> Position {
        Position { rank, size: self.size }
    }

    /// By the first rank of a block: how many messages a rank sends there.
    fn sent_by(&self, rank: u32) -> BTreeMap<u32, u64> {
        let (size, block, mut sent) = (self.size, block_size(self.size), BTreeMap::new());
        let side = (1..).find(|side| side * side * side >= size).unwrap_or(1);
        match self.pattern {
            Pattern::None => {}
            Pattern::Halo => {
                for step in [1, side, side * side].map(|step| step % size) {
                    for to in [(rank + step) % size, (rank + size - step) % size] {
                        *sent.entry(to - to % block).or_default() += 1;
                    }
                }
            }
            Pattern::AllToAll => {
                sent.extend((0..size).step_by(block as usize).map(|to| (to, block.min(size - to).into())))
            }
        }
        sent
    }

    /// It is the same at each call.
    pub fn data_of(&self, number: u32) -> RankData {
        let mut random = fastrand::Rng::with_seed(number.into());
        let (factor, metadata) = (1.0 - random.f64() / 5.0, self.real.metadata.clone());
        let mut rank = Rank { job: self, number, random, factor, metadata, text: String::new() };
        let (mut records, globals) = (rank.varied(&self.real.records), rank.varied(&self.real.globals));
        let (mut metadata, mut record, sent) = (rank.metadata, RecordBuf::default(), self.sent_by(number));
        if !sent.is_empty() {
            let attribute = metadata.create_attribute(names::KIND, Type::String, Properties::SKIP_EVENTS, &[]);
            record.nodes.push(metadata.intern(Node { attribute, parent: None, value: messages::KIND.into() }));
            let from = u64::from(number - number % block_size(self.size));
            let attributes =
                messages::NUMBERS.map(|name| metadata.create_attribute(name, Type::Uint, Properties::AS_VALUE, &[]));
            for (to, count) in sent {
                record.truncate(0);
                let values = [from, to.into(), count, count * MESSAGE_BYTES];
                attributes.iter().zip(values).for_each(|(&attribute, value)| record.push(attribute, value.into()));
                records.push(record.view());
            }
        }
        RankData { metadata, records, globals }
    }
}

impl Rank<'_> {
    /// With the tree, since the value may lie in the rank's own text.
    fn value<'a>(&'a mut self, attribute: NodeId, real: Value<'a>) -> (Value<'a>, &'a mut Metadata) {
        let Rank { job, number, random, factor, metadata, text } = self;
        let whole = |own: u32| Value::from_parts(real.value_type(), own.into(), &[]);
        let mut named = |new: String| {
            *text = new;
            None
        };
        let value = match (job.role(attribute), real) {
            (Role::Rank, Value::Uint(_) | Value::Int(_)) => Some(whole(*number)),
            (Role::Size, Value::Uint(_) | Value::Int(_)) => Some(whole(job.size)),
            (Role::Block, Value::Uint(_)) => Some(whole(*number - *number % block_size(job.size))),
            (Role::Process, Value::Uint(_)) => Some(whole(random.u32(1000..4_000_000))),
            (Role::Host, _) => named(format!("node{:04}", *number / 128)),
            (Role::File, _) => named(real.to_string().replace("rank", &format!("rank{number}"))),
            (Role::Line, _) => named(format!("{real}{}", random.u8(..8))),
            (Role::Edge, Value::Double(time)) => Some(Value::Double(time + (1.0 - *factor) / 100.0)),
            (Role::Amount, Value::Double(amount)) => Some(Value::Double(amount * *factor)),
            _ => Some(real),
        };
        (value.unwrap_or(text.as_str().into()), metadata)
    }

    fn node(&mut self, id: NodeId) -> NodeId {
        let real = self.job.real.metadata.node(id);
        let parent = real.parent.map(|parent| self.node(parent));
        let (value, metadata) = self.value(real.attribute, real.value);
        if (parent, value) == (real.parent, real.value) { id } else { metadata.intern(Node { parent, value, ..real }) }
    }

    fn varied(&mut self, real: &Records) -> Records {
        let (job, mut records, mut record) = (self.job, Records::default(), RecordBuf::default());
        let sampled = job.real.metadata.find_attribute(names::sample::TIME).map(|attribute| attribute.id);
        for row in real.iter() {
            let mut attributes = row.value_types().map(|(attribute, _)| attribute);
            if attributes.any(|id| job.role(id) == Role::Message || Some(id) == sampled && self.random.u8(..4) == 0) {
                continue;
            }
            record.clear();
            record.leading = row.leading;
            record.nodes.extend(row.nodes.iter().map(|&tip| self.node(tip)));
            row.values().for_each(|(attribute, value)| record.push(attribute, self.value(attribute, value).0));
            records.push(record.view());
        }
        records
    }
}
