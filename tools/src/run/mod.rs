//! `cali-run`: runs a program with the library preloaded, and then makes its report or its timeline.

mod flags;
mod log;
mod naming;
mod preload;
mod report;
mod results;
mod supervisor;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use caliper::ConfigManager;
use caliper_core::schedule::Schedule;
use caliper_core::settings::{self, Sources};
use clap::{CommandFactory, Parser};
use flags::{Flags, LogLevel};
use log::Log;
use naming::Naming;
use results::Results;
use supervisor::{Ending, Supervisor};
use tempfile::TempDir;

use crate::command::{Usage, conclude, say};

const TOOL: &str = "cali-run";
const LOG: &str = "log";
const TRACES: &str = "traces";

/// How long the files wait for processes that outlive the program.
const PATIENCE: Duration = Duration::from_secs(10);

/// The `.cali` files in a folder, by name. One that is empty was only reserved.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let all = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.metadata().is_ok_and(|file| file.len() > 0));
    let mut files: Vec<_> =
        all.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "cali")).collect();
    files.sort();
    files
}

/// A recipe with options, which writes into a folder.
fn recipe(name: &str, options: &str, folder: &Path) -> Result<String> {
    let text = folder.to_str().with_context(|| format!("the path {} is not UTF-8", folder.display()))?;
    let quoted = text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%");
    Ok(format!("{name}(output=\"{quoted}/process.cali\",{options})"))
}

/// Finds what is wrong with the flags, as far as that needs no file.
fn check(flags: &Flags) -> Result<(), String> {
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
        ConfigManager::new().check(&flags.config.join(","), false).map_err(|error| format!("--config: {error}"))?;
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
        Ok(())
    }
}

/// All that is settled before the program starts.
struct Launch<'a> {
    flags: &'a Flags,
    program: String,
    naming: Naming,
    /// Where the processes leave their log, traces and profiles.
    folder: TempDir,
    /// Whether the launcher prints its own report.
    reports: bool,
}

