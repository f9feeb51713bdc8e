//! Chrome's trace-event format. Times count from the first record, since readers keep them as doubles.

use anyhow::Result;
use caliper_format::Value;
use hashbrown::HashMap;

use crate::command::Output;
use crate::json::{InnerSlices, close, push_member, push_number, push_string, push_time};
use crate::timeline::{Arguments, Message, Name, Process, Sink, Timeline, Track, TrackKind};

/// The open slices of a track.
#[derive(Default)]
struct Open {
    /// Their arguments.
    members: Vec<u8>,
    /// For each: where in those its own begin, and its time.
    slices: Vec<(usize, u64)>,
    inner: InnerSlices,
}

pub(super) struct Json {
    output: Output,
    bytes: Vec<u8>,
    start: u64,
    has_epoch: bool,
    /// By name: its members in an event.
    names: Vec<Vec<u8>>,
    /// Where in `bytes` the latest event starts.
    latest: usize,
    /// By track.
    open: HashMap<usize, Open>,
}

impl Json {
    pub fn new(output: Output, timeline: &Timeline) -> Json {
        let (bytes, (names, open)) = (b"{\"traceEvents\":[\n".to_vec(), Default::default());
        Json { output, bytes, start: timeline.span[0], has_epoch: timeline.has_epoch, names, latest: 0, open }
    }

    /// Starts an event.
    #[inline]
    fn event(&mut self, phase: &str, process: u32, thread: u32) -> Result<()> {
        self.output.drain(&mut self.bytes, false)?;
        self.latest = self.bytes.len();
        self.bytes.extend_from_slice(phase.as_bytes());
        push_number(&mut self.bytes, ",\"pid\":", process);
        push_number(&mut self.bytes, ",\"tid\":", thread);
        Ok(())
    }

    #[inline]
    fn named_event(&mut self, phase: &str, track: &Track, time: u64, name: &Name) -> Result<()> {
        self.event(phase, track.process, track.id)?;
        self.names.resize(self.names.len().max(name.id as usize + 1), Vec::new());
        let members = &mut self.names[name.id as usize];
        if members.is_empty() {
            members.push(b',');
            [("name", &*name.text), ("cat", &name.category)]
                .into_iter()
                .for_each(|(key, text)| push_member(members, (key, text.into())));
        }
        self.bytes.extend_from_slice(members);
        push_time(&mut self.bytes, "\"ts\":", time - self.start);
        Ok(())
    }

    /// An event at one end of the flow from a launch.
    fn flow(&mut self, phase: &str, track: &Track, time: u64, id: u64) -> Result<()> {
        self.event(phase, track.process, track.id)?;
        push_time(&mut self.bytes, r#","name":"launch","cat":"gpu","ts":"#, time - self.start);
        push_number(&mut self.bytes, ",\"id\":", id);
        self.conclude([])
    }

    /// Ends an event with these arguments.
    fn conclude<'a>(&mut self, arguments: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> Result<()> {
        self.bytes.extend_from_slice(b",\"args\":{");
        arguments.into_iter().for_each(|argument| push_member(&mut self.bytes, argument));
        close(&mut self.bytes, "}},\n");
        Ok(())
    }
}

