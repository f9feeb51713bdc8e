//! The recorder service: a channel's records as a `.cali` stream.

use std::io::{self, Write};

use caliper_core::lock::Lock;
use caliper_core::settings::Settings;
use caliper_core::{Declaration, Flush, Service, Setup, settings};
use caliper_format::Writer;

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
        let (mut text, mut written) = (Vec::with_capacity(2 * BUFFER), Ok::<u64, io::Error>(0));
        self.flush.records(mark, &mut |record| {
            if written.is_err() {
                return;
            }
            writer.snapshot(tree, record, &mut text);
            while text.len() >= BUFFER
                && let Ok(length) = written
            {
                written = out.write_all(&text[..BUFFER]).map(|()| length + BUFFER as u64);
                text.drain(..BUFFER);
            }
        });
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
