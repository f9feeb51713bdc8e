//! Makes runs of the rows of any number of streams.
//!
//! Streams of one channel that follow each other, as those of several flushes do, are added up. The file of a single rank joins the first run in its
//! folder that lacks that rank. Any other stream is a run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use caliper_format::{Metadata, Record, Value};
use caliper_query::{Finder, Query, RANK_NUMBER, ValueLocation, Wanted};
use hashbrown::HashMap;

use crate::facts::Origin;
use crate::frames::{Frames, Row};
use crate::metrics::{Metrics, Reading};
use crate::overview::names::KIND;
use crate::run::OpenRun;
use crate::stream::{Context, Extent, Filter, Stream, is_timed};
use crate::{Frame, Run};

/// The kind that `spot` gives the rows of its profile.
pub(crate) const PROFILE_KIND: &str = "regionprofile";

/// What the runs are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// They have all metrics, and the spread over ranks.
    Showing,
    /// They have only the main metric.
    Folding,
    /// They also have the time on the clock. An overview's regions have that in place of their samples'.
    Comparing,
}

/// A folder that has files of single ranks, of runs of one size.
#[derive(Debug, Default)]
struct Folder {
    /// By the order in which they began.
    open: BTreeMap<usize, OpenRun>,
    /// By rank: how many runs have it.
    counts: HashMap<i64, usize>,
}

/// See the module.
#[derive(Debug)]
pub struct Profiler {
    pub(crate) frames: Frames,
    pub(crate) metrics: Metrics,
    purpose: Purpose,
    filter: Filter,
    /// Its slots are the rank, the same as the groups of a rank's first query have it, and the kind of row.
    finder: Finder,
    /// Whether the query has chosen a kind of row.
    chooses_kind: bool,
    pub(crate) readings: Vec<Reading>,
    source: String,
    /// Where the present rows are, if the caller keeps count.
    pub(crate) extent: Option<Extent>,
    stream: Stream,
    /// The globals that a trace has before it is whole.
    early: Option<Origin>,
    /// The stream before, which this one may continue, with the name of its file.
    previous: Option<(Stream, Origin, String)>,
    /// Whether the present file has had a stream.
    has_stream: bool,
    /// Those that may have more files, with the size of their runs.
    folders: BTreeMap<(PathBuf, Option<usize>), Folder>,
    runs: Vec<Run>,
    /// The first file that lacks the wanted metric, and the titles of those that it has.
    pub unfit: Option<(String, Vec<String>)>,
}

impl Profiler {
    /// The main metric is the `wanted` one, or else the time, or else the first number that the query selects. Without
    /// a `path`, the tree has the regions, and in those the functions of samples and the kernels.
    pub fn new(query: &Query, path: Option<&[String]>, wanted: Option<&str>, purpose: Purpose) -> Profiler {
        let mut finder = Finder::default();
        for name in ["mpi.rank", RANK_NUMBER, KIND] {
            finder.slot(Wanted::name(name));
        }
        let (readings, source, stream, early, previous, has_stream, folders, runs, unfit) = Default::default();
        let (frames, metrics, filter) = (Frames::new(path), Metrics::new(query, wanted), Filter::of(query));
        Profiler {
            frames,
            metrics,
            purpose,
            filter,
            finder,
            chooses_kind: query.conditions.iter().any(|condition| condition.name == KIND && !condition.negated),
            readings,
            source,
            extent: None,
            stream,
            early,
            previous,
            has_stream,
            folders,
            runs,
            unfit,
        }
    }

    /// The frames of all runs so far.
    pub fn frames(&self) -> &[Frame] {
        &self.frames.all
    }

    /// The same, at the end.
    pub fn into_frames(self) -> Vec<Frame> {
        self.frames.into_list()
    }

    /// Learns the nodes that were added to the tree. Call it before it gets rows that use them.
    pub fn catch_up(&mut self, metadata: &Metadata) {
        self.finder.catch_up(metadata);
        self.frames.catch_up(metadata);
        self.metrics.catch_up(metadata);
    }

    /// Reads a row's numbers and returns its rank, unless it is not of the profile: a time series repeats what the
    /// other rows say, and an overview's other kinds of row are of processes, memory or files.
    fn read(&mut self, row: Row<'_>) -> Option<Option<i64>> {
        let mut places = [ValueLocation::Missing; 3];
        self.finder.locate(row.record, row.metadata, &mut places);
        let [rank, number, kind] = places.map(|place| place.value(row.record, row.metadata));
        let is_of_profile = |kind| kind == PROFILE_KIND.into() || self.chooses_kind && kind != "timeseries".into();
        kind.is_none_or(is_of_profile).then(|| {
            self.metrics.read(row, &mut self.readings);
            rank.or(number).and_then(Value::as_integer).map(|rank| rank as i64)
        })
    }

