//! A report across the ranks of MPI: this rank's share of each flush, and what becomes of that.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use caliper_core::lock::Lock;
use caliper_core::{Cause, Channel, Flush, Runtime, Setup, log, process, settings, warn};
use caliper_query::Position;
use foldhash::quality::FixedState;
use hashbrown::HashMap;

use super::gathering::{Gathering, Rows};
use super::{Report, Text, WAIT, merge};
use crate::mpi::{self, meeting};
use crate::output::receipts::{self, Receipt};
use crate::output::{Output, Place, storage};

/// A report, and the number of its flush. It is the same on all ranks.
pub(crate) type JobName = (u64, u64);

/// Where all ranks may have the same to say, only so many do.
const MOST_SPEAKERS: u32 = 8;

/// The names of more files than this may not fit on a command line, which has 2 MiB.
const MOST_ARGUMENTS: u32 = 4096;

/// How many reports of a kind there have been, and those that are left.
type Kind = (u64, Vec<Weak<Across>>);

/// By a hash of what they print.
static ALL: Lock<Option<HashMap<u64, Kind>>> = Lock::new(None);

/// Where a flush goes, for which the program has named a communicator.
#[derive(Clone)]
pub(crate) struct Direction {
    /// `None` if that cannot be used.
    pub position: Option<Position>,
    /// The report's place in its channel. It names the job, since ranks may differ in how often they have flushed.
    pub number: u64,
    pub text: Option<Arc<Lock<Vec<u8>>>>,
}

pub(crate) struct Across {
    report: Arc<Report>,
    channel: u64,
    key: u64,
    pub patience: Duration,
    flushes: AtomicU64,
    /// The numbers of the latest flush that has cleared the buffers, and of the first while MPI is finalized, or 0.
    cleared: AtomicU64,
    first_final: AtomicU64,
    /// For each flush that is not written yet: whether the buffers were cleared after it.
    unwritten: Lock<Vec<bool>>,
    is_of_world: AtomicBool,
    direction: Lock<Option<Direction>>,
    /// Whether the report is one that `cali-run` reads and prints.
    is_launchers: bool,
    /// The report's file, if that has a plain name, and the start of the names of the ranks' files.
    file: Option<PathBuf>,
    stem: PathBuf,
    appends: bool,
    apart: OnceLock<Option<Output>>,
    /// What this rank's file has: the streams whose data has been cleared from the buffers, and the latest.
    texts: Lock<[Vec<u8>; 2]>,
}

fn all() -> Vec<Arc<Across>> {
    let all = ALL.unless_abandoned();
    all.iter()
        .flat_map(|all| all.iter())
        .flat_map(HashMap::values)
        .flat_map(|(_, reports)| reports)
        .filter_map(Weak::upgrade)
        .collect()
}

pub(crate) fn of_channel(id: u64) -> Vec<Arc<Across>> {
    let mut reports: Vec<_> = all().into_iter().filter(|report| report.channel == id).collect();
    reports.sort_by(|one, other| one.plan().cmp(other.plan()));
    reports
}

/// It is the same on ranks whose channels print the same.
pub(crate) fn hash_of_channel(id: u64) -> u64 {
    FixedState::default().hash_one(Vec::from_iter(of_channel(id).iter().map(|report| report.plan())))
}

/// While MPI is finalized: makes the flush that brings this rank nearer to a job, if it has the report. Other ranks have
/// cleared their buffers after the flush with the number `cleared`.
pub(crate) fn catch_up((key, number): JobName, cleared: u64, runtime: &'static Runtime) -> bool {
    let is_it = |report: &Arc<Across>| report.key == key && report.is_of_world.load(Ordering::SeqCst);
    let owing = all().into_iter().find(is_it).filter(|report| report.flushes.load(Ordering::SeqCst) < number);
    let Some((channel, report)) = owing.and_then(|report| Some((runtime.channel(report.channel)?, report))) else {
        return false;
    };
    // All of this rank's data is in a report that later ones do not repeat.
    if (1..=cleared).contains(&report.first_final.load(Ordering::SeqCst))
        && report.cleared.load(Ordering::SeqCst) < cleared
    {
        runtime.clear(&channel, Cause::Finalize);
    }
    runtime.flush(&channel, Cause::Finalize, false);
    true
}

/// Whether a channel has a report that is made with all of `MPI_COMM_WORLD`.
pub fn is_of_world(channel: &Channel) -> bool {
    of_channel(channel.id).iter().any(|report| report.is_of_world.load(Ordering::SeqCst))
}

