//! `cali-run`: runs a program with the library preloaded, and then makes its report, its page or its timeline.

mod flags;
mod folders;
pub(crate) mod interim;
mod log;
mod naming;
mod overview;
mod preload;
mod rescue;
mod results;
mod standby;
mod supervisor;

use std::ffi::OsString;
use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use caliper::{ConfigManager, Recipe};
use caliper_core::schedule::Schedule;
use caliper_core::settings::{self, Sources};
use caliper_services::Receipt;
use clap::{CommandFactory, Parser};
use flags::{Flags, LogLevel};
use folders::Folders;
use log::Log;
use naming::Naming;
use results::Results;
use standby::{Role, Standby};
use supervisor::{Ending, Supervisor};

use crate::command::{Usage, conclude, say};

const TOOL: &str = "cali-run";
const TRACES: &str = "traces";

/// How long the files wait for processes that outlive the program.
const PATIENCE: Duration = Duration::from_secs(10);

/// The `.cali` files in a folder, by name.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let mut files: Vec<_> =
        all.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "cali")).collect();
    files.sort();
    files
}

/// The option by which a recipe writes into a folder.
fn output(folder: &Path, stem: &str) -> Result<String> {
    let text = folder.to_str().with_context(|| format!("the path {} is not UTF-8", folder.display()))?;
    let quoted = text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%");
    Ok(format!("output=\"{quoted}/{stem}.cali\""))
}

/// Finds what is wrong with the flags, as far as that needs no file. Returns whether `--config` only has options for the
/// launcher's own overview.
fn check(flags: &Flags) -> Result<bool, String> {
    if flags.selected_regions && !flags.collection_period.is_empty() {
        return Err("--selected-regions and --collection-period are mutually exclusive".to_owned());
    } else if flags.stats && !flags.has_timeline() {
        return Err("--stats needs a timeline: add --marker-trace, --runtime-trace or --output-format".to_owned());
    } else if !flags.collection_period.is_empty() {
        let unit = flags.collection_period_unit.as_deref().unwrap_or("sec");
        Schedule::parse(&flags.collection_period.join(" "), unit)
            .map_err(|cause| format!("--collection-period: {cause}"))?;
    }
    let parsed =
        ConfigManager::new().check_strictly(&flags.config.join(",")).map_err(|error| format!("--config: {error}"))?;
    if parsed.recipes.is_empty() && !flags.config.is_empty() {
        let cause = parsed.warnings.first().map_or("it names no recipe, such as runtime-report", String::as_str);
        return Err(format!("--config: {cause}"));
    }
    flags
        .formats()
        .iter()
        .filter_map(|format| format.described().0)
        .try_for_each(|format| format.check().map_err(|error| error.to_string()))?;
    if flags.command.is_empty() {
        Err("there is no program: name one after --, or see --help".to_owned())
    } else {
        let is_overview = |recipe: &Recipe| {
            let names_file = recipe.options().any(|(name, _)| ["output", "outdir", "output.format"].contains(&name));
            recipe.name() == "overview" && !names_file && recipe.enabled_options().any(|name| name == "print.report")
        };
        Ok(matches!(&parsed.recipes[..], [only] if is_overview(only) && !flags.has_timeline()))
    }
}

/// All that is settled before the program starts.
struct Launch<'a> {
    flags: &'a Flags,
    program: String,
    naming: Naming,
    folders: Folders,
    /// Whether the environment asks for measurements too.
    has_own_config: bool,
    /// The recipes of `--config` that write their own output.
    config: String,
    /// If the launcher keeps an overview: its config string.
    overview: Option<String>,
    /// Those of `event-trace`, if there is a timeline.
    trace_options: Option<String>,
    started: SystemTime,
    /// What an earlier run has left under the name of the overview.
    earlier: Option<overview::Version>,
}

