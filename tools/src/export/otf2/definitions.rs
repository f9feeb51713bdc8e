//! What the events of an archive refer to. It is written last, once all of it is known.

use std::ffi::CString;

use anyhow::Result;
use caliper_format::text::floor_char_boundary;
use hashbrown::HashMap;

use super::library::{Functions, Handle, NONE};

const PROCESS_GROUP: u8 = 1;
const FUNCTION_ROLE: u8 = 1;
const USER_PARADIGM: u8 = 1;
const MPI_PARADIGM: u8 = 4;
/// The group of each rank's location, and a group of positions in that.
const RANKS_GROUP: u8 = 4;
const COMMUNICATOR_GROUP: u8 = 5;

/// The one parameter, and its type.
pub(super) const CORRELATION: u32 = 0;
const UNSIGNED: u8 = 2;

/// A longer text would not fit in a chunk of definitions.
const LONGEST_TEXT: usize = 1 << 16;

#[derive(Debug)]
pub(super) struct Location {
    pub name: u32,
    pub kind: u8,
    pub process: u32,
    pub events: u64,
}

/// Each is referred to by its position.
#[derive(Debug, Default)]
pub(super) struct Definitions {
    strings: HashMap<String, u32>,
    /// The name, the description, and whether it is a function of MPI.
    pub regions: Vec<[u32; 3]>,
    /// The name, and that of the host.
    pub processes: Vec<[u32; 2]>,
    pub locations: Vec<Location>,
    /// The location of each rank of the world.
    pub ranks: Vec<Option<u64>>,
    /// The members of each but the world, which is number 0.
    pub communicators: HashMap<Vec<u32>, u32>,
}

impl Definitions {
    pub fn string(&mut self, text: &str) -> u32 {
        let next = self.strings.len() as u32;
        *self.strings.entry_ref(&text[..floor_char_boundary(text, LONGEST_TEXT)]).or_insert(next)
    }

    /// `span` is in nanoseconds, and `date` is its start since 1970.
    ///
    /// # Safety
    /// `writer` is the archive's writer of global definitions.
    pub unsafe fn write(&mut self, otf2: &Functions, writer: Handle, span: [u64; 2], date: Option<u64>) -> Result<()> {
        let [none, machine, node, world, other, correlation] =
            ["", "machine", "node", "MPI_COMM_WORLD", "communicator", "correlation_id"].map(|text| self.string(text));
        let mut strings = Vec::from_iter(&self.strings);
        strings.sort_by_key(|(_, id)| **id);
        let mut communicators: Vec<_> =
            self.communicators.iter().map(|(members, &id)| (id, other, members.clone())).collect();
        communicators.push((0, world, (0..self.ranks.len() as u32).collect()));
        communicators.sort();
        let mut hosts = HashMap::new();
        // SAFETY: the arguments are as the headers describe them, and each definition follows those that it refers to.
        unsafe {
            otf2.check((otf2.clock)(writer, 1_000_000_000, span[0], span[1] - span[0], date.unwrap_or(u64::MAX)))?;
            for (text, &id) in strings {
                otf2.check((otf2.string)(writer, id, CString::new(text.replace('\0', " "))?.as_ptr()))?;
            }
            otf2.check((otf2.parameter)(writer, CORRELATION, correlation, UNSIGNED))?;
            otf2.check((otf2.node)(writer, 0, machine, machine, NONE))?;
            for (id, &[name, host]) in (0..).zip(&self.processes) {
                let next = hosts.len() as u32 + 1;
                if *hosts.entry(host).or_insert(next) == next {
                    otf2.check((otf2.node)(writer, next, host, node, 0))?;
                }
                otf2.check((otf2.location_group)(writer, id, name, PROCESS_GROUP, hosts[&host], NONE))?;
            }
            for (id, location) in (0..).zip(&self.locations) {
                otf2.check((otf2.location)(
                    writer,
                    id,
                    location.name,
                    location.kind,
                    location.events,
                    location.process,
                ))?;
            }
            for (id, &[name, description, is_of_mpi]) in (0..).zip(&self.regions) {
                let paradigm = if is_of_mpi == 1 { MPI_PARADIGM } else { USER_PARADIGM };
                otf2.check((otf2.region)(writer, id, name, name, description, FUNCTION_ROLE, paradigm, 0, none, 0, 0))?;
            }
            if self.ranks.is_empty() {
                return Ok(());
            }
            let group = |id, kind, members: Vec<u64>| {
                otf2.check((otf2.group)(
                    writer,
                    id,
                    none,
                    kind,
                    MPI_PARADIGM,
                    0,
                    members.len() as u32,
                    members.as_ptr(),
                ))
            };
            group(0, RANKS_GROUP, self.ranks.iter().flatten().copied().collect())?;
            for (id, name, members) in communicators {
                group(id + 1, COMMUNICATOR_GROUP, members.into_iter().map(u64::from).collect())?;
                otf2.check((otf2.communicator)(writer, id, name, id + 1, NONE, 0))?;
            }
        }
        Ok(())
    }
}