pub(super) fn is_in_launchers_folder(place: &Place) -> bool {
    let log = PathBuf::from(std::env::var_os(settings::RUN_LOG.name).unwrap_or_default());
    // The folder for other hosts has the same name.
    let name = log.parent().filter(|folder| folder.is_absolute()).and_then(Path::file_name);
    matches!((place, name), (Place::File(path), Some(name)) if path.iter().any(|part| part == name))
}

fn quoted(path: &Path) -> String {
    let text =
        Path::new(if path.to_string_lossy().starts_with('-') { "." } else { "" }).join(path).display().to_string();
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter));
    if is_plain { text } else { format!("'{}'", text.replace('\'', "'\\''")) }
}

/// The name of a rank's own file has its rank already.
fn of_ranks(bytes: &[u8]) -> Text<'_> {
    Text { bytes, is_of_all_ranks: true }
}

impl Across {
    pub(super) fn new(setup: &Setup<'_>, report: &Arc<Report>) -> Arc<Across> {
        let (hasher, mut all) = (FixedState::default(), ALL.lock());
        let kind = hasher.hash_one((setup.channel, &report.plan.text));
        let (count, reports) = all.get_or_insert_default().entry(kind).or_default();
        *count += 1;
        let key = hasher.hash_one((kind, *count));
        let (place, hash) =
            (super::place(setup.settings), hasher.hash_one((key, caliper_core::launch::job_hash())) >> 40);
        let is_launchers = is_in_launchers_folder(&place);
        // The rank's file may be written when the launcher has gone.
        caliper_core::launch::launch_hash();
        let (file, stem) = match place {
            // Each rank has such a folder of its own, on its own host.
            _ if is_launchers => {
                let stem = storage::common_folder().join(setup.channel);
                (Some(stem.with_file_name(format!("{}-{hash:06x}.cali", setup.channel))), stem)
            }
            Place::File(path)
                if !path.to_string_lossy().contains('%') && !path.metadata().is_ok_and(|found| !found.is_file()) =>
            {
                (Some(path.clone()), path.with_extension(""))
            }
            Place::NewFile(folder, _) if !folder.to_string_lossy().contains('%') => (None, folder.join("caliper")),
            _ => (None, "caliper".into()),
        };
        let mut stem = stem.into_os_string();
        stem.push(format!("-{hash:06x}."));
        let across = Arc::new(Across {
            report: report.clone(),
            channel: setup.id,
            key,
            patience: setup.settings.seconds(&WAIT).unwrap_or_default(),
            flushes: 0.into(),
            cleared: 0.into(),
            first_final: 0.into(),
            appends: setup.settings.flag(&super::APPEND),
            texts: Lock::default(),
            unwritten: Lock::default(),
            is_of_world: true.into(),
            direction: Lock::default(),
            is_launchers,
            file,
            stem: stem.into(),
            apart: OnceLock::new(),
        });
        reports.retain(|report| report.strong_count() > 0);
        reports.push(Arc::downgrade(&across));
        meeting::count_reports(1);
        across
    }

    pub fn plan(&self) -> &str {
        &self.report.plan.text
    }

    pub fn leave_world(&self) {
        meeting::count_reports(-isize::from(self.is_of_world.swap(false, Ordering::SeqCst)));
    }

    pub fn direct(&self, direction: Option<Direction>) {
        *self.direction.lock() = direction;
    }