impl<'a> Launch<'a> {
    fn new(flags: &'a Flags) -> Result<Launch<'a>> {
        let mut config = flags.config.join(",");
        let given_overview = check(flags).map_err(Usage)?.then(|| std::mem::take(&mut config));
        let naming = Naming::new(flags, &flags.command[0]).map_err(Usage)?;
        let (given, _) = Sources::new().resolve();
        let has_own_config = given.is_set(&settings::CONFIG) || given.is_set(&settings::SERVICES);
        let is_default = config.is_empty() && !flags.has_timeline() && (!has_own_config || flags.output_file.is_some());
        let is_wanted = is_default || flags.has_page() || flags.memory || flags.io;
        let overview = given_overview.or_else(|| is_wanted.then(|| "overview".to_owned()));
        let has_files = flags.has_timeline() || flags.has_windows() || overview.is_some();
        let idle = [
            ("-d", flags.output_directory.is_some() && !has_files),
            ("-o", flags.output_file.is_some() && !has_files),
            ("--minimum-output-data", flags.minimum_output_data.is_some() && !flags.has_timeline()),
        ];
        for (flag, _) in idle.into_iter().filter(|(_, is_idle)| *is_idle) {
            flags.say(format_args!(
                "{flag} has no effect without a timeline, which --output-format or --marker-trace asks for{}",
                if flag == "--minimum-output-data" { "" } else { ". The option output names the file of a recipe" }
            ));
        }
        // A run in a folder that cannot be written still gets its report.
        let is_named = flags.output_directory.is_some() || flags.output_file.is_some();
        let needs_folder = flags.has_timeline() || flags.has_windows() || has_files && is_named;
        let folders = Folders::new(needs_folder.then(|| naming.folder()).as_deref(), flags.has_timeline())?;
        let (program, started) = (flags.command[0].display().to_string(), SystemTime::now());
        let earlier = naming.fixed_start().and_then(|start| overview::version(&Results { flags, start: &start }));
        let trace_options = flags.has_timeline().then(|| flags.trace_options().join(","));
        Ok(Launch {
            flags,
            program,
            naming,
            folders,
            has_own_config,
            config,
            overview,
            trace_options,
            started,
            earlier,
        })
    }

    /// The recipes whose output the launcher reads, and the same for a program with an earlier release of the library.
    fn recipes(&self, overviews: &Path, stem: &str) -> Result<[String; 2]> {
        let (flags, folder, mut all) = (self.flags, self.data(), [Vec::new(), Vec::new()]);
        if let Some(options) = &self.trace_options {
            let traces = output(&folder.join(TRACES), stem)?;
            let stacks = if flags.samples_timeline() { "sample.stacks" } else { "" };
            all[0].push(format!("event-trace({traces},{stacks},{options})"));
            all[1].push(format!("event-trace({traces},{options})"));
        }
        if let Some(config) = &self.overview {
            let file = output(overviews, stem)?;
            // Options outside parentheses count for a recipe that has none of that name inside.
            all[0].extend([config.clone(), file.clone()]);
            all[0].extend(
                [(flags.memory, "memory"), (flags.io, "io")].iter().filter(|own| own.0).map(|own| own.1.to_owned()),
            );
            all[1].extend(overview::FORMER_RECIPES.map(|[name, options]| format!("{name}({file},{options})")));
        }
        Ok(all.map(|recipes| recipes.join(",")))
    }

    fn command(&self) -> Result<Command> {
        let (flags, mut command) = (self.flags, Command::new(&self.flags.command[0]));
        let (periods, unit) =
            (flags.collection_period.join(" "), flags.collection_period_unit.as_deref().unwrap_or("sec"));
        let hang_after = flags.hang_after.unwrap_or_default().to_string();
        let chosen = [
            (settings::HANG_AFTER, &*hang_after, flags.hang_after.is_some()),
            (settings::COLLECTION_PERIOD, &*periods, flags.has_windows()),
            (settings::COLLECTION_PERIOD_UNIT, unit, flags.has_windows()),
            (settings::SELECTED_REGIONS, if flags.selected_regions { "true" } else { "false" }, flags.has_windows()),
            (settings::SIGNAL_HANDLERS, "false", flags.disable_signal_handlers),
            (settings::LOG_FILE, "none", flags.log_level == LogLevel::Error),
            (settings::VERBOSITY, "1", flags.log_level == LogLevel::Info),
        ];
        command
            .args(&flags.command[1..])
            .envs(chosen.iter().filter(|(.., is_chosen)| *is_chosen).map(|(setting, value, _)| (setting.name, value)));
        let near = self.recipes(&self.folders.overviews(), "process")?;
        // Without it, as for a folder whose name is not UTF-8, those ranks write on their own host.
        let [far, _] = self.recipes(self.folders.far_overviews(), settings::FAR_PROCESS).unwrap_or_default();
        command
            .env(settings::RUN_FAR_CHANNELS.name, far)
            .env(settings::RUN_CONFIG.name, &self.config)
            .envs([settings::RUN_CHANNELS.name, settings::RUN_RECIPES.name].into_iter().zip(near))
            .env(settings::RUN_LOG.name, self.folders.log());
        preload::add_library(&mut command)?;
        command.env(settings::RUN.name, format!("{:x}", self.origin()));
        // Only the plain overview can do without the beginning of each child.
        let has_more = flags.has_timeline() || flags.has_windows() || flags.memory || flags.io;
        let is_plain = self.overview.is_some() && flags.config.is_empty() && !self.has_own_config && !has_more;
        command.env(settings::RUN_LAUNCHER.name, if is_plain { std::process::id().to_string() } else { String::new() });
        Ok(command)
    }

    /// The start of the run, in nanoseconds since 1970.
    fn origin(&self) -> u64 {
        self.started.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
    }

    /// Says why there is no data, if there is none.
    fn explain(&self, log: &Log, ending: &Ending) {
        let (flags, program) = (self.flags, &self.program);
        if log.has_data {
        } else if !log.has_started {
            flags.say(format_args!("{program} was not measured, because the library was not loaded into it"));
        } else if self.overview.is_some() && !log.processes.is_empty() {
        } else if ending.status.code().is_none() {
            flags.say(format_args!("nothing was recorded before {program} ended by {}", ending.status));
        } else if flags.has_windows() {
            flags.say(format_args!("nothing was recorded: {program} had nothing to measure while collection was on"));
        } else if self.overview.is_none() {
            flags.say(format_args!(
                "nothing was recorded: {program} has marked no region while collection was on. cali-run without options samples any program"
            ));
        }
    }

    /// Says so if the user's recipes lack much of the run. The launcher's own overview has samples of a script.
    fn point_out_uncovered(&self, pid: u32, log: &Log, ending: &Ending) {
        let (elapsed, has_recipes) = (ending.elapsed, !self.config.is_empty() || self.has_own_config);
        let is_first = caliper_core::process::launched_rank().is_none_or(|rank| rank == 0);
        let is_much =
            |covered: &Duration| elapsed.saturating_sub(*covered) > Duration::from_millis(100).max(elapsed / 10);
        if has_recipes
            && is_first
            && ending.status.code().is_some()
            && let Some(covered) = log.covered_part(pid).filter(is_much)
        {
            self.flags.say(format_args!(
                "the profile covers {:.3} s of the run's {:.3} s. The rest lies {}in programs with nothing to measure, such as a script",
                covered.as_secs_f64(),
                elapsed.as_secs_f64(),
                if log.has_finalized { "after the start of MPI_Finalize, or " } else { "" }
            ));
        }
    }

    fn data(&self) -> &Path {
        self.folders.data()
    }

    /// How the names of the files start, and the state of an overview under that name which may be replaced.
    fn names(&self, pid: u32) -> (OsString, Option<overview::Version>) {
        let is_taken = |start: &_| {
            let results = Results { flags: self.flags, start };
            let overview = self.overview.as_ref().map(|_| results.with_extension("cali"));
            self.flags
                .formats()
                .iter()
                .map(|format| results.main_file(*format))
                .chain(overview)
                .any(|file| file.exists())
        };
        interim::answer(self.folders.local()).kept.unwrap_or_else(|| (self.naming.start(pid, is_taken), self.earlier))
    }

    /// Makes the overview of the checkpoints so far. Ranks have written files of their own.
    fn make_interim(&self, pid: u32, elapsed: Duration) -> interim::Answer {
        let log = Log::read(&self.folders.log(), &self.folders.all(), self.origin());
        let (ending, (start, earlier)) =
            (Ending { status: ExitStatus::default(), elapsed, cpu: None, queued: None }, self.names(pid));
        let (results, folder) = (Results { flags: self.flags, start: &start }, self.folders.overviews());
        let is_replaced = overview::version(&results).is_none_or(|now| Some(now) == earlier);
        let keep = || match overview::gather(&[&folder], self.flags, pid, &log, &ending)? {
            Some(overview) => overview::keep_interim(&overview, &results, pid, earlier),
            None => Ok(Vec::new()),
        };
        let files = if self.overview.is_some() && !log.has_ranks { keep() } else { Ok(Vec::new()) };
        let version = if is_replaced && files.is_ok() { overview::version(&results) } else { earlier };
        let named = |file: PathBuf| Receipt::File(std::path::absolute(&file).unwrap_or(file).display().to_string());
        let receipts = files.map_or_else(
            |error| vec![Receipt::Failure(format!("{error:#}"))],
            |all| all.into_iter().map(named).collect(),
        );
        interim::Answer { kept: Some((start, version)), receipts }
    }

    /// Makes the report and the files.
    fn make_results(&self, pid: u32, log: &Log, ending: &Ending) -> Result<()> {
        let (flags, folder) = (self.flags, self.data());
        let traces = files_in(&folder.join(TRACES));
        if traces.is_empty() || ending.status.code().is_some() {
            self.explain(log, ending);
        }
        self.point_out_uncovered(pid, log, ending);
        let (start, earlier) = self.names(pid);
        let results = Results { flags, start: &start };
        let publish = || {
            let gathered =
                overview::gather(&[&self.folders.overviews(), self.folders.far_overviews()], flags, pid, log, ending)?;
            gathered.map_or(Ok(()), |overview| overview::publish(&overview, &results, pid, earlier))
        };
        let is_measured = log.has_data || !log.processes.is_empty();
        let has_overview = self.overview.is_some() && (is_measured || flags.output_file.is_some());
        // A result that fails does not keep the others from being made.
        let outcomes = [
            has_overview.then(publish),
            (!traces.is_empty()).then(|| results.make(&traces, folder)),
            flags.has_windows().then(|| results.write("collection_periods.log", log.periods().as_bytes())),
        ];
        outcomes.into_iter().flatten().collect()
    }

    /// All that follows the program's end. Returns whether every file has been written.
    fn conclude(self, pid: u32, ending: &Ending, have_all_ended: bool, standby: Option<Standby>) -> bool {
        let (flags, folder) = (self.flags, self.data().to_owned());
        let mut log = Log::read(&self.folders.log(), &self.folders.all(), self.origin());
        for outdated in self.folders.backups().read_dir().into_iter().flatten().flatten() {
            if outdated.file_name().to_str().is_some_and(|name| log.written.contains(name)) {
                // At worst its output is there twice.
                let _ = fs::remove_dir_all(outdated.path());
            }
        }
        let (is_published, rescued) =
            rescue::publish(&self.folders.backups(), &self.folders.all(), have_all_ended, flags);
        if self.overview.is_some() && self.config.is_empty() && !self.has_own_config {
            for file in rescued {
                log.has_data |= overview::adopt_rank(&file, &self.folders.overviews()).is_some();
            }
        }
        let has_left_some = !have_all_ended && self.has_work();
        // Ranks on other hosts cannot write in the log.
        let is_far = |file: &PathBuf| {
            file.file_name().is_some_and(|name| name.to_string_lossy().starts_with(settings::FAR_PROCESS))
        };
        log.has_data |= [self.folders.far_overviews(), &folder.join(TRACES)]
            .into_iter()
            .flat_map(files_in)
            .any(|file| is_far(&file));
        // As after `chroot`, where the folder's path means another.
        let is_only_recipe = self.config.is_empty() && !self.has_own_config && self.overview.is_none();
        log.lacks_own_data |= flags.has_timeline()
            && is_only_recipe
            && log.has_data
            && have_all_ended
            && files_in(&folder.join(TRACES)).is_empty();
        let outcome = self.make_results(pid, &log, ending);
        drop(standby);
        let place = folder.display();
        match &outcome {
            Err(error) => say(TOOL, format_args!("{error:#}. The data is in {place}, for cali-export and cali-query")),
            Ok(()) if has_left_some => {
                flags.say(format_args!("{} has left processes running. Their data will be in {place}", self.program));
                files_in(&folder.join(TRACES)).iter().for_each(|trace| _ = fs::remove_file(trace));
            }
            Ok(()) => {}
        }
        if log.lacks_own_data {
            let result = if flags.has_timeline() {
                "timeline"
            } else if flags.has_page() {
                "page"
            } else {
                "report"
            };
            say(
                TOOL,
                format_args!("the {result} is missing or incomplete, because its data could not be written in {place}"),
            );
        }
        log.lost.iter().for_each(|name| say(TOOL, format_args!("{name} could not be written")));
        self.folders.remove(has_left_some || outcome.is_err());
        outcome.is_ok()
            && is_published
            && !log.has_failed
            && !(log.lacks_own_data && (flags.has_timeline() || flags.has_page()))
            && log.lost.is_empty()
    }

    /// Whether the launcher makes anything of what the processes write.
    fn has_work(&self) -> bool {
        self.overview.is_some() || self.flags.has_timeline()
    }

    fn run(self) -> Result<ExitCode> {
        let (flags, mut command, started) = (self.flags, self.command()?, Instant::now());
        if let Some(cause) = preload::obstacle(&flags.command[0]) {
            flags.say(format_args!(
                "{} cannot be measured unless Caliper is linked into it, because {cause}",
                self.program
            ));
        }
        let launcher = std::process::id();
        let mut standby = match standby::split() {
            Role::Launcher(standby) => standby,
            Role::Successor { program: 0, .. } => return Ok(ExitCode::FAILURE),
            Role::Successor { program, is_interrupted } => {
                Results { flags, start: &self.naming.start(program, |_| false) }.remove_drafts_of(launcher);
                if is_interrupted {
                    self.folders.remove(flags.has_timeline());
                    return Ok(ExitCode::FAILURE);
                }
                let ending = Ending {
                    status: ExitStatus::from_raw(libc::SIGKILL),
                    elapsed: started.elapsed(),
                    cpu: None,
                    queued: None,
                };
                let have_all_ended = rescue::wait_for_owners(&self.folders.backups());
                self.conclude(program, &ending, have_all_ended, None);
                return Ok(ExitCode::FAILURE);
            }
        };
        let mut supervisor = match Supervisor::start(&mut command) {
            Ok(supervisor) => supervisor,
            Err(error) => {
                say(TOOL, format_args!("cannot run {}: {error}", self.program));
                // As a shell does.
                return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
            }
        };
        let pid = supervisor.pid as u32;
        if let Some(standby) = &mut standby {
            standby.tell_of(pid);
        }
        let ending =
            supervisor.wait(|elapsed| interim::serve(self.folders.local(), || self.make_interim(pid, elapsed)));
        let have_all_ended = supervisor.wait_for_descendants(if self.has_work() { PATIENCE } else { Duration::ZERO });
        if !have_all_ended && ending.status.signal() == Some(libc::SIGKILL) {
            rescue::wait_for_owners(&self.folders.backups());
        }
        let is_whole = self.conclude(pid, &ending, have_all_ended, standby);
        Ok(if !is_whole && ending.status.success() { ExitCode::FAILURE } else { supervisor::end_like(ending.status) })
    }
}

fn run(flags: &Flags) -> Result<ExitCode> {
    let help = ConfigManager::new().check(&flags.config.join(","), false).map(|parsed| parsed.help).unwrap_or_default();
    if !help.is_empty() {
        writeln!(std::io::stdout(), "{help}")?;
    } else if !flags.documents.print(Flags::command())? {
        return Launch::new(flags)?.run();
    }
    Ok(ExitCode::SUCCESS)
}

/// The whole command.
pub fn main() -> ExitCode {
    run(&Flags::parse()).unwrap_or_else(|error| conclude(TOOL, Err(error)))
}

/// Runs `cali-run`'s witness of signals, if this process was started as that.
pub fn witness() -> Option<ExitCode> {
    std::env::args_os().next().is_some_and(|name| name == supervisor::WITNESS).then(supervisor::witness)
}
