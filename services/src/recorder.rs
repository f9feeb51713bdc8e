//! The recorder service: a channel's records as a `.cali` stream.

use std::io::{self, Write};

use caliper_core::lock::Lock;
use caliper_core::settings::Settings;
use caliper_core::{Declaration, Flush, RecordSink, Replay, Service, Setup, SharedTree, settings};
use caliper_format::{NodeId, Record, Writer};

use crate::ServiceSpec;
use crate::output::{Content, Output, Place};

settings! { SETTINGS:
    FILENAME = "CALI_RECORDER_FILENAME", "",
        "stdout, stderr, or a file name, in which %attribute% stands for a value. Without one, a new name is made.";
    DIRECTORY = "CALI_RECORDER_DIRECTORY", "", "The file's folder, which is created if it is missing.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "recorder",
    description: "Writes the records as a .cali file.",
    settings: SETTINGS,
    create,
    place: |settings| Some(place(settings)),
    ..ServiceSpec::PLAIN
};

/// The bytes of one write: few enough to stay in the cache. Writes of exactly a power of two let the kernel keep the file
/// in large folios, which saves a third of its time.
const BUFFER: usize = 128 << 10;

/// How far the stream has got.
#[derive(Default)]
struct Progress {
    writer: Writer,
    mark: u64,
}

struct Recorder {
    output: Output,
    progress: Lock<Progress>,
}

fn place(settings: &Settings) -> Place {
    match settings.text(&FILENAME) {
        "" => Place::NewFile(settings.text(&DIRECTORY).into(), "cali"),
        name => Place::named(settings.text(&DIRECTORY), name),
    }
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    Ok(Box::new(Recorder { output: Output::new(setup, &place(setup.settings), false)?, progress: Lock::default() }))
}

/// Takes whole blocks off the front of some text.
struct Blocks<'a> {
    out: &'a mut dyn Write,
    /// How many bytes it has taken.
    written: io::Result<u64>,
}

impl Blocks<'_> {
    #[inline(always)]
    fn drain(&mut self, text: &mut Vec<u8>) {
        if text.len() >= BUFFER {
            self.write(text);
        }
    }

    #[inline(never)]
    fn write(&mut self, text: &mut Vec<u8>) {
        let whole = text.len() / BUFFER * BUFFER;
        if let Ok(length) = self.written {
            self.written = self.out.write_all(&text[..whole]).map(|()| length + whole as u64);
        }
        text.drain(..whole);
    }
}

/// Records on their way to the output.
struct Lines<'a> {
    writer: &'a mut Writer,
    tree: &'a SharedTree,
    text: Vec<u8>,
    blocks: Blocks<'a>,
}

impl RecordSink for Lines<'_> {
    fn record(&mut self, record: Record<'_>) {
        self.writer.snapshot(self.tree, record, &mut self.text);
        self.blocks.drain(&mut self.text);
    }

    fn segment(&mut self, replay: &mut Replay<'_>, bytes: &mut &[u8], extra: Option<NodeId>) {
        replay.write(bytes, extra, (self.writer, &mut self.text), |text| self.blocks.drain(text));
    }
}

struct Stream<'a> {
    flush: &'a Flush<'a>,
    progress: Progress,
}

impl Content for Stream<'_> {
    fn can_continue(&self) -> bool {
        self.flush.channel.plan.only_appends()
    }

    fn write(&mut self, out: &mut dyn Write, continues: bool) -> io::Result<u64> {
        if !continues {
            self.progress = Progress::default();
        }
        let (Progress { writer, mark }, tree) = (&mut self.progress, self.flush.runtime.tree);
        let mut lines =
            Lines { writer, tree, text: Vec::with_capacity(2 * BUFFER), blocks: Blocks { out, written: Ok(0) } };
        self.flush.records_into(mark, &mut lines);
        let Lines { mut text, blocks: Blocks { written, .. }, .. } = lines;
        // The next flush replaces the globals and their nodes, so the writer must not remember those.
        let body = written? + text.len() as u64;
        writer.clone().globals(tree, self.flush.globals().view(), &mut text);
        out.write_all(&text).map(|()| body)
    }
}

impl Service for Recorder {
    fn declare(&self) -> Declaration {
        Declaration { writes: true, ..Declaration::default() }
    }

    fn write(&self, flush: &Flush<'_>) {
        let progress = self.progress.unless_abandoned().map(|mut progress| std::mem::take(&mut *progress));
        let mut stream = Stream { flush, progress: progress.unwrap_or_default() };
        self.output.write(flush, &mut stream);
        if let Some(mut progress) = self.progress.unless_abandoned() {
            *progress = stream.progress;
        }
    }

    fn clear(&self) {
        self.output.cleared();
    }

    fn forked(&self) {
        self.output.forked();
    }
}
