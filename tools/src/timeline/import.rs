//! rocprofv3's CSV files as records, in the layouts of 2024 and 2025.
//!
//! A row is a whole call. The rows of each thread are sorted first, so that those of all files can be nested.
//! Each row is also kept as it is, in [`Tables`].

use std::collections::BTreeMap;
use std::io::{Read, Take};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use caliper_core::codec;
use caliper_format::{Metadata, NodeId, Properties, RecordBuf, Value};
use csv::StringRecord;
use hashbrown::HashMap;
use indicatif::ProgressBar;

use super::activity::FIGURES;
use super::domain::{CATEGORIES, SAMPLED};
use super::sorting::{Facts, Sorter};
use super::spool::Spool;
use super::tables::Tables;
use crate::command::say;
use crate::input::Source;

/// The most bytes of a row.
const LONGEST_ROW: u64 = 16 << 20;
/// How far the reader may be ahead of its row.
const BUFFER: usize = 8 << 10;

/// The columns of 2025 that a trace of ours has no figure for, and their attributes.
const FURTHER: [(&str, &str); 4] = [
    ("Stream_Id", "gpu.stream.id"),
    ("VGPR_Count", "gpu.vgpr.count"),
    ("Accum_VGPR_Count", "gpu.accum_vgpr.count"),
    ("SGPR_Count", "gpu.sgpr.count"),
];
/// The positions of the name and of the process among the columns of [`Tables`].
const NAME: usize = 1;
const PROCESS: usize = 2;

/// Reads the next row, and returns whether there was one. A quote that is never closed makes one row of all the rest.
fn next_row(reader: &mut csv::Reader<Take<impl Read>>, cells: &mut StringRecord) -> Result<bool> {
    let line = reader.position().line();
    reader.get_mut().set_limit(LONGEST_ROW + BUFFER as u64 + 1);
    let outcome = reader.read_record(cells);
    if reader.get_ref().limit() == 0 {
        bail!("the row at line {line} is longer than {} MiB, so it and the rest are left out", LONGEST_ROW >> 20);
    }
    Ok(outcome?)
}

/// One row, with the positions of the columns by their names in small letters.
struct Row<'a>(&'a [&'a str], &'a HashMap<String, usize>);

impl Row<'_> {
    fn text(&self, column: &str) -> Option<&str> {
        self.0.get(*self.1.get(&column.to_lowercase())?).copied().filter(|text| !text.is_empty())
    }

    /// The attribute and the name of a kernel or a copy. Our own CSV has those in the columns of a call.
    fn work(&self) -> Option<(&'static str, &str)> {
        let named = |column, kind: &str| {
            let is_kind = self.text("Domain").is_some_and(|domain| domain.eq_ignore_ascii_case(kind));
            self.text(column).or(self.text("Function").filter(|_| is_kind))
        };
        let kernel = named("Kernel_Name", "KERNEL_DISPATCH").map(|name| ("rocm.kernel.name", name));
        kernel.or(named("Direction", "MEMORY_COPY").map(|name| ("rocm.activity", name)))
    }

    fn number(&self, column: &str) -> Result<Option<u64>> {
        let parse = |text: &str| {
            let number = text.trim_start_matches(|letter: char| letter.is_alphabetic() || letter == ' ').parse::<u64>();
            number
                .ok()
                .filter(|number| *number < 1 << 62)
                .with_context(|| format!("{column} is \"{text}\", and not a whole number"))
        };
        self.text(column).map(parse).transpose()
    }

    fn needed(&self, column: &str) -> Result<u64> {
        self.number(column)?.with_context(|| format!("it has no {column}"))
    }

    fn span(&self) -> Result<[u64; 2]> {
        let span = [self.needed("Start_Timestamp")?, self.needed("End_Timestamp")?];
        if span[0] <= span[1] { Ok(span) } else { Err(anyhow!("it ends before it starts")) }
    }
}

/// A row of a call or a marker.
struct Call {
    span: [u64; 2],
    id: u64,
    category: String,
    name: String,
}