impl<'a> Launch<'a> {
    fn new(flags: &'a Flags) -> Result<Launch<'a>> {
        check(flags).map_err(Usage)?;
        let naming = Naming::new(flags, &flags.command[0]).map_err(Usage)?;
        let has_files = flags.has_timeline() || flags.has_windows();
        let idle = [
            ("-d", flags.output_directory.is_some() && !has_files),
            ("-o", flags.output_file.is_some() && !has_files),
            ("--minimum-output-data", flags.minimum_output_data.is_some() && !flags.has_timeline()),
        ];
        for (flag, _) in idle.into_iter().filter(|(_, is_idle)| *is_idle) {
            flags.say(format_args!(
                "{flag} has no effect without a timeline, which --output-format or --marker-trace asks for"
            ));
        }
        // A trace goes where its files will be, since the temporary folder may be small, and is gone with a batch job.
        let place = if has_files { naming.folder() } else { std::env::temp_dir() };
        let folder = fs::create_dir_all(&place)
            .and_then(|()| tempfile::Builder::new().prefix("cali-run-").tempdir_in(&place))
            .and_then(|folder| File::create(folder.path().join(LOG)).map(|_| folder))
            .map_err(|error| Usage(format!("cannot write in {}: {}", place.display(), error.kind())))?;
        let (given, _) = Sources::new().resolve();
        let reports = flags.config.is_empty()
            && !flags.has_timeline()
            && !given.is_set(&settings::CONFIG)
            && !given.is_set(&settings::SERVICES);
        Ok(Launch { flags, program: flags.command[0].display().to_string(), naming, folder, reports })
    }

    /// The recipes whose output the launcher reads.
    fn recipes(&self) -> Result<String> {
        let (flags, folder) = (self.flags, std::path::absolute(self.folder.path())?);
        let mut recipes = Vec::new();
        if flags.has_timeline() {
            recipes.push(recipe("event-trace", &flags.trace_options().join(","), &folder.join(TRACES))?);
        }
        for [section, name, options, ..] in report::SECTIONS.iter().filter(|_| self.reports) {
            recipes.push(recipe(name, options, &folder.join(section))?);
        }
        Ok(recipes.join(","))
    }

    fn command(&self) -> Result<Command> {
        let (flags, mut command) = (self.flags, Command::new(&self.flags.command[0]));
        let (periods, unit) =
            (flags.collection_period.join(" "), flags.collection_period_unit.as_deref().unwrap_or("sec"));
        let chosen = [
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
        command
            .env(settings::RUN_CONFIG.name, flags.config.join(","))
            .env(settings::RUN_RECIPES.name, self.recipes()?)
            .env(settings::RUN_LOG.name, std::path::absolute(self.folder.path().join(LOG))?);
        preload::add_library(&mut command)?;
        command.env(settings::RUN.name, format!("{:x}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos()));
        Ok(command)
    }

    /// Says why there is no data, if there is none.
    fn explain(&self, log: &Log, ending: &Ending) {
        let (flags, program) = (self.flags, &self.program);
        if log.has_data {
        } else if !log.has_started {
            flags.say(format_args!("{program} was not measured, because the library was not loaded into it"));
        } else if ending.status.code().is_none() {
            flags.say(format_args!("nothing was recorded before {program} ended by {}", ending.status));
        } else if flags.has_windows() {
            flags.say(format_args!("nothing was recorded: {program} had nothing to measure while collection was on"));
        } else if !self.reports {
            flags.say(format_args!(
                "nothing was recorded: {program} has marked no region while collection was on. cali-run without options samples any program"
            ));
        }
    }

    /// Makes the report and the files. Returns whether the folder still has data that is in neither.
    fn conclude(&self, pid: u32, ending: &Ending) -> Result<bool> {
        let (flags, folder) = (self.flags, self.folder.path());
        let (log, traces) = (Log::read(&folder.join(LOG)), files_in(&folder.join(TRACES)));
        if traces.is_empty() || ending.status.code().is_some() {
            self.explain(&log, ending);
        }
        let is_taken =
            |start: &_| flags.formats().iter().any(|format| Results { flags, start }.main_file(*format).exists());
        let results = Results { flags, start: &self.naming.start(pid, is_taken) };
        if !traces.is_empty() {
            results.make(&traces, folder)?;
        }
        if flags.has_windows() {
            results.write("collection_periods.log", log.periods().as_bytes())?;
        }
        if self.reports && (log.has_started || log.has_data) {
            report::print(folder, &self.program, ending)?;
        }
        // Ranks that could not meet have told the user to merge files such as process.3of8.cali.
        let profiles = report::SECTIONS.iter().flat_map(|[section, ..]| files_in(&folder.join(section)));
        Ok(profiles.into_iter().any(|path| path.file_stem().is_some_and(|stem| stem.to_string_lossy().contains("of"))))
    }

    fn run(mut self) -> Result<ExitCode> {
        let (flags, mut command) = (self.flags, self.command()?);
        if let Some(cause) = preload::obstacle(&flags.command[0]) {
            flags.say(format_args!(
                "{} cannot be measured unless Caliper is linked into it, because {cause}",
                self.program
            ));
        }
        let mut supervisor = match Supervisor::start(&mut command) {
            Ok(supervisor) => supervisor,
            Err(error) => {
                say(TOOL, format_args!("cannot run {}: {error}", self.program));
                // As a shell does.
                return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
            }
        };
        let (pid, ending, has_work) = (supervisor.pid as u32, supervisor.wait(), self.reports || flags.has_timeline());
        let has_left_some =
            !supervisor.wait_for_descendants(if has_work { PATIENCE } else { Duration::ZERO }) && has_work;
        let (outcome, folder) = (self.conclude(pid, &ending), self.folder.path().display().to_string());
        match &outcome {
            Err(error) => say(TOOL, format_args!("{error:#}. The data is in {folder}, for cali-export and cali-query")),
            Ok(_) if has_left_some => {
                flags.say(format_args!("{} has left processes running. Their data will be in {folder}", self.program))
            }
            Ok(_) => {}
        }
        if has_left_some && outcome.is_ok() {
            files_in(&self.folder.path().join(TRACES)).iter().for_each(|trace| _ = fs::remove_file(trace));
        }
        self.folder.disable_cleanup(has_left_some || !matches!(outcome, Ok(false)));
        drop(self);
        Ok(if outcome.is_err() && ending.status.success() {
            ExitCode::FAILURE
        } else {
            supervisor::end_like(ending.status)
        })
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
    if std::env::args_os().next().is_some_and(|name| name == supervisor::WITNESS) {
        return supervisor::witness();
    }
    run(&Flags::parse()).unwrap_or_else(|error| conclude(TOOL, Err(error)))
}
