//! The Common Trace Format 1.8: a folder with a file of packets for each track, and `ctf.tsdl`, which describes them.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use caliper_services::close;
use hashbrown::HashMap;
use uuid::Uuid;

use crate::timeline::{Arguments, Message, Name, Process, Sink, Timeline, Track};

const MAGIC: u32 = 0xC1FC_1FC1;
const PACKET: usize = 64 << 10;
const STREAM: &str = "stream_";

/// The ids of the events.
#[derive(Clone, Copy)]
enum Event {
    Begin,
    End,
    Instant,
    Counter,
    Send,
    Receive,
    Launch,
    Arrival,
}

/// The events of a packet that is not written yet, and the times of the first and the last.
#[derive(Default)]
struct Packet {
    events: Vec<u8>,
    span: [u64; 2],
}

fn push_text(out: &mut Vec<u8>, text: &str) {
    out.extend(text.bytes().map(|byte| if byte == 0 { b' ' } else { byte }).chain([0]));
}

/// Removes the files of an earlier output from a folder, and no others.
pub(super) fn remove_earlier(folder: &Path, is_ours: impl Fn(&str) -> bool) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(&is_ours) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

pub(super) struct Ctf {
    folder: PathBuf,
    uuid: Uuid,
    start: u64,
    process: String,
    packets: HashMap<usize, Packet>,
}

impl Ctf {
    pub fn create(folder: &Path, timeline: &Timeline) -> Result<Ctf> {
        let (uuid, start) = (Uuid::new_v4(), timeline.span[0]);
        let description = match timeline.has_epoch {
            true => "Caliper's clock, set by the system's time when each process started",
            false => "Caliper's clock. The trace does not say when it started, so that is put at the Unix epoch",
        };
        let fields = [
            ("@TRACE_UUID@", uuid.to_string()),
            ("@CLOCK_UUID@", Uuid::new_v4().to_string()),
            ("@VERSION@", caliper::VERSION.to_owned()),
            ("@DESCRIPTION@", description.to_owned()),
            ("@SECONDS@", (start / 1_000_000_000).to_string()),
            ("@CYCLES@", (start % 1_000_000_000).to_string()),
        ];
        let metadata =
            fields.iter().fold(include_str!("ctf.tsdl").to_owned(), |text, (field, value)| text.replace(field, value));
        let is_stream = |name: &str| name.strip_prefix(STREAM).is_some_and(|number| number.parse::<u64>().is_ok());
        fs::create_dir_all(folder)
            .and_then(|()| remove_earlier(folder, is_stream))
            .and_then(|()| File::create(folder.join("metadata")))
            .and_then(|mut file| file.write_all(metadata.as_bytes()).and_then(|()| close(file)))
            .with_context(|| format!("cannot write the folder {}", folder.display()))?;
        Ok(Ctf { folder: folder.to_owned(), uuid, start, process: String::new(), packets: HashMap::new() })
    }

    /// The file is opened for each packet, since a thread can have more tracks than a process can have files.
    fn write(&self, track: &Track, Packet { events, span }: &Packet) -> Result<()> {
        let mut context = [track.process, track.thread].map(u32::to_le_bytes).concat();
        [&self.process, &track.name].into_iter().for_each(|text| push_text(&mut context, text));
        let mut packet =
            [&MAGIC.to_le_bytes()[..], self.uuid.as_bytes(), &[0; 4], &(track.index as u64).to_le_bytes()].concat();
        let bits = 8 * (packet.len() + 4 * 8 + context.len() + events.len()) as u64;
        packet.extend([span[0], span[1], bits, bits].into_iter().flat_map(u64::to_le_bytes));
        let path = self.folder.join(format!("{STREAM}{}", track.index));
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(&[&packet[..], &context, events].concat()).and_then(|()| close(file)))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    #[inline]
    fn event(&mut self, track: &Track, event: Event, time: u64, fields: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let (packet, time) = (self.packets.entry(track.index).or_default(), time - self.start);
        packet.span = [if packet.events.is_empty() { time } else { packet.span[0] }, time];
        packet.events.push(event as u8);
        packet.events.extend(time.to_le_bytes());
        fields(&mut packet.events);
        if packet.events.len() >= PACKET { self.track_ends(track) } else { Ok(()) }
    }

    fn region(&mut self, track: &Track, event: Event, time: u64, name: &Name) -> Result<()> {
        self.event(track, event, time, |out| {
            [&*name.text, &name.category].into_iter().for_each(|text| push_text(out, text))
        })
    }
}

impl Sink for Ctf {
    fn process(&mut self, process: &Process) -> Result<()> {
        self.process.clone_from(&process.name);
        Ok(())
    }

    fn track_ends(&mut self, track: &Track) -> Result<()> {
        self.packets.remove(&track.index).map_or(Ok(()), |packet| self.write(track, &packet))
    }

    fn begin(&mut self, track: &Track, time: u64, name: &Name, _: Arguments<'_>) -> Result<()> {
        self.region(track, Event::Begin, time, name)
    }

    fn end(&mut self, track: &Track, [_, time]: [u64; 2], name: &Name, _: Arguments<'_>) -> Result<()> {
        self.region(track, Event::End, time, name)
    }

    fn instant(&mut self, track: &Track, time: u64, name: &Name, _: Arguments<'_>) -> Result<()> {
        self.event(track, Event::Instant, time, |out| push_text(out, &name.text))
    }

    fn counter(&mut self, track: &Track, time: u64, value: f64) -> Result<()> {
        self.event(track, Event::Counter, time, |out| {
            push_text(out, &track.name);
            out.extend(value.to_le_bytes());
        })
    }

    fn message(&mut self, track: &Track, time: u64, message: &Message<'_>) -> Result<()> {
        let fields =
            [&message.peer.to_le_bytes()[..], &message.tag.to_le_bytes(), &message.size.to_le_bytes()].concat();
        self.event(track, if message.is_sent { Event::Send } else { Event::Receive }, time, |out| out.extend(fields))
    }

    fn launch(&mut self, track: &Track, time: u64, id: u64, _: Option<u64>) -> Result<()> {
        self.event(track, Event::Launch, time, |out| out.extend(id.to_le_bytes()))
    }

    fn arrival(&mut self, track: &Track, time: u64, id: u64) -> Result<()> {
        self.event(track, Event::Arrival, time, |out| out.extend(id.to_le_bytes()))
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
