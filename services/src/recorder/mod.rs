//! The recorder service: a channel's records as a `.cali` stream.
//!
//! A long trace grows under its file's name, so that a kill leaves what has been written. Until it is whole, a *notice*
//! follows its beginning: globals whose `cali.end.reason` is `incomplete`. An unused node then takes that line's place.

mod blocks;

use std::io::{self, Write};

use blocks::{BLOCK, Blocks, unused_node};
use caliper_core::lock::Lock;
use caliper_core::settings::Settings;
use caliper_core::{Declaration, Description, Flush, RecordSink, Replay, Service, Setup, settings};
use caliper_format::{NodeId, Record, RecordBuf, Type, Writer};

use crate::ServiceSpec;
use crate::output::{Content, Output, OutputFile, Place};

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

/// A trace with fewer bytes gets its name when it is whole.
const BEGINNING: usize = 64 << 10;

/// How far the stream has got.
#[derive(Default)]
struct Progress {
    writer: Writer,
    mark: u64,
    /// The bytes before the last globals, and with them.
    body: u64,
    length: u64,
    /// Where it is, and its line.
    notice: Option<(u64, Vec<u8>)>,
}

struct Recorder {
    output: Output,
    is_of_trace: bool,
    /// Of the output, and of its backup.
    progress: [Lock<Progress>; 2],
}

fn place(settings: &Settings) -> Place {
    match settings.text(&FILENAME) {
        "" => Place::NewFile(settings.text(&DIRECTORY).into(), "cali"),
        name => Place::named(settings.text(&DIRECTORY), name),
    }
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let output = Output::new(setup, &place(setup.settings), false)?;
    Ok(Box::new(Recorder { output, is_of_trace: crate::trace::SPEC.is_in(setup), progress: Default::default() }))
}

/// Appends a record of globals with its nodes, and returns the length of its own line.
fn push_globals(writer: &mut Writer, flush: &Flush<'_>, globals: &RecordBuf, text: &mut Vec<u8>) -> usize {
    writer.globals(flush.runtime.tree, globals.view(), text);
    text.len() - memchr::memrchr(b'\n', &text[..text.len() - 1]).map_or(0, |before| before + 1)
}

/// The globals of the notice: those that come before the reason, and that as a value of the record's own.
fn early_globals(flush: &Flush<'_>) -> RecordBuf {
    let (mut globals, tree) = (flush.globals(), flush.runtime.tree);
    let reason = tree.create_unlisted_global(b"cali.end.reason", Type::String, &[]).id();
    let tip = globals.nodes.pop();
    let given = tip.and_then(|tip| tree.get(tip).branch().find(|node| node.attribute == reason));
    globals.nodes.extend(given.map_or(tip, |given| given.parent.map(|parent| parent.id)));
    globals.push(reason, "incomplete".into());
    globals
}

/// Records on their way to the output.
struct Lines<'a, W> {
    flush: &'a Flush<'a>,
    progress: &'a mut Progress,
    text: Vec<u8>,
    blocks: Blocks<W>,
    /// Gives the file its name, if that is still to come after its beginning.
    publish: Option<fn(&mut W) -> io::Result<()>>,
}

impl<'a, W: Write> Lines<'a, W> {
    fn new(flush: &'a Flush<'a>, progress: &'a mut Progress, blocks: Blocks<W>) -> Self {
        Lines { flush, progress, text: Vec::with_capacity(BEGINNING + 2 * BLOCK), blocks, publish: None }
    }

    #[inline]
    fn publish_if_due(&mut self) {
        let is_due = self.text.len() >= BEGINNING;
        let Some(publish) = self.publish.take_if(|_| is_due) else { return };
        let (text, blocks) = (&mut self.text, &mut self.blocks);
        let line = push_globals(&mut self.progress.writer, self.flush, &early_globals(self.flush), text);
        self.progress.notice = Some(((text.len() - line) as u64, text[text.len() - line..].to_vec()));
        blocks.write(text);
        text.clear();
        if blocks.status.is_ok() {
            blocks.status = publish(&mut blocks.out);
        }
        blocks.grow_from(blocks.offset, self.flush.runtime.tree);
    }

    /// Writes the records that are new, and the globals.
    fn write_all(mut self) -> io::Result<()> {
        let (flush, mut mark) = (self.flush, self.progress.mark);
        flush.records_into(&mut mark, &mut self);
        let Lines { progress, mut text, mut blocks, .. } = self;
        let line = push_globals(&mut progress.writer, flush, &flush.globals(), &mut text);
        blocks.drain(&mut text);
        blocks.write(&text);
        (progress.mark, progress.body, progress.length) = (mark, blocks.offset - line as u64, blocks.offset);
        blocks.status
    }
}

impl<W: Write> RecordSink for Lines<'_, W> {
    fn record(&mut self, record: Record<'_>) {
        self.progress.writer.snapshot(self.flush.runtime.tree, record, &mut self.text);
        self.blocks.drain(&mut self.text);
        self.publish_if_due();
    }

    fn segment(&mut self, replay: &mut Replay<'_>, bytes: &mut &[u8], extra: Option<NodeId>) {
        replay.write(bytes, extra, (&mut self.progress.writer, &mut self.text), |text| self.blocks.drain(text));
        self.publish_if_due();
    }
}

struct Stream<'a> {
    flush: &'a Flush<'a>,
    progress: Progress,
}

impl Content for Stream<'_> {
    fn can_continue(&self) -> bool {
        self.flush.only_appends()
    }

    fn write(&mut self, out: &mut dyn Write, continues: bool) -> io::Result<()> {
        if !continues {
            self.progress = Progress::default();
        }
        Lines::new(self.flush, &mut self.progress, Blocks::new(out)).write_all()
    }

    fn write_file(&mut self, file: &mut OutputFile<'_>, continues: bool) -> io::Result<()> {
        if !self.can_continue() {
            return self.write(file, false);
        }
        let (flush, progress) = (self.flush, &mut self.progress);
        // The progress may be that of a later attempt, which has failed.
        let continues = continues && file.present_length() == Some(progress.length);
        let resumed = progress.notice.as_ref().filter(|_| continues).map(|(offset, notice)| (*offset, &notice[..]));
        if let Some(notice) = resumed {
            file.resume(progress.body, notice)?;
            let mut blocks = Blocks::new(&mut *file);
            blocks.grow_from(progress.body, flush.runtime.tree);
            Lines::new(flush, progress, blocks).write_all()?;
        } else {
            *progress = Progress::default();
            let lines = Lines::new(flush, progress, Blocks::held(&mut *file));
            Lines { publish: Some(|file: &mut &mut OutputFile<'_>| file.publish()), ..lines }.write_all()?;
        }
        let replacement =
            progress.notice.as_ref().and_then(|(offset, notice)| Some((*offset, unused_node(0, notice.len())?)));
        replacement.map_or(Ok(()), |(offset, line)| file.overwrite(offset, &line))
    }
}

impl Service for Recorder {
    fn declare(&self) -> Declaration {
        Declaration { writes: true, ..Declaration::default() }
    }

    fn describe(&self, flush: &Flush<'_>, description: &mut Description) {
        if self.is_of_trace {
            crate::mpi::clocks::describe(flush, description);
        }
    }

    fn write(&self, flush: &Flush<'_>) {
        let kept = &self.progress[usize::from(flush.is_backup)];
        let progress = kept.unless_abandoned().map(|mut progress| std::mem::take(&mut *progress));
        let mut stream = Stream { flush, progress: progress.unwrap_or_default() };
        self.output.write(flush, &mut stream);
        if let Some(mut progress) = kept.unless_abandoned() {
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
