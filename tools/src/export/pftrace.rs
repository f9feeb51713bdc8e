//! Perfetto's format: a protobuf `Trace`, which is one `TracePacket` after another. The numbers are those of its fields.

use anyhow::Result;
use caliper_format::Value;
use hashbrown::HashMap;

use crate::command::Output;
use crate::timeline::{Arguments, Message, Name, Process, Sink, Track, TrackKind};

/// Appends fields. A general encoder would size each message in a pass of its own, and allocate its parts.
trait Fields {
    fn varint(&mut self, number: u64);
    fn number(&mut self, field: u64, number: impl Into<u64>);
    fn fixed(&mut self, field: u64, bits: u64);
    fn bytes(&mut self, field: u64, bytes: impl AsRef<[u8]>);
    fn message(&mut self, field: u64, fill: impl FnOnce(&mut Vec<u8>));
}

impl Fields for Vec<u8> {
    #[inline(always)]
    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
    }

    #[inline(always)]
    fn number(&mut self, field: u64, number: impl Into<u64>) {
        self.varint(field << 3);
        self.varint(number.into());
    }

    fn fixed(&mut self, field: u64, bits: u64) {
        self.varint(field << 3 | 1);
        self.extend(bits.to_le_bytes());
    }

    fn bytes(&mut self, field: u64, bytes: impl AsRef<[u8]>) {
        self.message(field, |out| out.extend_from_slice(bytes.as_ref()));
    }

    #[inline(always)]
    fn message(&mut self, field: u64, fill: impl FnOnce(&mut Vec<u8>)) {
        self.varint(field << 3 | 2);
        self.push(0);
        let start = self.len();
        fill(self);
        match self.len() - start {
            length @ ..0x80 => self[start - 1] = length as u8,
            length => {
                let mut prefix = Vec::new();
                prefix.varint(length as u64);
                self.splice(start - 1..start, prefix);
            }
        }
    }
}

const BEGIN: u8 = 1;
const END: u8 = 2;
const INSTANT: u8 = 3;
const COUNTER: u8 = 4;

