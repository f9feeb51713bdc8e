//! The textlog service: a line of text for chosen snapshots, while the program runs.

use std::sync::Arc;

use caliper_core::settings::{Settings, split_list};
use caliper_core::{Declaration, EventKind, Keeping, Moment, Runtime, Service, Setup, ThreadService, settings};
use caliper_format::template::{self, Alignment, Piece};
use caliper_format::{NodeId, Record, RecordBuf, names};

use crate::ServiceSpec;
use crate::fields;
use crate::output::{LogFile, Place};

settings! { SETTINGS:
    TRIGGER = "CALI_TEXTLOG_TRIGGER", "",
        "The attributes whose ends and sets are printed, and the snapshots that the program adds them to.";
    FORMAT = "CALI_TEXTLOG_FORMATSTRING", "",
        "The line, in which %attribute% stands for a value. Without one, the triggers and time.inclusive.duration.";
    FILENAME = "CALI_TEXTLOG_FILENAME", "stdout", "stdout, stderr, or a file name, in which %attribute% stands for a value.";
    DIRECTORY = "CALI_TEXTLOG_DIRECTORY", "", "The file's folder, which is created if it is missing.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "textlog",
    description: "Prints a line for chosen snapshots at once.",
    settings: SETTINGS,
    create,
    place: |settings| Some(place(settings)),
    ..ServiceSpec::PLAIN
};

struct Shared {
    runtime: &'static Runtime,
    triggers: Vec<String>,
    line: Vec<Piece>,
    file: LogFile,
}

fn place(settings: &Settings) -> Place {
    Place::named(settings.text(&DIRECTORY), settings.text(&FILENAME))
}

/// `name=value` for each trigger and then the time, in 80 columns.
fn default_line(triggers: &[String]) -> Vec<Piece> {
    let field = |name: &str, width, alignment| Piece::Field { name: name.to_owned(), width, alignment };
    let labels: usize = triggers.iter().map(|name| name.len() + 2).sum();
    let width = (70_usize.saturating_sub(labels) / triggers.len()) as u16;
    let pairs = triggers.iter().flat_map(|name| {
        [Piece::Text(format!("{name}=")), field(name, width, Alignment::Left), Piece::Text(" ".to_owned())]
    });
    pairs.chain([field(names::INCLUSIVE_DURATION.classic, 8, Alignment::Right)]).collect()
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let settings = setup.settings;
    let triggers: Vec<_> = split_list(settings.text(&TRIGGER), &[',', ':']).map(str::to_owned).collect();
    if triggers.is_empty() {
        return Err(format!("{} names no attribute", TRIGGER.name));
    }
    let line =
        if settings.is_set(&FORMAT) { template::parse_line(settings.text(&FORMAT))? } else { default_line(&triggers) };
    let shared = Shared { runtime: setup.runtime, triggers, line, file: LogFile::new(setup, &place(settings))? };
    Ok(Box::new(TextLog { shared: Arc::new(shared), is_due: false }))
}

struct TextLog {
    shared: Arc<Shared>,
    /// Whether the snapshot at hand is printed.
    is_due: bool,
}

impl Service for TextLog {
    fn declare(&self) -> Declaration {
        Declaration { keeps: Keeping::Each, ..Declaration::default() }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(TextLog { shared: self.shared.clone(), is_due: false }))
    }

    fn forked(&self) {
        self.shared.file.forked();
    }
}

impl ThreadService for TextLog {
    fn measure(&mut self, moment: &mut Moment<'_>, _: &mut RecordBuf) {
        let tree = moment.runtime.tree;
        let is_trigger =
            |id: NodeId| self.shared.triggers.iter().any(|name| names::means(name, &tree.attribute(id).name));
        let has_trigger = |extra: Record<'_>| {
            let in_tree = extra.nodes.iter().flat_map(|&id| tree.get(id).branch()).map(|node| node.attribute);
            in_tree.chain(extra.values().map(|(id, _)| id)).any(is_trigger)
        };
        self.is_due =
            moment.event.is_some_and(|event| event.kind != EventKind::Begin && is_trigger(event.attribute.id()))
                || moment.extra.is_some_and(has_trigger);
    }

    fn keep(&mut self, snapshot: Record<'_>) {
        if self.is_due {
            let Shared { runtime, line, file, .. } = &*self.shared;
            let (tree, rate, mut finished) = (runtime.tree, runtime.clock.rate(), RecordBuf::default());
            finished.nodes.extend(snapshot.nodes);
            snapshot.values().for_each(|(id, value)| finished.push(id, tree.attribute(id).finished(value, &rate)));
            file.add(&(fields::fill(line, &[finished.view()], tree, |_, _| ()) + "\n"), finished.view(), tree);
        }
    }
}
