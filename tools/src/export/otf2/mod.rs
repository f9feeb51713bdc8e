//! The Open Trace Format 2. `NAME.otf2` is the anchor, `NAME.def` has the definitions, and the folder `NAME` the events.
#![allow(unsafe_code, reason = "libotf2 is a C library")]

mod definitions;
mod library;

use std::ffi::CString;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use anyhow::{Context, Result, bail};
use definitions::{CORRELATION, Definitions, Location};
use hashbrown::HashMap;
use library::{Functions, Handle, present};

use crate::timeline::{Arguments, Domain, Message, Name, Process, Sink, Timeline, Track, TrackKind};

const THREAD: u8 = 1;
const GPU_QUEUE: u8 = 2;

/// A rank that has no trace still needs a location, and two files for it.
const MOST_RANKS: u32 = 1 << 21;

pub(super) fn check() -> Result<()> {
    library::functions().map(drop)
}

/// Makes way for an archive, by removing what an earlier one has left. Returns its name without an extension.
fn prepare(path: &Path) -> std::io::Result<PathBuf> {
    let with = |stem: &Path, end: &str| PathBuf::from_iter([[stem.as_os_str(), end.as_ref()].join("".as_ref())]);
    let stem = match path.extension() {
        Some(end) if end == "otf2" && !path.is_dir() => path.with_extension(""),
        _ if path.is_dir() && !with(path, ".otf2").exists() => path.join("traces"),
        _ => path.to_owned(),
    };
    let stem = std::path::absolute(stem)?;
    stem.parent().map_or(Ok(()), fs::create_dir_all)?;
    let is_ours = |name: &str| {
        name.split_once('.').is_some_and(|(number, end)| number.parse::<u64>().is_ok() && ["evt", "def"].contains(&end))
    };
    let removed = super::ctf::remove_earlier(&stem, is_ours).and_then(|()| fs::remove_dir(&stem));
    for removed in [removed, fs::remove_file(with(&stem, ".otf2")), fs::remove_file(with(&stem, ".def"))] {
        removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    }
    Ok(stem)
}

pub(super) struct Otf2 {
    otf2: &'static Functions,
    archive: Handle,
    definitions: Definitions,
    /// By name: its region.
    regions: Vec<Option<u32>>,
    /// By track: its writer and its location.
    writers: HashMap<usize, (Handle, usize)>,
    /// The present process's rank.
    rank: Option<u32>,
    /// The times of the first event and of the latest.
    span: [u64; 2],
    has_epoch: bool,
}

impl Otf2 {
    pub fn create(path: &Path, timeline: &Timeline) -> Result<Otf2> {
        /// To write, to POSIX files, and without compression.
        const HOW: (u8, u8, u8) = (0, 1, 1);
        let otf2 = library::functions()?;
        let stem = prepare(path).with_context(|| {
            format!(
                "cannot write {}, which needs the folder {} to itself: choose another name",
                path.display(),
                path.with_extension("").display()
            )
        })?;
        let [folder, name] = [stem.parent().map(Path::as_os_str), stem.file_name()]
            .map(|part| CString::new(part.unwrap_or_default().as_bytes()));
        // The largest definition is a group of all ranks, at up to ten bytes for each.
        let ranks = timeline.processes.iter().filter_map(|process| process.rank).max().unwrap_or(0);
        let definition_chunk = (16 * u64::from(ranks)).clamp(1 << 20, 16 << 20);
        // SAFETY: the names are C strings, and the callbacks are static.
        let archive = unsafe {
            let archive =
                present((otf2.open)(folder?.as_ptr(), name?.as_ptr(), HOW.0, 1 << 18, definition_chunk, HOW.1, HOW.2))?;
            otf2.check((otf2.set_flush)(archive, &library::FLUSHING, null_mut()))?;
            otf2.check((otf2.set_memory)(archive, &library::MEMORY, null_mut()))?;
            otf2.check((otf2.set_serial)(archive))?;
            otf2.check((otf2.open_events)(archive))?;
            archive
        };
        let (definitions, regions, writers, rank) = Default::default();
        Ok(Otf2 {
            otf2,
            archive,
            definitions,
            regions,
            writers,
            rank,
            span: timeline.span,
            has_epoch: timeline.has_epoch,
        })
    }

    fn add_process(&mut self, name: &str, host: Option<&str>) {
        let names = [name, host.unwrap_or("unknown host")].map(|text| self.definitions.string(text));
        self.definitions.processes.push(names);
    }

    /// A location in the latest process, with its writer.
    fn add_location(&mut self, name: &str, kind: u8) -> Result<(Handle, usize)> {
        let (name, Definitions { locations, processes, .. }) = (self.definitions.string(name), &mut self.definitions);
        locations.push(Location { name, kind, process: processes.len() as u32 - 1, events: 0 });
        // SAFETY: the archive is open.
        Ok((
            present(unsafe { (self.otf2.event_writer)(self.archive, locations.len() as u64 - 1) })?,
            locations.len() - 1,
        ))
    }

    fn close_writer(&self, (writer, _): (Handle, usize)) -> Result<()> {
        // SAFETY: the writer is the archive's, and is not used again.
        self.otf2.check(unsafe { (self.otf2.close_event_writer)(self.archive, writer) })
    }

