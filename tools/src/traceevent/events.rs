//! Writes the events. A region becomes one when it ends.

use anyhow::Result;
use caliper_core::EventKind;
use caliper_format::{Metadata, NodeId, Records, Value};
use hashbrown::HashMap;
use serde_json::json;

use super::Arguments;
use super::parts::{self, Key, Parts};
use super::reading::Reader;
use crate::command::Output;
use crate::json::{InnerSlices, close, push_member, push_number, push_string, push_time};
use crate::timeline::marked;
use crate::timeline::roles::{Field, all_values, nanoseconds};

/// A process, a thread or GPU block, and an attribute.
type Place = (i64, i64, Option<NodeId>);

struct Events<'a> {
    metadata: &'a Metadata,
    output: Output,
    bytes: Vec<u8>,
    is_pretty: bool,
    count: u64,
    counters: Vec<(&'a str, Vec<&'a str>)>,
    /// By process: what is added to its times.
    shifts: HashMap<i64, u64>,
    /// When the open values began, and whether the one around had too.
    open: HashMap<Place, Vec<(u64, bool)>>,
    /// The process, the thread and the time of the latest begin or end, and how many values that began then are open.
    tick: ((i64, i64, u64), usize),
    inner: InnerSlices,
    /// Where in `bytes` the latest event starts.
    latest: usize,
    /// By node: the name and the category.
    names: Vec<Vec<u8>>,
    /// The number of each frame, by its caller's and its name.
    frames: HashMap<(Option<usize>, String), usize>,
}

