//! The command line of `cali-run`.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::path::Path;

use caliper_core::schedule::UNITS;
use caliper_services::gpu::NOT_FOUND;
use clap::ValueEnum;
use clap::builder::PossibleValuesParser;

use crate::command::{Documents, is_page, parse_seconds};
use crate::export::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum OutputFormat {
    Cali,
    Csv,
    Json,
    Pftrace,
    Otf2,
    Ctf,
}

impl OutputFormat {
    /// What the trace is converted to, if anything, and the end of the file's name.
    pub fn described(self) -> (Option<Format>, &'static str) {
        match self {
            OutputFormat::Cali => (None, "cali"),
            OutputFormat::Csv => (Some(Format::Csv), "csv"),
            OutputFormat::Json => (Some(Format::Json), "json"),
            OutputFormat::Pftrace => (Some(Format::Pftrace), "pftrace"),
            OutputFormat::Otf2 => (Some(Format::Otf2), "otf2"),
            OutputFormat::Ctf => (Some(Format::Ctf), "ctf"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum LogLevel {
    /// Only why cali-run itself fails
    #[value(alias = "fatal")]
    Error,
    /// Also warnings, and the names of the files
    #[value(alias = "warn", alias = "env")]
    Warning,
    /// Also what the library does
    #[value(alias = "trace")]
    Info,
}

/// Runs a program, annotated or not, and measures it. With no options it prints where the time went, and keeps that in NAME.cali for cali-report.
#[derive(Debug, clap::Parser)]
#[command(name = "cali-run", version = caliper::VERSION, override_usage = "cali-run [OPTIONS] -- PROGRAM [ARGUMENT]...")]
#[command(
    after_help = "DIR and NAME may have %hostname%, %pid%, %rank%, %job%, %tag% (the program's name) and %env{VARIABLE}%."
)]
pub(super) struct Flags {
    /// Also report what held the memory at its peak, and what was never freed
    #[arg(long)]
    pub memory: bool,
    /// Also report the calls, bytes and time of each file
    #[arg(long)]
    pub io: bool,
    /// Print where each thread is, and write a checkpoint, when a process has made no mark and finished no MPI call for this long
    #[arg(long, alias = "hang_after", value_name = "SECONDS", value_parser = parse_seconds)]
    pub hang_after: Option<f64>,
    /// Recipes, as CALI_CONFIG takes them. The recipe help lists them
    #[arg(long, value_name = "STRING")]
    pub config: Vec<String>,
    /// Record a timeline, and write it in these formats. Without a trace flag, pftrace and json imply --sample-trace
    #[arg(short = 'f', long, value_name = "FORMAT", num_args = 1.., value_delimiter = ',', ignore_case = true, help_heading = TIMELINE)]
    pub output_format: Vec<OutputFormat>,
    /// The folder of the files [default: the working folder]
    #[arg(short = 'd', long, value_name = "DIR", help_heading = FILES)]
    pub output_directory: Option<String>,
    /// The start of their names. NAME.html asks for the report as a page [default: %tag%-%pid%]
    #[arg(short = 'o', long, value_name = "NAME", help_heading = FILES)]
    pub output_file: Option<String>,
    /// Record a timeline of the regions, and of the ranges and marks of NVTX and ROCTx. It is a pftrace by default
    #[arg(long, help_heading = TIMELINE)]
    pub marker_trace: bool,
    /// Also record each thread's call stack, 200 times in a second
    #[arg(long, help_heading = TIMELINE)]
    pub sample_trace: bool,
    /// Also record the calls to HIP
    #[arg(long, help_heading = TIMELINE)]
    pub hip_trace: bool,
    /// Also record the calls to HSA
    #[arg(long, help_heading = TIMELINE)]
    pub hsa_trace: bool,
    /// Also record the calls to CUDA's runtime and driver
    #[arg(long, help_heading = TIMELINE)]
    pub cuda_trace: bool,
    /// Also record the kernels on GPUs
    #[arg(long, help_heading = TIMELINE)]
    pub kernel_trace: bool,
    /// Also record the copies of memory by GPUs
    #[arg(long, help_heading = TIMELINE)]
    pub memory_copy_trace: bool,
    /// All of those but the call stacks, as far as this machine has them, and the calls and messages of MPI
    #[arg(short = 'r', long, help_heading = TIMELINE)]
    pub runtime_trace: bool,
    /// Record a timeline, and print the calls and times of each name
    #[arg(short = 'S', long, help_heading = TIMELINE)]
    pub summary: bool,
    /// Write those figures of a timeline as CSV files
    #[arg(long, help_heading = TIMELINE)]
    pub stats: bool,
    /// Write no timeline if its records take less than this
    #[arg(long, value_name = "KIB", help_heading = TIMELINE)]
    pub minimum_output_data: Option<u64>,
    /// Wait, then collect, so many times or for ever with 0. Several run in turn
    #[arg(short = 'P', long, value_name = "DELAY:DURATION:REPEAT", num_args = 1.., help_heading = WINDOWS)]
    pub collection_period: Vec<String>,
    /// The unit of those times [default: sec]
    #[arg(long, value_name = "UNIT", value_parser = PossibleValuesParser::new(UNITS.map(|(name, _)| name)))]
    #[arg(ignore_case = true, requires = "collection_period", help_heading = WINDOWS)]
    pub collection_period_unit: Option<String>,
    /// Collect only between cali_resume and cali_pause, or roctxProfilerResume and roctxProfilerPause
    #[arg(long, help_heading = WINDOWS)]
    pub selected_regions: bool,
    /// Leave the program's signals alone. One that ends it then ends it without output
    #[arg(long)]
    pub disable_signal_handlers: bool,
    /// How much is said
    #[arg(long, value_name = "LEVEL", ignore_case = true, default_value = "warning")]
    pub log_level: LogLevel,
    #[command(flatten)]
    pub documents: Documents,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

const FILES: &str = "Files";
const TIMELINE: &str = "Timeline";
const WINDOWS: &str = "When to collect";

impl Flags {
    /// The start of the files' names, and the extension if it asks for a page.
    pub fn name(&self) -> (&str, Option<&str>) {
        let name = self.output_file.as_deref().unwrap_or("%tag%-%pid%");
        match name.rsplit_once('.').filter(|_| is_page(Path::new(name)) && !name.ends_with('/')) {
            Some((start, extension)) => (start, Some(extension)),
            None => (name, None),
        }
    }

    pub fn has_page(&self) -> bool {
        self.name().1.is_some()
    }

    pub fn has_timeline(&self) -> bool {
        !self.output_format.is_empty() || self.sample_trace || self.names_calls()
    }

    /// Whether the timeline has sampled call stacks.
    pub fn samples_timeline(&self) -> bool {
        let is_for_viewer = |format: &OutputFormat| matches!(format, OutputFormat::Pftrace | OutputFormat::Json);
        self.sample_trace || self.output_format.iter().any(is_for_viewer) && !self.names_calls()
    }

    /// Whether a flag asks for a timeline of calls.
    fn names_calls(&self) -> bool {
        self.marker_trace
            || self.runtime_trace
            || self.summary
            || self.gpu_flags().iter().any(|(is_given, ..)| *is_given)
    }

    /// For each flag about GPUs: whether it is given, its name, and the services that can serve it, each with its option.
    fn gpu_flags(&self) -> [(bool, &'static str, &'static [[&'static str; 2]]); 5] {
        [
            (self.hip_trace, "--hip-trace", &[["rocprofiler", "trace.hip"]]),
            (self.hsa_trace, "--hsa-trace", &[["rocprofiler", "trace.hsa"]]),
            (self.cuda_trace, "--cuda-trace", &[["cupti", "trace.cuda.driver"]]),
            (self.kernel_trace, "--kernel-trace", &[["rocprofiler", "rocm.kernels"], ["cupti", "cuda.kernels"]]),
            (
                self.memory_copy_trace,
                "--memory-copy-trace",
                &[["rocprofiler", "rocm.copies"], ["cupti", "cuda.copies"]],
            ),
        ]
    }

    /// The options of `event-trace`. A flag that nothing on this machine can serve gets a remark.
    pub fn trace_options(&self) -> Vec<&'static str> {
        let mut options = Vec::from_iter(self.runtime_trace.then_some("trace.mpi.messages"));
        let libraries = LazyCell::new(|| super::preload::libraries(&self.command[0]));
        // A program that is linked with a vendor's libraries looks where those are, and warns by itself.
        let obstacle = |service: &str| {
            let names = if service == "cupti" { ["libcupti", "libcudart"] } else { ["libhsa-runtime", "libamdhip"] };
            let is_linked = || names.iter().any(|name| libraries.contains(name));
            caliper_services::obstacle(service).filter(|cause| !(cause.contains(NOT_FOUND) && is_linked()))
        };
        for (is_given, flag, ways) in
            self.gpu_flags().into_iter().filter(|(is_given, ..)| *is_given || self.runtime_trace)
        {
            let obstacles: Vec<_> = ways.iter().map(|[service, _]| obstacle(service)).collect();
            options.extend(
                ways.iter().zip(&obstacles).filter(|(_, obstacle)| obstacle.is_none()).map(|([_, option], _)| *option),
            );
            if let Some(causes) = obstacles.into_iter().collect::<Option<Vec<_>>>().filter(|_| is_given) {
                self.say(format_args!("{flag} is left out, because {}", causes.join("; and ")));
            }
        }
        options
    }

    pub fn has_windows(&self) -> bool {
        self.selected_regions || !self.collection_period.is_empty()
    }

    /// Those of the timeline, each once, and `cali` last.
    pub fn formats(&self) -> Vec<OutputFormat> {
        let is_default = |format: &OutputFormat| {
            *format == OutputFormat::Pftrace && self.output_format.is_empty() && self.has_timeline()
        };
        let all = OutputFormat::value_variants().iter().rev().copied();
        all.filter(|format| self.output_format.contains(format) || is_default(format)).collect()
    }

    /// Prints a remark, unless only errors are wanted.
    pub fn say(&self, message: impl std::fmt::Display) {
        if self.log_level >= LogLevel::Warning {
            crate::command::say(super::TOOL, message);
        }
    }
}