    /// Takes in a row.
    pub fn add(&mut self, record: Record<'_>, metadata: &Metadata) {
        self.add_row(Row { record, metadata });
    }

    /// The same. Returns its frame if it is of the profile, and `readings` then has its numbers.
    pub(crate) fn add_row(&mut self, row: Row<'_>) -> Option<usize> {
        let rank = self.read(row)?;
        Some(self.stream.add(row, rank, &self.readings, &mut self.frames, &self.metrics))
    }

    /// The frame that a row has been added to.
    pub(crate) fn frame_of(&mut self, record: Record<'_>, metadata: &Metadata) -> Option<usize> {
        self.read(Row { record, metadata })?;
        Some(self.frames.place(Row { record, metadata }, is_timed(&self.readings, &self.metrics)))
    }

    /// Says that the next rows are from another file. Files must come in the order of a walk through their folders.
    pub fn begin_source(&mut self, name: &str) {
        self.end_source();
        self.source = name.to_owned();
    }

    /// Says that a stream ends with these globals.
    pub fn end_stream(&mut self, globals: Record<'_>, metadata: &Metadata) {
        self.end_with(Origin::of(globals, metadata));
    }

    pub(crate) fn end_with(&mut self, origin: Origin) {
        self.stream.extents.extend(self.extent);
        if origin.is_early {
            return self.early = Some(origin.without_times());
        }
        let stream = std::mem::take(&mut self.stream);
        (self.early, self.has_stream) = (None, true);
        self.previous = match self.previous.take() {
            Some((mut before, its_origin, source))
                if its_origin.is_continued_by(&origin) && !before.is_copy_of(&stream) =>
            {
                before.extend(stream, &self.frames.all, &self.metrics);
                Some((before, its_origin.followed_by(origin), source))
            }
            other => {
                self.close_stream(other);
                Some((stream, origin, self.source.clone()))
            }
        };
    }

    fn end_source(&mut self) {
        if !self.stream.is_empty() || !self.has_stream && !self.source.is_empty() {
            let origin = self.early.take().unwrap_or_default();
            self.end_with(origin);
        }
        self.has_stream = false;
        self.source.clear();
    }

    fn close_stream(&mut self, ended: Option<(Stream, Origin, String)>) {
        let Some((mut stream, origin, ref source)) = ended else { return };
        let extents = std::mem::take(&mut stream.extents);
        self.close_folders(|folder| !Path::new(source).starts_with(folder));
        let Profiler { frames, metrics, purpose, filter, .. } = self;
        let (headline, processes) = match stream
            .close(&origin, Context { frames, metrics, purpose: *purpose, filter: *filter })
        {
            Ok((headline, processes)) if !processes.is_empty() => (headline, processes),
            other => return self.unfit = self.unfit.take().or(Some((source.clone(), other.err().unwrap_or_default()))),
        };
        let mut run = OpenRun::new(source, extents, headline, &origin);
        let mut place = None;
        if let [only] = &processes[..]
            && let Some(rank) = only.rank
        {
            let path = Path::new(source).parent().unwrap_or(Path::new("")).to_owned();
            let folder = self.folders.entry((path, origin.world_size)).or_default();
            let count = folder.counts.entry(rank).or_default();
            if folder.open.get(count).is_none_or(|open| open.headline().matches(run.headline())) {
                if let Some(open) = folder.open.remove(count) {
                    run = open.joined_by(run);
                }
                place = Some((&mut folder.open, *count));
                *count += 1;
            }
        }
        processes.into_iter().for_each(|process| run.add(process, &origin, &frames.all, metrics));
        match place.filter(|_| !run.has_all_ranks()) {
            Some((open, number)) => drop(open.insert(number, run)),
            None => self.runs.push(run.close(metrics)),
        }
    }

    fn close_folders(&mut self, is_done: impl Fn(&Path) -> bool) {
        let done: Vec<_> = self.folders.keys().filter(|(path, _)| is_done(path)).cloned().collect();
        for folder in done.iter().filter_map(|key| self.folders.remove(key)) {
            self.runs.extend(folder.open.into_values().map(|run| run.close(&self.metrics)));
        }
    }

    /// Says that no later file is of a run that has begun.
    pub fn end_runs(&mut self) {
        self.end_source();
        let last = self.previous.take();
        self.close_stream(last);
        self.close_folders(|_| true);
    }

    /// The runs that have become whole since the last call.
    pub fn take_runs(&mut self) -> Vec<Run> {
        std::mem::take(&mut self.runs)
    }
}