    /// Takes a flush, unless the process is on its own.
    pub(super) fn write(self: &Arc<Self>, flush: &Flush<'_>) -> bool {
        let direction =
            self.direction.unless_abandoned().filter(|_| flush.cause == Cause::Request).and_then(|given| given.clone());
        let alone = direction.as_ref().map(|_| Position { rank: 0, size: 1 });
        let Some(position) = direction.as_ref().and_then(|given| given.position).or(mpi::world()).or(alone) else {
            // Before `MPI_Init`, ranks that add checkpoints to one file could not take them back.
            let shares_file = self.appends && mpi::is_loaded() && process::launched_rank().is_some_and(|rank| rank > 0);
            return shares_file && flush.cause == Cause::Checkpoint && !flush.is_backup;
        };
        let is_expected =
            direction.as_ref().map_or(self.is_of_world.load(Ordering::SeqCst), |given| given.position.is_some());
        let can_meet = matches!(flush.cause, Cause::Request | Cause::Finalize)
            && is_expected
            && !mpi::has_ended()
            && position.size > 1;
        let number = if can_meet { self.flushes.fetch_add(1, Ordering::SeqCst) + 1 } else { 0 };
        if flush.cause == Cause::Finalize {
            let _ = self.first_final.compare_exchange(0, number, Ordering::SeqCst, Ordering::SeqCst);
        }
        let Ok(mut rows) = Rows::of(
            &self.report.plan,
            flush,
            Position { rank: mpi::world().map_or(0, |world| world.rank), ..position },
        ) else {
            return false;
        };
        // What one rank lacks, another may have.
        rows.remarks.notes.warnings.retain(|_| position.size == 1);
        self.report.tell(&rows.remarks, flush);
        let channel = flush.runtime.channel(self.channel);
        let cleared = self.cleared.load(Ordering::SeqCst);
        let name = direction.as_ref().map_or((self.key, number), |given| (0, given.number));
        let share = Share { cleared, name, across: self.clone(), channel, position, direction, rows };
        if can_meet {
            self.unwritten.lock().push(false);
            meeting::offer(share);
        } else if position.size > 1 {
            share.write_file(
                flush,
                if is_expected { "MPI_Finalize has been called" } else { "the flush names no communicator" },
            );
        } else if let Some(gathering) = share.gathering() {
            share.print(gathering, flush);
        }
        true
    }

    /// The buffers have been cleared, so what has been flushed must not be replaced.
    pub(super) fn cleared(&self) {
        match self.unwritten.lock().last_mut() {
            Some(is_cleared) => *is_cleared = true,
            None => {
                self.report.output.cleared();
                self.keep_latest();
            }
        }
        self.cleared.store(self.flushes.load(Ordering::SeqCst), Ordering::SeqCst);
    }

    fn keep_latest(&self) {
        if let Some([kept, latest]) = self.texts.unless_abandoned().as_deref_mut() {
            kept.append(latest);
        }
    }
}

/// This rank's part of one flush.
pub(crate) struct Share {
    pub name: JobName,
    /// See [`Across::cleared`].
    pub cleared: u64,
    across: Arc<Across>,
    /// It may have been deleted by the time that the others come.
    channel: Option<Arc<Channel>>,
    position: Position,
    direction: Option<Direction>,
    rows: Rows,
}

impl Share {
    pub fn plan(&self) -> &str {
        self.across.plan()
    }

    pub fn patience(&self) -> Duration {
        self.across.patience
    }

    pub fn is_directed_from(&self, channel: &Channel) -> bool {
        self.direction.is_some() && self.across.channel == channel.id
    }

    pub fn gathering(&self) -> Option<Gathering> {
        self.rows.gathering(&self.across.report.plan).ok()
    }

    /// The same as its gathering would export, with less work.
    pub fn export(&self) -> Option<Vec<u8>> {
        self.rows.export(&self.across.report.plan).ok()
    }

