//! The trace service: every snapshot, in each thread's order.

pub(crate) mod spans;
mod store;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::os::HeldSignals;
use caliper_core::{
    Attribute, CallContext, Declaration, Description, Flush, Keeping, RecordSink, Segment, Service, Setup, Thread,
    ThreadService, codec, rows, settings,
};
use caliper_format::{Properties, Record, RecordBuf, Type, Value};
use store::Store;

use crate::ServiceSpec;

settings! { SETTINGS:
    BUFFER_SIZE = "CALI_TRACE_BUFFER_SIZE", "1", "The MiB that a thread keeps in memory, from 1 to 65536.";
    BUFFER_POLICY = "CALI_TRACE_BUFFER_POLICY", "grow",
        "What follows a full buffer. grow and flush move it to a spill file; stop drops the thread's later snapshots, and counts them.";
    IDS = "CALI_TRACE_IDS", "false", "Adds os.tid, the kernel's number of the thread, to each record, and the global os.pid.";
    SPILL_DIRECTORY = "CALI_TRACE_SPILL_DIRECTORY", "", "The folder of the spill file. Without one, TMPDIR or /tmp.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "trace",
    description: "Keeps every snapshot, in bounded memory.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

/// The first byte of each item of a chunk.
const SNAPSHOT: u8 = 0;
const SEGMENT: u8 = 1;
/// The thread of the items that follow, or 0 for the stand-in.
const THREAD: u8 = 2;
const ROWS: u8 = 3;

struct Shared {
    store: Store,
    stops_when_full: bool,
    thread_id: Option<&'static Attribute>,
    threads: AtomicU64,
    /// Snapshots that were dropped and have not been reported.
    dropped: AtomicU64,
}

struct Trace(Arc<Shared>);

/// `os.tid`, if the channel's records have that.
pub(crate) fn thread_attribute(setup: &Setup<'_>) -> Option<&'static Attribute> {
    let properties = Properties::THREAD | Properties::SKIP_EVENTS | Properties::UNALIGNED;
    let is_wanted = SPEC.is_in(setup) && setup.settings.flag(&IDS);
    is_wanted.then(|| setup.runtime.tree.create_attribute(b"os.tid", Type::Int, properties, &[]))
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let settings = setup.settings;
    let mebibytes: usize =
        settings.parsed(&BUFFER_SIZE, "1 to 65536", |text| text.parse().ok().filter(|size| (1..=65536).contains(size)));
    let folder =
        if settings.is_set(&SPILL_DIRECTORY) { settings.text(&SPILL_DIRECTORY).into() } else { std::env::temp_dir() };
    let stops_when_full = settings.choice(&BUFFER_POLICY, &["stop", "grow", "flush"]) == 0;
    let store = Store::new(mebibytes << 20, folder);
    let thread_id = thread_attribute(setup);
    Ok(Box::new(Trace(Arc::new(Shared { store, stops_when_full, thread_id, threads: 1.into(), dropped: 0.into() }))))
}

impl Service for Trace {
    fn declare(&self) -> Declaration {
        Declaration { keeps: Keeping::Trace, is_buffer: true, ..Declaration::default() }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        let thread = self.0.threads.fetch_add(1, Ordering::Relaxed);
        Some(Box::new(Buffer {
            shared: self.0.clone(),
            thread,
            id: 0,
            is_first: true,
            bytes: Vec::new(),
            whole: 0,
            snapshots: 0,
        }))
    }

    fn seal(&self) {
        self.0.store.seal();
    }

    fn has_records(&self) -> bool {
        self.0.store.has_sealed()
    }

    fn describe(&self, _: &Flush<'_>, description: &mut Description) {
        if self.0.thread_id.is_some() {
            description.add("os.pid", Value::Int(std::process::id().into()), &[]);
        }
    }

    fn records(&self, flush: &Flush<'_>, mark: &mut u64, sink: &mut dyn RecordSink) {
        let (mut buffer, mut replay, mut record) = (Vec::new(), flush.replay(), RecordBuf::default());
        let (mut late, mut unread, mut thread) = (0, (0, String::new()), None);
        let mut lanes = spans::Lanes::default();
        for chunk in self.0.store.sealed(mark) {
            if flush.is_overdue() {
                late += chunk.snapshots;
                continue;
            }
            self.0.store.spill_backlog();
            let mut bytes = chunk.bytes(&mut buffer).unwrap_or_else(|error| {
                unread = (unread.0 + chunk.snapshots, format!("they could not be read back: {error}"));
                &[]
            });
            while let Some(&kind) = bytes.split_off_first() {
                if kind == THREAD {
                    let id = codec::take_u32(&mut bytes).filter(|&id| id != 0).map(|id| Value::Int(id.into()));
                    thread = self
                        .0
                        .thread_id
                        .zip(id)
                        .map(|(attribute, id)| flush.runtime.tree.child(None, attribute.id(), id).id);
                } else if kind == ROWS {
                    let length = codec::take_u32(&mut bytes).unwrap_or(0) as usize;
                    bytes.split_off(..length).and_then(|packed| {
                        rows::read_with(packed, |row| lanes.place(row, &flush.rate), |record| sink.record(record))
                    });
                } else if kind == SEGMENT {
                    sink.segment(&mut replay, &mut bytes, thread);
                } else if codec::decode(&mut bytes, &mut record, |id, value| flush.finished(id, value)).is_some() {
                    record.nodes.extend(thread);
                    sink.record(record.view());
                }
            }
        }
        if flush.is_backup {
            // The output itself will count them, once.
            return;
        }
        flush.report_dropped(late, "CALI_SIGNAL_DEADLINE left no time to write them");
        flush.report_dropped(unread.0, &unread.1);
        flush.report_dropped(self.0.store.take_dropped(), "neither the disk nor the memory had room for them");
        flush.report_dropped(
            self.0.dropped.swap(0, Ordering::Relaxed),
            "a buffer was full and CALI_TRACE_BUFFER_POLICY is stop",
        );
    }

    fn clear(&self) {
        self.0.store.clear();
    }

    fn forked(&self) {
        self.0.store.reset();
        self.0.dropped.store(0, Ordering::Relaxed);
    }
}

struct Buffer {
    shared: Arc<Shared>,
    thread: u64,
    id: u32,
    is_first: bool,
    bytes: Vec<u8>,
    /// The end of the last whole item. A signal handler that calls `exit` can find one half written.
    whole: usize,
    snapshots: u64,
}

impl Buffer {
    /// Room for the largest segment, so that the buffer moves only here, where signals are held back.
    const HEADROOM: usize = 20 << 10;

    #[inline]
    fn push(&mut self, kind: u8, snapshots: u64, encode: impl FnOnce(&mut Vec<u8>)) {
        if self.whole + Self::HEADROOM > self.shared.store.limit {
            if self.shared.stops_when_full {
                self.shared.dropped.fetch_add(snapshots, Ordering::Relaxed);
                return;
            }
            self.hand_over();
        }
        if self.bytes.capacity() - self.bytes.len() < Self::HEADROOM {
            let _signals = HeldSignals::all();
            // Pages cost nothing until they are used, while each move leaves used ones behind.
            let more = if self.whole == 0 { 2 * Self::HEADROOM } else { (4 * self.whole).max(1 << 20) };
            self.bytes.reserve_exact(more.min(self.shared.store.limit - self.whole));
        }
        self.bytes.truncate(self.whole);
        if self.whole == 0 {
            self.bytes.push(THREAD);
            self.bytes.extend(self.id.to_ne_bytes());
        }
        self.bytes.push(kind);
        encode(&mut self.bytes);
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
        (self.whole, self.snapshots) = (self.bytes.len(), self.snapshots + snapshots);
    }
}

impl ThreadService for Buffer {
    fn start(&mut self, thread: &'static Thread, _: CallContext) {
        self.id = thread.id().unwrap_or(0) as u32;
    }

    fn keep(&mut self, snapshot: Record<'_>) {
        self.push(SNAPSHOT, 1, |bytes| codec::encode(snapshot, bytes));
    }

    fn keep_rows(&mut self, rows: &[u8], count: u64) {
        self.push(ROWS, count, |bytes| {
            [&(rows.len() as u32).to_ne_bytes(), rows].into_iter().for_each(|part| bytes.extend_from_slice(part))
        });
    }

    fn keep_segment(&mut self, segment: &Segment<'_>) {
        self.push(SEGMENT, segment.snapshot_count, |bytes| segment.encode(bytes));
    }

    fn hand_over(&mut self) {
        if self.whole > 0 {
            let _signals = HeldSignals::all();
            self.shared.store.add(self.thread, self.is_first, &self.bytes[..self.whole], self.snapshots);
            self.bytes.clear();
            (self.is_first, self.whole, self.snapshots) = (false, 0, 0);
        }
    }
}