impl Events<'_> {
    /// Writes an event. `rest` adds its members, each with a comma after it.
    #[inline]
    fn event(&mut self, parts: &Parts<'_>, row: Option<&str>, time: u64, rest: impl FnOnce(&mut Self)) -> Result<()> {
        self.output.drain(&mut self.bytes, false)?;
        self.latest = self.bytes.len();
        let shift = self.shifts.get(&parts.process).unwrap_or(&0);
        push_number(&mut self.bytes, "{\"pid\":", parts.process);
        match row {
            Some(row) => {
                self.bytes.extend_from_slice(b",\"tid\":");
                push_string(&mut self.bytes, row);
            }
            None => push_number(&mut self.bytes, ",\"tid\":", parts.thread),
        }
        push_time(&mut self.bytes, ",\"ts\":", time + shift);
        self.bytes.push(b',');
        rest(self);
        close(&mut self.bytes, "}");
        if self.is_pretty {
            let event: serde_json::Value = serde_json::from_slice(&self.bytes.split_off(self.latest))?;
            serde_json::to_writer_pretty(&mut self.bytes, &event)?;
        }
        self.bytes.extend_from_slice(b",\n");
        self.count += 1;
        Ok(())
    }

    fn texts(&mut self, members: &[(&str, Value<'_>)]) {
        members.iter().for_each(|(key, value)| push_member(&mut self.bytes, (key, value.to_string().as_str().into())));
    }

    #[inline]
    fn length(&mut self, length: u64) {
        push_time(&mut self.bytes, "\"ph\":\"X\",\"dur\":", length);
        self.bytes.push(b',');
    }

    fn counter<'v>(
        &mut self,
        parts: &Parts<'_>,
        time: u64,
        name: &str,
        values: impl IntoIterator<Item = (&'v str, f64)>,
    ) -> Result<()> {
        self.event(parts, None, time, |events| {
            events.texts(&[("ph", "C".into()), ("name", name.into())]);
            events.bytes.extend_from_slice(b"\"args\":{");
            values.into_iter().for_each(|(name, value)| push_member(&mut events.bytes, (name, value.into())));
            close(&mut events.bytes, "},");
        })
    }

    #[inline]
    fn stack(&mut self, parts: &Parts<'_>) {
        let innermost = parts.calls.iter().rev().fold(None, |caller, name| {
            let next = self.frames.len();
            Some(*self.frames.entry((caller, name.to_string())).or_insert(next))
        });
        if let Some(frame) = innermost {
            push_member(&mut self.bytes, ("sf", frame.into()));
        }
    }

    #[inline]
    fn name(&mut self, field: Field<'_>) {
        if let Some(known) = field.node.map(|node| &self.names[node.index()]).filter(|known| !known.is_empty()) {
            return self.bytes.extend_from_slice(known);
        }
        let (start, category) = (
            self.bytes.len(),
            marked(&self.metadata.attribute(field.attribute).name).unwrap_or((EventKind::End, "")).1,
        );
        self.texts(&[("name", field.value), ("cat", category.into())]);
        if let Some(node) = field.node {
            self.names[node.index()] = self.bytes[start..].to_vec();
        }
    }

    /// Writes what a record of a GPU or of Umpire stands for. Returns whether it is one, or else a sample or for `--sync`.
    #[cold]
    fn special(&mut self, parts: &Parts<'_>, time: u64, first: u64) -> Result<bool> {
        let time_of = |key| parts.get(key).and_then(|value| nanoseconds(value, 1.0)).unwrap_or(0);
        let devices = [
            ("cuda", [Key::CudaKind, Key::CudaKernel, Key::CudaStart, Key::CudaLength]),
            ("rocm", [Key::RocmKind, Key::RocmKernel, Key::RocmStart, Key::RocmLength]),
        ];
        let block = parts.get(Key::Block).and_then(Value::as_integer).unwrap_or(0) as i64;
        if let Some((row, kind, [_, kernel, start, length])) =
            devices.into_iter().find_map(|(row, keys)| Some((row, parts.get(keys[0])?, keys)))
        {
            self.event(parts, Some(row), time_of(start), |events| {
                events.length(time_of(length));
                events.texts(&[("name", parts.get(kernel).unwrap_or(kind)), ("cat", kind)]);
            })?;
        } else if let Some(allocator) = parts.get(Key::Allocator) {
            let size = parts.get(Key::Allocated).and_then(Value::as_double);
            self.counter(parts, time, &format!("Alloc {allocator}"), size.map(|size| ("size", size)))?;
        } else if parts.get(Key::BlockBegin).is_some() {
            self.open.entry((parts.process, block, None)).or_default().push((time_of(Key::BlockTime), false));
        } else if parts.get(Key::BlockEnd).is_some() {
            let (began, _) = self.open.entry((parts.process, block, None)).or_default().pop().unwrap_or((first, false));
            self.event(parts, Some(&format!("block.{block}")), began, |events| {
                events.length(time_of(Key::BlockTime).saturating_sub(began));
                events.texts(&[("name", parts.get(Key::BlockRegion).unwrap_or("".into())), ("cat", "gpu".into())]);
            })?;
        } else {
            return Ok(parts.get(Key::Sampled).or(parts.get(Key::Sync)).is_some());
        }
        Ok(true)
    }

    /// `first` is the time of the file's first record, where a region is taken to begin if it lacks its begin.
    #[inline]
    fn record(&mut self, parts: &Parts<'_>, time: u64, first: u64) -> Result<()> {
        for group in (0..self.counters.len()).filter(|_| !parts.counted.is_empty()) {
            let (name, wanted) = self.counters[group].clone();
            let values: Vec<_> = wanted
                .iter()
                .filter_map(|wanted| parts.counted.iter().find(|(name, _)| name == wanted).copied())
                .collect();
            if !values.is_empty() {
                self.counter(parts, time, name, values)?;
            }
        }
        if !parts.keyed.is_empty() && self.special(parts, time, first)? {
            return Ok(());
        }
        let Some((kind, begins, field)) = parts.event else { return Ok(()) };
        let open = self.open.entry((parts.process, parts.thread, Some(begins))).or_default();
        let now = (parts.process, parts.thread, time);
        let begun_now = if self.tick.0 == now { self.tick.1 } else { 0 };
        if kind == EventKind::Begin {
            open.push((time, begun_now > 0));
            self.tick = (now, begun_now + 1);
            return Ok(());
        }
        self.tick = (now, begun_now.saturating_sub(1));
        let (began, begins_with_outer) = open.pop().unwrap_or((first, false));
        let length = time.saturating_sub(began);
        self.event(parts, None, began, |events| {
            events.length(length);
            events.name(field);
            events.stack(parts);
        })?;
        self.inner.follow(&mut self.bytes, self.latest, length, begins_with_outer);
        Ok(())
    }

    fn sample(&mut self, parts: &Parts<'_>, time: u64) -> Result<()> {
        self.event(parts, None, time, |events| {
            events.bytes.extend_from_slice(b"\"name\":\"sampler\",\"weight\":1,");
            events.texts(parts.get(Key::Cpu).map(|cpu| ("cpu", cpu)).as_slice());
            events.stack(parts);
        })
    }

    fn finish(mut self, globals: &Records) -> Result<u64> {
        let mut other = serde_json::Map::new();
        for record in globals.iter() {
            let mut values = HashMap::<_, Vec<_>>::new();
            all_values(record, self.metadata)
                .for_each(|(attribute, value)| values.entry(attribute).or_default().insert(0, value.to_string()));
            for (attribute, _) in all_values(record, self.metadata) {
                let value = if let [one] = &values[&attribute][..] { json!(one) } else { json!(values[&attribute]) };
                other.insert(self.metadata.attribute(attribute).name.clone(), value);
            }
        }
        let mut frames = Vec::from_iter(self.frames);
        frames.sort_by_key(|(_, id)| *id);
        let frames = frames.into_iter().map(|((caller, name), id)| {
            let members = [("name", json!(name)), ("category", json!("callstack"))]
                .into_iter()
                .chain(caller.map(|id| ("parent", json!(id))));
            (id.to_string(), serde_json::Value::from_iter(members))
        });
        let frames = serde_json::Map::from_iter(frames);
        close(&mut self.bytes, "\n]");
        for (key, members) in [("otherData", other), ("stackFrames", frames)]
            .iter()
            .filter(|(key, members)| *key == "otherData" || !members.is_empty())
        {
            let text =
                if self.is_pretty { serde_json::to_string_pretty(members)? } else { serde_json::to_string(members)? };
            self.bytes.extend(format!(",\n\"{key}\":{text}").bytes());
        }
        self.bytes.extend_from_slice(b"}\n");
        self.output.drain(&mut self.bytes, true).map(|()| self.count)
    }
}

/// Returns how many events and samples there were.
pub(super) fn write(
    arguments: &Arguments,
    reader: Reader,
    globals: &Records,
    metadata: &Metadata,
    output: Output,
) -> Result<u64> {
    let (Reader { mut spool, files, .. }, roles) = (reader, parts::roles(arguments, metadata));
    let files: Vec<_> = files.iter().map(|file| (spool.take(file.strand), file.pid)).collect();
    // Gives each record with its time and the first time of its file.
    let pass = |act: &mut dyn FnMut(&Parts<'_>, u64, u64) -> Result<()>| {
        files.iter().try_for_each(|(chunks, pid)| {
            let mut first = None;
            spool.read(chunks, |time, record| {
                act(&Parts::read(record, &roles, metadata, *pid), time, *first.get_or_insert(time))
            })
        })
    };
    let mut meetings = HashMap::new();
    if arguments.sync {
        pass(&mut |parts, time, _| {
            meetings.extend(parts.get(Key::Sync).map(|_| (parts.process, time)));
            Ok(())
        })?;
    }
    let latest = meetings.values().copied().max().unwrap_or(0);
    let mut events = Events {
        metadata,
        output,
        bytes: b"{\"traceEvents\":[\n".to_vec(),
        is_pretty: arguments.pretty,
        count: 0,
        counters: parts::counters(arguments),
        shifts: meetings.into_iter().map(|(process, time)| (process, latest - time)).collect(),
        open: HashMap::new(),
        tick: Default::default(),
        inner: InnerSlices::default(),
        latest: 0,
        names: vec![Vec::new(); metadata.node_count()],
        frames: HashMap::new(),
    };
    let mut has_samples = false;
    pass(&mut |parts, time, first| {
        has_samples |= parts.get(Key::Sampled).is_some();
        events.record(parts, time, first)
    })?;
    events.inner.release(&mut events.bytes);
    if has_samples {
        close(&mut events.bytes, "\n],\"samples\":[\n");
        pass(&mut |parts, time, _| parts.get(Key::Sampled).map_or(Ok(()), |_| events.sample(parts, time)))?;
    }
    events.finish(globals)
}