struct Importer<'a> {
    metadata: &'a mut Metadata,
    sorter: &'a mut Sorter,
    /// By process: its part.
    parts: HashMap<u64, usize>,
    /// By process and thread, and whether the rows are of samples: its strand of `calls`.
    strands: BTreeMap<([u64; 2], bool), usize>,
    calls: Spool,
    tables: Tables,
    /// Rows of kernels and copies name no process. These have it, by the start of the file's name.
    files: HashMap<String, Siblings>,
    /// By process and id divided by 64: a bit for each id that some work has.
    launches: HashMap<[u64; 2], u64>,
}

/// What the files of one run say of its processes.
#[derive(Default)]
struct Siblings {
    by_thread: HashMap<u64, u64>,
    /// That of the first row, which is made up if there are no calls.
    first: Option<u64>,
    has_several: bool,
}

impl Importer<'_> {
    fn add<'v>(&mut self, process: u64, values: impl IntoIterator<Item = (&'v str, Value<'v>)>) -> Result<()> {
        let mut record = RecordBuf::default();
        for (name, value) in values {
            let properties = Properties::AS_VALUE | Properties::SKIP_EVENTS | Properties::THREAD;
            record.push(self.metadata.create_attribute(name, value.value_type(), properties, &[]), value);
        }
        let facts = || Facts { start: Some(0), pid: process.try_into().ok(), is_imported: true, ..Facts::default() };
        let part = *self.parts.entry(process).or_insert_with(|| self.sorter.add_part(facts()));
        self.sorter.import(part, record.view(), self.metadata)
    }

    fn keep_call(&mut self, row: &Row<'_>, file: &str) -> Result<()> {
        let ([start, end], ids) = (row.span()?, [row.needed("Process_Id")?, row.needed("Thread_Id")?]);
        let label = row.text("Domain").unwrap_or_default().to_uppercase();
        let category = CATEGORIES
            .iter()
            .find(|(.., known)| *known == label.strip_suffix("_EXT").unwrap_or(&label))
            .map(|(name, ..)| *name);
        let other = if label.is_empty() || label.starts_with("MARKER_CORE") { "region" } else { &label };
        let (id, category) = (row.number("Correlation_Id")?.unwrap_or(0), category.unwrap_or(other));
        let (mut record, mut bytes) = (RecordBuf::default(), Vec::new());
        let values = [end.into(), id.into(), category.into(), row.text("Function").unwrap_or_default().into()];
        values.into_iter().for_each(|value| record.push(NodeId(0), value));
        codec::encode(record.view(), &mut bytes);
        let siblings = self.files.entry_ref(file).or_default();
        siblings.by_thread.insert(ids[1], ids[0]);
        siblings.has_several |= *siblings.first.get_or_insert(ids[0]) != ids[0];
        let strand = *self.strands.entry((ids, category == SAMPLED)).or_insert_with(|| self.calls.new_strand());
        self.calls.push(strand, start, &bytes)
    }

    /// Returns its process, if the files say which that is.
    fn add_activity(&mut self, row: &Row<'_>, file: &str) -> Result<Option<u64>> {
        let ([start, end], thread) = (row.span()?, row.number("Thread_Id")?);
        let (attribute, name) = row.work().context("it has neither Kernel_Name nor Direction")?;
        let title = (attribute, name.into());
        let mut values =
            vec![title, ("rocm.starttime", start.into()), ("rocm.activity.duration", (end - start).into())];
        for (_, column, attribute) in FIGURES {
            let later = [("Private_Segment_Size", "Scratch_Size"), ("Group_Segment_Size", "LDS_Block_Size")]
                .into_iter()
                .find(|(early, _)| *early == column);
            let number =
                row.number(later.map(|(_, later)| later).filter(|_| row.text(column).is_none()).unwrap_or(column))?;
            values.extend(number.map(|number| (attribute, number.into())));
        }
        for (column, attribute) in FURTHER {
            values.extend(row.number(column)?.map(|number| (attribute, number.into())));
        }
        // With `--agent-index type-relative`, "GPU 0" and "CPU 0" are two agents.
        for (column, attribute) in [
            ("Agent_Id", "rocm.agent.type"),
            ("Source_Agent_Id", "rocm.src.agent.type"),
            ("Destination_Agent_Id", "rocm.dst.agent.type"),
        ] {
            let word = row.text(column).and_then(|text| Some(text.split_once(' ')?.0));
            values.extend(word.filter(|word| !word.eq_ignore_ascii_case("Agent")).map(|word| (attribute, word.into())));
        }
        let siblings = self.files.entry_ref(file).or_default();
        let only = siblings.first.filter(|_| !siblings.has_several && !siblings.by_thread.is_empty());
        let known =
            row.number("Process_Id")?.or(thread.and_then(|thread| siblings.by_thread.get(&thread).copied())).or(only);
        let process = known.unwrap_or_else(|| *siblings.first.get_or_insert(thread.unwrap_or(0)));
        if let Some(id) = row.number("Correlation_Id")? {
            *self.launches.entry([process, id / 64]).or_default() |= 1 << (id % 64);
        }
        self.add(process, values).map(|()| known)
    }

    /// Returns what was wrong with its first bad row, and how many there were.
    fn read(&mut self, source: &Source, tool: &str) -> Result<Option<(String, u64)>> {
        let (mut text, mut start, name) = (source.open(&ProgressBar::hidden())?, Vec::new(), source.name());
        text.by_ref().take(1 << 12).read_to_end(&mut start)?;
        let heading = start.trim_ascii_start().split(|byte| *byte == b'\n').next().unwrap_or_default();
        let delimiter = [b',', b';', b'\t'].into_iter().find(|delimiter| heading.contains(delimiter)).unwrap_or(b',');
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .flexible(true)
            .has_headers(false)
            .buffer_capacity(BUFFER)
            .from_reader(start.as_slice().chain(text).take(0));
        let mut cells = StringRecord::new();
        next_row(&mut reader, &mut cells)?;
        // Spaces around a name belong to it, unless the whole file is padded.
        let is_padded = cells.iter().any(|column| column.trim() != column);
        let titles: Vec<_> = cells.iter().map(|column| column.trim().trim_matches('"').to_owned()).collect();
        let columns: HashMap<_, _> = titles.iter().map(|column| column.to_lowercase()).zip(0..).collect();
        let has = |column| columns.contains_key(column);
        if !has("start_timestamp") && (has("calls") || has("node_id"))
            || has("counter_name")
            || has("start_timestamp") && has("operation")
        {
            say(tool, format_args!("{name} has no calls, kernels or copies, and is passed over"));
            return Ok(None);
        } else if !has("start_timestamp") || !has("end_timestamp") {
            bail!("it is no trace of rocprofv3, since its first line lacks Start_Timestamp or End_Timestamp");
        }
        let kinds = ["_kernel", "_memory_copy", "_hip_api", "_hsa_api", "_marker_api", "_cuda_api", "_mpi_api"];
        let (file, mut trouble) = (&name[..kinds.iter().filter_map(|kind| name.rfind(kind)).max().unwrap_or(0)], None);
        let positions: Vec<_> =
            titles.iter().map(|title| (!title.is_empty()).then(|| self.tables.position(title))).collect();
        while next_row(&mut reader, &mut cells)? {
            let line = cells.position().map_or(0, csv::Position::line);
            let is_exact = |position: &Option<usize>| *position == Some(NAME) && !is_padded;
            let cells: Vec<_> = cells
                .iter()
                .zip(&positions)
                .map(|(cell, position)| if is_exact(position) { cell } else { cell.trim() })
                .collect();
            let row = Row(&cells, &columns);
            let outcome = match () {
                () if cells.iter().all(|cell| cell.trim().is_empty()) => continue,
                () if cells.len() < columns.len() - usize::from(has("")) => Err(anyhow!("it has too few cells")),
                () if has("function") && row.work().is_none() => self.keep_call(&row, file).map(|()| None),
                () => self.add_activity(&row, file),
            };
            let outcome = outcome.and_then(|process| {
                let process = process.map(|process| process.to_string());
                let own = positions.iter().zip(&cells).filter_map(|(position, cell)| Some(((*position)?, *cell)));
                let found = process.as_deref().map(|process| (PROCESS, process));
                self.tables.push(found.into_iter().chain(own.filter(|(_, cell)| !cell.is_empty())))
            });
            match outcome {
                Err(error) if error.root_cause().is::<std::io::Error>() => return Err(error),
                Err(error) => {
                    trouble.get_or_insert((format!("{name}:{line}: a row is left out, because {error}"), 0)).1 += 1
                }
                Ok(()) => {}
            }
        }
        Ok(trouble)
    }

    fn add_edge(&mut self, [process, thread]: [u64; 2], time: u64, name: &str, value: Value<'_>) -> Result<()> {
        self.add(process, [("time.offset.ns", time.into()), ("os.tid", thread.into()), (name, value)])
    }

    /// Ends the `open` calls that have ended by a time.
    fn close(&mut self, ids: [u64; 2], open: &mut Vec<Call>, time: u64) -> Result<()> {
        while let Some(call) = open.pop_if(|call| call.span[1] <= time) {
            self.add_edge(ids, call.span[1], &format!("event.end#{}", call.category), call.name.as_str().into())?;
        }
        Ok(())
    }

    /// Begins calls that start together. One that does not fit into those that are open becomes an asynchronous event.
    fn begin(&mut self, ids: [u64; 2], open: &mut Vec<Call>, calls: &mut Vec<Call>) -> Result<()> {
        // The frames of a stack often have the same span, and the inner one's row comes first.
        if calls.first().is_some_and(|call| call.category == SAMPLED) {
            calls.reverse();
        }
        calls.sort_by_key(|call| std::cmp::Reverse(call.span[1]));
        for call @ Call { span: [start, end], id, .. } in calls.drain(..) {
            self.close(ids, open, start)?;
            let (name, own_id) = (call.name.as_str().into(), (id != 0).then_some(("gpu.correlation.id", id.into())));
            if open.last().is_some_and(|outer| outer.span[1] < end) {
                let values =
                    [("time.offset.ns", end.into()), ("event.duration.ns", (end - start).into()), ("async.end", name)];
                self.add(ids[0], values.into_iter().chain([("os.tid", ids[1].into())]).chain(own_id))?;
                continue;
            }
            let event = format!("event.begin#{}", call.category);
            let values = [("time.offset.ns", start.into()), ("os.tid", ids[1].into()), (event.as_str(), name)];
            self.add(ids[0], values.into_iter().chain(own_id))?;
            if id != 0 && self.launches.get(&[ids[0], id / 64]).is_some_and(|bits| bits >> (id % 64) & 1 == 1) {
                self.add_edge(ids, start, "gpu.launch.id", id.into())?;
            }
            open.push(call);
        }
        Ok(())
    }

    fn nest_calls(&mut self) -> Result<()> {
        let mut calls = std::mem::replace(&mut self.calls, Spool::new(PathBuf::new()));
        for ((ids, _), strand) in std::mem::take(&mut self.strands) {
            let (chunks, mut open, mut together) = (calls.take(strand), Vec::new(), Vec::<Call>::new());
            calls.read(&chunks, |start, record| {
                if together.last().is_some_and(|call| call.span[0] != start) {
                    self.begin(ids, &mut open, &mut together)?;
                }
                let (number, text) =
                    (|position| record.value(position).parts().1, |position| record.value(position).to_string());
                together.push(Call { span: [start, number(0)], id: number(1), category: text(2), name: text(3) });
                Ok(())
            })?;
            self.begin(ids, &mut open, &mut together)?;
            self.close(ids, &mut open, u64::MAX)?;
        }
        Ok(())
    }
}

/// Says what is wrong with the files, and returns their rows and whether anything is. What does not fit in memory waits in `folder`.
pub(super) fn read_all(
    sources: &[Source],
    tool: &str,
    folder: PathBuf,
    metadata: &mut Metadata,
    sorter: &mut Sorter,
) -> Result<(Tables, bool)> {
    let ((parts, strands, files, launches), tables) = (Default::default(), Tables::new(folder.clone()));
    let mut importer =
        Importer { metadata, sorter, parts, strands, calls: Spool::new(folder), tables, files, launches };
    let (mut sources, mut has_errors) = (Vec::from_iter(sources), false);
    sources.sort_by_key(|source| {
        ["kernel_trace", "memory_copy_trace"].iter().position(|kind| source.name().contains(kind))
    });
    for source in sources {
        let message = match importer.read(source, tool) {
            Ok(None) => continue,
            Ok(Some((message, 1))) => message,
            Ok(Some((message, count))) => format!("{message}. So are {} more", count - 1),
            Err(error) => format!("{}: {error:#}", source.name()),
        };
        say(tool, message);
        has_errors = true;
    }
    importer.nest_calls()?;
    importer.tables.close();
    Ok((importer.tables, has_errors))
}