    fn with_flush<R>(&self, runtime: &'static Runtime, cause: Cause, act: impl FnOnce(&Flush<'_>) -> R) -> Option<R> {
        self.channel.as_ref().map(|channel| runtime.collect(channel, cause, false, act))
    }

    fn print(&self, gathering: Gathering, flush: &Flush<'_>) -> bool {
        let (report, mut text) = (&self.across.report, Vec::new());
        let Ok(remarks) = gathering.print(&self.rows.globals, &mut text) else { return false };
        report.tell(&remarks, flush);
        match self.direction.as_ref().and_then(|direction| direction.text.as_ref()) {
            Some(wanted) => wanted.lock().extend(text),
            None => report.publish(flush, of_ranks(&text)),
        }
        true
    }

    /// For the root: writes the report, and returns whether there is one.
    pub fn publish(&self, gathering: Gathering, runtime: &'static Runtime) -> bool {
        self.across.report.output.withdraw();
        self.with_flush(runtime, Cause::Request, |flush| self.print(gathering, flush)) == Some(true)
    }

    /// For each rank, once the root has had its turn.
    pub fn conclude(self, is_written: bool, runtime: &'static Runtime) {
        let across = &self.across;
        // What was written before `MPI_Init` is in the report, or will be in this rank's file.
        across.report.output.withdraw();
        if !is_written {
            self.with_flush(runtime, Cause::Request, |flush| {
                self.write_file(flush, "rank 0 has not started this report")
            });
        } else if let Some(Some(apart)) = across.apart.get() {
            across.texts.lock()[1].clear();
            let cleared = across.texts.lock()[0].clone();
            if cleared.is_empty() {
                apart.withdraw();
                // A flush may have written it too. At worst it stays behind.
                let _ = apart.file().map(std::fs::remove_file);
            } else {
                // No report has that data.
                self.with_flush(runtime, Cause::Request, |flush| apart.write(flush, &mut of_ranks(&cleared)));
            }
        }
        let mut unwritten = across.unwritten.lock();
        if !unwritten.is_empty() && unwritten.remove(0) {
            across.report.output.cleared();
        }
    }

    pub fn write_apart(self, runtime: &'static Runtime, cause: Cause, reason: &str) {
        self.with_flush(runtime, cause, |flush| self.write_file(flush, reason));
        if self
            .across
            .unwritten
            .unless_abandoned()
            .is_some_and(|mut unwritten| !unwritten.is_empty() && unwritten.remove(0))
        {
            self.across.keep_latest();
        }
    }

    /// What makes the report from the files of so many ranks. Relative paths start at `folder`.
    fn merge_command(&self, ranks: u32, folder: &Path) -> String {
        let Across { stem, file, appends, cleared, .. } = &*self.across;
        let stem = &folder.join(stem);
        let target = match file.as_deref().map(|file| quoted(&folder.join(file))) {
            Some(file) if *appends => format!(" >> {file}"),
            // That file may have what has been cleared since.
            Some(file) if cleared.load(Ordering::SeqCst) == 0 => format!(" -o {file}"),
            _ => String::new(),
        };
        // In quotes, the tool expands the pattern.
        let whole = || quoted(format!("{}*of{ranks}.cali", stem.display()).as_ref());
        let files = if ranks > MOST_ARGUMENTS { whole() } else { format!("{}*of{ranks}.cali", quoted(stem)) };
        format!("cali-query --merge {files}{target}")
    }

    fn write_file(&self, flush: &Flush<'_>, reason: &str) {
        let (Across { stem, apart, .. }, channel, Some(world)) = (&*self.across, &flush.channel.name, mpi::world())
        else {
            return;
        };
        let mut name = stem.clone().into_os_string();
        name.push(format!("{}of{}.cali", world.rank, world.size));
        let Some(output) = apart.get_or_init(|| Output::of_rank(channel, name.into()).ok()) else { return };
        let latest = merge::rank_file(&self.rows, self.plan(), self.position);
        let kept = self.across.texts.unless_abandoned().map(|mut texts| {
            if !flush.is_backup {
                texts[1].clone_from(&latest);
            }
            texts[0].clone()
        });
        let command = self.merge_command(world.size, Path::new(""));
        let advice = format!("each writes its own file. To make the report, run: {command}");
        if flush.is_backup && self.position.rank < MOST_SPEAKERS {
            output.set_remark(format!("{channel}: The ranks were killed before they could meet, so {advice}"));
        }
        output.write(flush, &mut of_ranks(&[kept.unwrap_or_default(), latest].concat()));
        // That has all that was written before `MPI_Init`.
        self.across.report.output.withdraw();
        let (reason, speaks) = match flush.cause {
            Cause::Checkpoint => {
                receipts::add(|| {
                    Receipt::Merge(self.merge_command(world.size, &std::env::current_dir().unwrap_or_default()))
                });
                // A batch system's SIGKILL leaves no process to say it later.
                let speaks = !flush.is_backup && self.position.rank == 0 && process::job().is_some();
                if speaks && log::is_first(("checkpoint", stem)) {
                    warn!("{channel}: If the job is killed, its ranks leave files. To make the report, run: {command}");
                }
                return;
            }
            Cause::Exit if mpi::has_only_sessions() => {
                ("the program has sessions and no MPI_COMM_WORLD".to_owned(), self.position.rank == 0)
            }
            Cause::Exit if !mpi::has_ended() => ("MPI has not been finalized".to_owned(), true),
            Cause::Request | Cause::Finalize | Cause::Exit => {
                (reason.to_owned(), self.position.rank == 0 || !mpi::has_ended())
            }
            // The launcher passes SIGTERM on to all, and any other cause may have hit one rank alone.
            Cause::Signal { name, .. } => {
                (format!("of {name}"), self.position.rank < MOST_SPEAKERS || name != "SIGTERM")
            }
        };
        // Its launcher then prints what this rank alone has measured.
        if let Some(gathering) = (speaks && self.across.is_launchers).then(|| self.gathering()).flatten() {
            self.print(gathering, flush);
        }
        if speaks && log::is_first((&reason, stem)) {
            warn!("{channel}: The ranks cannot meet, because {reason}, so {advice}");
        }
    }
}