impl Sink for Json {
    fn process(&mut self, process: &Process) -> Result<()> {
        self.event(r#"{"ph":"M","name":"process_name""#, process.id, process.id)?;
        self.conclude([("name", process.name.as_str().into())])
    }

    fn track(&mut self, track: &Track) -> Result<()> {
        if track.kind == TrackKind::Counter {
            return Ok(());
        }
        self.event(r#"{"ph":"M","name":"thread_name""#, track.process, track.id)?;
        self.conclude([("name", track.name.as_str().into())])
    }

    fn track_ends(&mut self, track: &Track) -> Result<()> {
        self.open.remove(&track.index);
        Ok(())
    }

    fn begin(&mut self, track: &Track, time: u64, _: &Name, arguments: Arguments<'_>) -> Result<()> {
        let Open { members, slices, .. } = self.open.entry(track.index).or_default();
        slices.push((members.len(), time));
        arguments.iter().for_each(|argument| push_member(members, argument));
        Ok(())
    }

    fn end(&mut self, track: &Track, [began, time]: [u64; 2], name: &Name, arguments: Arguments<'_>) -> Result<()> {
        self.named_event(r#"{"ph":"X""#, track, began, name)?;
        push_time(&mut self.bytes, ",\"dur\":", time - began);
        let Open { members, slices, inner } = self.open.entry(track.index).or_default();
        let (start, _) = slices.pop().unwrap_or_default();
        for argument in arguments.iter() {
            let earlier = members.len();
            push_member(members, argument);
            if memchr::memmem::find(&members[start..earlier], &members[earlier..]).is_some() {
                members.truncate(earlier);
            }
        }
        if members.len() > start {
            self.bytes.extend_from_slice(b",\"args\":{");
            self.bytes.extend(members.drain(start..));
            close(&mut self.bytes, "}");
        }
        self.bytes.extend_from_slice(b"},\n");
        let begins_with_outer = slices.last().is_some_and(|(_, outer)| *outer == began);
        inner.follow(&mut self.bytes, self.latest, time - began, begins_with_outer);
        Ok(())
    }

    fn instant(&mut self, track: &Track, time: u64, name: &Name, arguments: Arguments<'_>) -> Result<()> {
        self.named_event(r#"{"ph":"i","s":"t""#, track, time, name)?;
        self.conclude(arguments.iter())
    }

    fn counter(&mut self, track: &Track, time: u64, value: f64) -> Result<()> {
        if !value.is_finite() {
            return Ok(());
        }
        self.event(r#"{"ph":"C""#, track.process, track.thread)?;
        push_time(&mut self.bytes, ",\"ts\":", time - self.start);
        self.bytes.extend_from_slice(b",\"name\":");
        push_string(&mut self.bytes, &track.name);
        self.conclude([("value", value.into())])
    }

    fn message(&mut self, track: &Track, time: u64, message: &Message<'_>) -> Result<()> {
        let (phase, time) = match (message.flow.and(message.call), message.is_sent) {
            (None, _) => (r#"{"ph":"i","s":"t""#, time),
            (Some(began), true) => (r#"{"ph":"s""#, message.recorded.min(began + 1)),
            (Some(began), false) => (r#"{"ph":"f","bp":"e""#, began.max(time.saturating_sub(1))),
        };
        // Perfetto would turn a flow round that ends at a call which had begun earlier, so it ends at a slice of its own.
        let arrival = phase.contains("bp").then_some(r#"{"ph":"X","dur":0.001"#);
        for phase in arrival.into_iter().chain([phase]) {
            self.event(phase, track.process, track.id)?;
            push_time(&mut self.bytes, r#","name":"message","cat":"mpi","ts":"#, time - self.start);
            self.bytes.extend(message.flow.iter().flat_map(|flow| format!(",\"id\":\"{flow:#x}\"").into_bytes()));
            self.conclude(message.described())?;
        }
        Ok(())
    }

    fn launch(&mut self, track: &Track, time: u64, id: u64, call: Option<u64>) -> Result<()> {
        call.map_or_else(|| self.flow(r#"{"ph":"X","dur":0.001"#, track, time, id), |_| Ok(()))?;
        self.flow(r#"{"ph":"s""#, track, time + u64::from(call == Some(time)), id)
    }

    fn arrival(&mut self, track: &Track, time: u64, id: u64) -> Result<()> {
        self.flow(r#"{"ph":"f","bp":"e""#, track, time + 1, id)
    }

    fn finish(&mut self) -> Result<()> {
        close(&mut self.bytes, "\n],\"displayTimeUnit\":\"ns\",\"otherData\":{");
        if self.has_epoch {
            push_member(&mut self.bytes, ("start.unix.ns", self.start.to_string().as_str().into()));
        }
        close(&mut self.bytes, "}}\n");
        self.output.drain(&mut self.bytes, true)
    }
}