    fn note_rank(&mut self, rank: u32) -> Result<&mut Option<u64>> {
        if rank >= MOST_RANKS {
            bail!("the trace names rank {rank}, and otf2 is written for at most {MOST_RANKS} ranks");
        }
        let ranks = &mut self.definitions.ranks;
        ranks.resize(ranks.len().max(rank as usize + 1), None);
        Ok(&mut ranks[rank as usize])
    }

    /// The writer for the next event of a track.
    fn writer(&mut self, track: &Track, time: u64) -> Handle {
        let (writer, location) = self.writers[&track.index];
        self.definitions.locations[location].events += 1;
        self.span[1] = self.span[1].max(time);
        writer
    }

    fn region(&mut self, name: &Name) -> u32 {
        self.regions.resize(self.regions.len().max(name.id as usize + 1), None);
        *self.regions[name.id as usize].get_or_insert_with(|| {
            let [text, category] = [&*name.text, &name.category].map(|text| self.definitions.string(text));
            self.definitions.regions.push([text, category, (name.domain == Domain::Mpi).into()]);
            self.definitions.regions.len() as u32 - 1
        })
    }
}

impl Sink for Otf2 {
    fn process(&mut self, process: &Process) -> Result<()> {
        self.add_process(&process.name, process.host.as_deref());
        self.rank = process.rank;
        Ok(())
    }

    fn track(&mut self, track: &Track) -> Result<()> {
        if track.kind != TrackKind::Counter {
            let writer =
                self.add_location(&track.name, if track.kind == TrackKind::Queue { GPU_QUEUE } else { THREAD })?;
            self.writers.insert(track.index, writer);
            if let Some(rank) = self.rank.filter(|_| track.kind == TrackKind::Thread) {
                self.note_rank(rank)?.get_or_insert(writer.1 as u64);
            }
        }
        Ok(())
    }

    fn track_ends(&mut self, track: &Track) -> Result<()> {
        self.writers.remove(&track.index).map_or(Ok(()), |writer| self.close_writer(writer))
    }

    fn begin(&mut self, track: &Track, time: u64, name: &Name, _: Arguments<'_>) -> Result<()> {
        // SAFETY: the writer is open.
        self.otf2.check(unsafe { (self.otf2.enter)(self.writer(track, time), null_mut(), time, self.region(name)) })
    }

    fn end(&mut self, track: &Track, [_, time]: [u64; 2], name: &Name, _: Arguments<'_>) -> Result<()> {
        // SAFETY: the writer is open.
        self.otf2.check(unsafe { (self.otf2.leave)(self.writer(track, time), null_mut(), time, self.region(name)) })
    }

    fn message(&mut self, track: &Track, time: u64, message: &Message<'_>) -> Result<()> {
        let next = self.definitions.communicators.len() as u32 + 1;
        let communicator =
            message.members.map_or(0, |members| *self.definitions.communicators.entry_ref(members).or_insert(next));
        let highest = message.members.filter(|_| communicator == next).and_then(|members| members.iter().max());
        self.note_rank(highest.map_or(message.peer, |highest| message.peer.max(*highest)))?;
        let (write, writer) =
            (if message.is_sent { self.otf2.send } else { self.otf2.receive }, self.writer(track, time));
        // SAFETY: the writer is open.
        self.otf2.check(unsafe {
            write(writer, null_mut(), time, message.peer, communicator, message.tag as u32, message.size)
        })
    }

    fn launch(&mut self, track: &Track, time: u64, id: u64, _: Option<u64>) -> Result<()> {
        self.arrival(track, time, id)
    }

    /// The format has no flows, so both ends get a parameter.
    fn arrival(&mut self, track: &Track, time: u64, id: u64) -> Result<()> {
        // SAFETY: the writer is open.
        self.otf2
            .check(unsafe { (self.otf2.set_parameter)(self.writer(track, time), null_mut(), time, CORRELATION, id) })
    }

    fn finish(&mut self) -> Result<()> {
        // An archive needs a location, and so does each rank.
        let absent: Vec<_> = (0..self.definitions.ranks.len())
            .filter(|&rank| self.definitions.ranks[rank].is_none())
            .map(Some)
            .collect();
        for rank in absent.into_iter().chain(self.definitions.locations.is_empty().then_some(None)) {
            self.add_process(&rank.map_or("no process".to_owned(), |rank| format!("rank {rank}")), None);
            let writer = self.add_location("not traced", THREAD)?;
            if let Some(rank) = rank {
                self.definitions.ranks[rank] = Some(writer.1 as u64);
            }
            self.close_writer(writer)?;
        }
        let (otf2, archive) = (self.otf2, self.archive);
        // SAFETY: the archive is open until the last call.
        unsafe {
            otf2.check((otf2.close_events)(archive))?;
            otf2.check((otf2.open_definitions)(archive))?;
            for location in 0..self.definitions.locations.len() as u64 {
                otf2.check((otf2.close_definition_writer)(
                    archive,
                    present((otf2.definition_writer)(archive, location))?,
                ))?;
            }
            otf2.check((otf2.close_definitions)(archive))?;
            let date = self.has_epoch.then_some(self.span[0]);
            self.definitions.write(otf2, present((otf2.global_writer)(archive))?, self.span, date)?;
            otf2.check((otf2.close)(archive))
        }
    }
}
