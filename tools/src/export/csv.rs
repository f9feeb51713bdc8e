//! A row for each slice, with the columns of rocprofv3's traces.

use std::io::Write;

use anyhow::Result;
use caliper_format::text::push_integer;
use caliper_query::as_text;

use crate::command::Output;
use crate::timeline::activity::{FIGURES, Figure};
use crate::timeline::tables::COLUMNS;
use crate::timeline::{Activity, Arguments, Domain, Name, Process, Sink, Timeline, Track, TrackKind};

/// The figures of a kernel that come before its name, and those after its times.
const OF_KERNELS: [&[Figure]; 2] = {
    use Figure::*;
    [
        &[Agent, Queue, Thread, Dispatch, Kernel],
        &[PrivateBytes, GroupBytes, WorkgroupX, WorkgroupY, WorkgroupZ, GridX, GridY, GridZ],
    ]
};

fn columns(only: Option<Domain>, timeline: &Timeline) -> Vec<&str> {
    let named = |figures: &[Figure]| figures.iter().map(|figure| FIGURES[*figure as usize].1).collect::<Vec<_>>();
    match only {
        Some(Domain::Kernel) => {
            [&["Kind"], &named(OF_KERNELS[0])[..], &["Kernel_Name"], &COLUMNS[4..], &named(OF_KERNELS[1])].concat()
        }
        Some(Domain::Copy) => {
            [&["Kind", "Direction"], &named(&[Figure::Source, Figure::Destination])[..], &COLUMNS[4..]].concat()
        }
        _ => timeline.tables.columns.iter().map(String::as_str).collect(),
    }
}

/// Appends cells in quotes, with commas between them.
///
/// The writer of the `csv` crate would search all the rest of a long name again for each buffer that it fills.
pub(super) fn push_texts<'a>(out: &mut Vec<u8>, cells: impl IntoIterator<Item = &'a str>) {
    let quoted: Vec<_> = cells.into_iter().map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).collect();
    out.extend_from_slice(quoted.join(",").as_bytes());
}

fn push_numbers(out: &mut Vec<u8>, numbers: impl IntoIterator<Item = u64>) {
    for number in numbers {
        out.push(b',');
        push_integer(out, number);
    }
}

pub(crate) struct Csv {
    output: Output,
    bytes: Vec<u8>,
    /// The one domain that gets rows, unless all do.
    only: Option<Domain>,
    /// By name: its cell.
    names: Vec<Vec<u8>>,
    /// The latest id that has been made up. Slices of all domains are counted, so that no two files of a run share one.
    count: u64,
    /// The open slices of the thread, with whether each is a call to a GPU's runtime, and its own id.
    open: Vec<(bool, Option<u64>)>,
    /// No two calls get the same.
    latest_id: u64,
    /// How many columns only imported rows have.
    further_columns: usize,
    /// Whether the present process's rows have been written as they were imported.
    is_imported: bool,
}

impl Csv {
    pub fn new(mut output: Output, only: Option<Domain>, timeline: &Timeline) -> Result<Csv> {
        let mut bytes = Vec::new();
        push_texts(&mut bytes, columns(only, timeline));
        writeln!(bytes)?;
        timeline.tables.read(|cells| {
            for (position, cell) in cells.iter().enumerate() {
                bytes.extend((position > 0).then_some(b','));
                if COLUMNS.get(position) != Some(&"Function") && cell.bytes().all(|byte| byte.is_ascii_digit()) {
                    bytes.extend_from_slice(cell.as_bytes());
                } else {
                    push_texts(&mut bytes, [&*as_text(cell)]);
                }
            }
            bytes.push(b'\n');
            output.drain(&mut bytes, false)
        })?;
        Ok(Csv {
            output,
            bytes,
            only,
            names: Vec::new(),
            count: timeline.greatest_id(),
            open: Vec::new(),
            latest_id: 0,
            further_columns: timeline.tables.columns.len() - COLUMNS.len(),
            is_imported: false,
        })
    }

    /// Starts a row, unless it is for another file.
    #[inline]
    fn start(&mut self, name: &Name) -> bool {
        let is_wanted = !self.is_imported && self.only.is_none_or(|only| only == name.domain);
        [b"\"", name.label.as_bytes(), b"\""]
            .into_iter()
            .filter(|_| is_wanted)
            .for_each(|part| self.bytes.extend_from_slice(part));
        is_wanted
    }

    #[inline]
    fn push_name(&mut self, name: &Name) -> Result<()> {
        self.names.resize(self.names.len().max(name.id as usize + 1), Vec::new());
        let cell = &mut self.names[name.id as usize];
        if cell.is_empty() {
            cell.push(b',');
            push_texts(cell, [&*as_text(&name.text)]);
        }
        self.bytes.extend_from_slice(cell);
        Ok(())
    }

    #[inline]
    fn conclude(&mut self, numbers: impl IntoIterator<Item = u64>) -> Result<()> {
        push_numbers(&mut self.bytes, numbers);
        self.bytes.extend(std::iter::repeat_n(b',', self.further_columns).chain([b'\n']));
        self.output.drain(&mut self.bytes, false)
    }
}

impl Sink for Csv {
    fn process(&mut self, process: &Process) -> Result<()> {
        self.is_imported = process.is_imported;
        Ok(())
    }

    fn begin(&mut self, track: &Track, _: u64, name: &Name, _: Arguments<'_>) -> Result<()> {
        let is_call = matches!(name.domain, Domain::Hip | Domain::Hsa | Domain::Cuda);
        self.open.extend((track.kind == TrackKind::Thread).then_some((is_call, None)));
        Ok(())
    }

    fn identify(&mut self, _: &Track, id: u64) {
        if let Some((true, own @ None)) = self.open.last_mut().filter(|_| id != self.latest_id) {
            (*own, self.latest_id) = (Some(id), id);
        }
    }

    fn end(&mut self, track: &Track, [began, time]: [u64; 2], name: &Name, _: Arguments<'_>) -> Result<()> {
        self.count += 1;
        let id = self.open.pop_if(|_| track.kind == TrackKind::Thread).and_then(|(_, id)| id).unwrap_or(self.count);
        if !self.start(name) {
            return Ok(());
        }
        self.push_name(name)?;
        self.conclude([track.process.into(), track.thread.into(), id, began, time])
    }

    fn activity(
        &mut self,
        track: &Track,
        [began, time]: [u64; 2],
        name: &Name,
        _: Arguments<'_>,
        activity: &Activity,
    ) -> Result<()> {
        let figures = |figures: &'static [Figure]| figures.iter().map(|figure| activity.get(*figure));
        let common = [activity.get(Figure::Correlation), began, time];
        if !self.start(name) {
            return Ok(());
        }
        if self.only == Some(Domain::Kernel) {
            push_numbers(&mut self.bytes, figures(OF_KERNELS[0]));
        }
        match activity
            .host_ends
            .filter(|_| self.only.is_some())
            .map(|ends| ends.map(|is_host| if is_host { "HOST" } else { "DEVICE" }))
        {
            Some([from, to]) => write!(self.bytes, ",\"MEMORY_COPY_{from}_TO_{to}\"")?,
            None => self.push_name(name)?,
        }
        match self.only {
            Some(Domain::Kernel) => self.conclude(common.into_iter().chain(figures(OF_KERNELS[1]))),
            Some(Domain::Copy) => self.conclude(figures(&[Figure::Source, Figure::Destination]).chain(common)),
            _ => self.conclude([track.process.into(), activity.get(Figure::Thread)].into_iter().chain(common)),
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.output.drain(&mut self.bytes, true)
    }
}