/// Adds a `DebugAnnotation` to a `TrackEvent`.
fn annotate(event: &mut Vec<u8>, (name, value): (&str, Value<'_>)) {
    event.message(4, |annotation| {
        annotation.bytes(10, name);
        match value {
            Value::Bool(flag) => annotation.number(2, flag),
            Value::Uint(number) => annotation.number(3, number),
            Value::Int(number) => annotation.number(4, number as u64),
            Value::Double(number) => annotation.fixed(5, number.to_bits()),
            _ => annotation.bytes(6, value.to_string()),
        }
    });
}

/// Tracks and processes are numbered apart.
fn uuid(track: usize) -> u64 {
    2 * track as u64 + 1
}

/// Of each process, so many launches are remembered. The work of any later one is a chain of flows.
const MOST_LAUNCHES: usize = 1 << 20;

struct Launch {
    time: u64,
    track: u32,
    /// Whether some work has used its flow.
    is_taken: bool,
}

pub(super) struct Pftrace {
    output: Output,
    bytes: Vec<u8>,
    /// By name: whether it has been interned.
    is_known: Vec<bool>,
    /// A `TrackEvent` that is not written yet, so that a message can be added to it, with its time and track.
    event: Vec<u8>,
    waiting: Option<(u64, usize)>,
    /// By the id of the flow.
    launches: HashMap<u64, Launch>,
    /// The latest id of a flow that this format has made up. They count down.
    spare_flow: u64,
}

impl Pftrace {
    pub fn new(output: Output) -> Pftrace {
        let (bytes, is_known, event, waiting, launches) = Default::default();
        let mut trace = Pftrace { output, bytes, is_known, event, waiting, launches, spare_flow: u64::MAX };
        // The flag says that the sequence's interned names start here.
        Self::packet(&mut trace.bytes, |packet| packet.number(13, 1_u8));
        trace
    }

    #[inline(always)]
    fn packet(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
        out.message(1, |packet| {
            packet.number(10, 1_u8);
            fill(packet);
        });
    }

    #[inline]
    fn release(&mut self) -> Result<()> {
        if let Some((time, _)) = self.waiting.take() {
            Self::packet(&mut self.bytes, |packet| {
                packet.number(8, time);
                packet.bytes(11, &self.event);
            });
        }
        self.output.drain(&mut self.bytes, false)
    }

    /// Starts the next event.
    #[inline]
    fn start(&mut self, kind: u8, track: &Track, time: u64) -> Result<()> {
        self.release()?;
        self.waiting = Some((time, track.index));
        self.event.clear();
        self.event.number(9, kind);
        self.event.number(11, uuid(track.index));
        Ok(())
    }

    #[inline]
    fn start_named(&mut self, kind: u8, track: &Track, time: u64, name: &Name, arguments: Arguments<'_>) -> Result<()> {
        self.start(kind, track, time)?;
        self.is_known.resize(self.is_known.len().max(name.id as usize + 1), false);
        if !std::mem::replace(&mut self.is_known[name.id as usize], true) {
            self.intern(name);
        }
        self.event.number(3, name.id + 1);
        self.event.number(10, name.id + 1);
        arguments.iter().for_each(|argument| annotate(&mut self.event, argument));
        Ok(())
    }

    /// A name and its category get the same id, each in its own table.
    #[cold]
    fn intern(&mut self, name: &Name) {
        Self::packet(&mut self.bytes, |packet| {
            packet.message(12, |tables| {
                for (table, text) in [(1, &*name.category), (2, &name.text)] {
                    tables.message(table, |entry| {
                        entry.number(1, name.id + 1);
                        entry.bytes(2, text);
                    });
                }
            });
        });
    }

    fn describe(&mut self, uuid: u64, fill: impl FnOnce(&mut Vec<u8>)) {
        Self::packet(&mut self.bytes, |packet| {
            packet.message(60, |descriptor| {
                descriptor.number(1, uuid);
                fill(descriptor);
            });
        });
    }
}

impl Sink for Pftrace {
    fn process(&mut self, process: &Process) -> Result<()> {
        self.launches.clear();
        self.describe(2 * u64::from(process.id), |descriptor| {
            descriptor.message(3, |described| {
                described.number(1, process.id);
                described.bytes(6, &process.name);
            });
        });
        Ok(())
    }

    fn track(&mut self, track: &Track) -> Result<()> {
        self.describe(uuid(track.index), |descriptor| {
            if track.kind == TrackKind::Thread {
                return descriptor.message(4, |thread| {
                    thread.number(1, track.process);
                    thread.number(2, track.id);
                    thread.bytes(5, &track.name);
                });
            }
            descriptor.bytes(2, &track.name);
            descriptor.number(5, 2 * u64::from(track.process));
            if track.kind == TrackKind::Counter {
                descriptor.bytes(8, []);
            }
        });
        Ok(())
    }

    fn begin(&mut self, track: &Track, time: u64, name: &Name, arguments: Arguments<'_>) -> Result<()> {
        self.start_named(BEGIN, track, time, name, arguments)
    }

    fn end(&mut self, track: &Track, [_, time]: [u64; 2], _: &Name, arguments: Arguments<'_>) -> Result<()> {
        self.start(END, track, time)?;
        arguments.iter().for_each(|argument| annotate(&mut self.event, argument));
        Ok(())
    }

    fn instant(&mut self, track: &Track, time: u64, name: &Name, arguments: Arguments<'_>) -> Result<()> {
        self.start_named(INSTANT, track, time, name, arguments)
    }

    fn counter(&mut self, track: &Track, time: u64, value: f64) -> Result<()> {
        Self::packet(&mut self.bytes, |packet| {
            packet.number(8, time);
            packet.message(11, |event| {
                event.number(9, COUNTER);
                event.number(11, uuid(track.index));
                event.fixed(44, value.to_bits());
            });
        });
        self.output.drain(&mut self.bytes, false)
    }

    /// A flow leaves with the begin of a call, and arrives at an instant. Perfetto would turn one round that ends at a call
    /// which had begun earlier.
    fn message(&mut self, track: &Track, time: u64, message: &Message<'_>) -> Result<()> {
        if !message.is_sent || message.call.is_none_or(|began| self.waiting != Some((began, track.index))) {
            self.start(INSTANT, track, time)?;
            self.event.bytes(23, "message");
        }
        message.flow.into_iter().for_each(|flow| self.event.fixed(if message.is_sent { 47 } else { 48 }, flow));
        message.described().into_iter().for_each(|argument| annotate(&mut self.event, argument));
        // No other message goes with this event.
        self.release()
    }

    fn launch(&mut self, track: &Track, time: u64, id: u64, call: Option<u64>) -> Result<()> {
        let launch = Launch { time, track: track.index as u32, is_taken: false };
        if self.launches.len() < MOST_LAUNCHES && self.launches.insert(id, launch).is_some() {
            return Ok(());
        }
        if call.is_none_or(|began| self.waiting != Some((began, track.index))) {
            self.start(INSTANT, track, time)?;
            self.event.bytes(23, "launch");
        }
        self.event.fixed(47, id);
        self.release()
    }

    /// Perfetto chains all slices that have one id. So further work of a launch gets a flow of its own, from an instant
    /// in the call, which has been written by now.
    fn arrival(&mut self, _: &Track, _: u64, mut id: u64) -> Result<()> {
        if let Some(launch) = self.launches.get_mut(&id)
            && std::mem::replace(&mut launch.is_taken, true)
        {
            self.spare_flow -= 1;
            id = self.spare_flow;
            Self::packet(&mut self.bytes, |packet| {
                packet.number(8, launch.time);
                packet.message(11, |event| {
                    event.number(9, INSTANT);
                    event.number(11, uuid(launch.track as usize));
                    event.bytes(23, "launch");
                    event.fixed(47, id);
                });
            });
        }
        self.event.fixed(47, id);
        self.release()
    }

    fn finish(&mut self) -> Result<()> {
        self.release()?;
        self.output.drain(&mut self.bytes, true)
    }
}
