//! `cali-status`: where the threads of a running job are, and whom its ranks wait for.

mod checkpoint;
mod local;
mod processes;
mod ptrace;
mod slurm;

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use caliper_profile::report::status::{Detail, MpiCall, Paces, Rates, Thread, lines, sentences};
use caliper_services::Receipt;
use clap::{CommandFactory, ValueEnum};
use encoding_rs_io::DecodeReaderBytesBuilder;
use processes::{Choice, Tree};
use serde::{Deserialize, Serialize};

use crate::command::{Documents, Output, Usage, parse_seconds, say};

const TOOL: &str = "cali-status";
/// Moves to the top of a terminal, and clears it.
const CLEAR: &str = "\x1b[H\x1b[2J";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Shows the regions, iterations, MPI calls and stacks of a running job, and says which ranks wait for which. The job is not stopped.
#[derive(Debug, clap::Parser)]
#[command(name = TOOL, version = caliper::VERSION)]
pub struct Arguments {
    /// These processes and their descendants, as far as they have the library. Without any, all of yours on this host
    #[arg(value_name = "PID")]
    operands: Vec<PathBuf>,
    /// Gather from every host of this Slurm job, with srun --overlap
    #[arg(short, long, value_name = "ID", conflicts_with = "operands")]
    job: Option<String>,
    /// Show the files that --format json has written on several hosts, in place of processes. Without any, or for -, standard input is read
    #[arg(long, conflicts_with_all = ["job", "watch", "checkpoint", "all", "ptrace"])]
    merge: bool,
    /// Refresh like top, with iterations per second, the busiest regions and the growth of memory
    #[arg(short, long, conflicts_with = "checkpoint")]
    watch: bool,
    /// The time between two refreshes [default: 1, and 5 with --job]
    #[arg(long, value_name = "SECONDS", requires = "watch", value_parser = parse_seconds)]
    interval: Option<f64>,
    /// End after so many refreshes
    #[arg(long, value_name = "COUNT", requires = "watch", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Have the job write its outputs now, and wait for that. It goes on
    #[arg(long)]
    checkpoint: bool,
    /// Print each frame of each stack, with its source line
    #[arg(short, long)]
    stacks: bool,
    /// Also show idle helper threads, launchers, and the stacks of processes without the library
    #[arg(short, long)]
    all: bool,
    /// Where perf_event_open is forbidden, stop each running thread for a moment to get its stack. A system call that it is just making may be cut short
    #[arg(long)]
    ptrace: bool,
    /// json is a list of threads
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE", conflicts_with = "watch")]
    output: Option<PathBuf>,
    /// What --job runs on each host
    #[arg(long, hide = true)]
    step_of_job: bool,
    #[command(flatten)]
    documents: Documents,
}

/// What one look has found, on one host or on all.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Findings {
    threads: Vec<Thread>,
    receipts: BTreeSet<Receipt>,
    /// What the user should know.
    remarks: BTreeSet<String>,
    /// The same, where something that was asked for is missing.
    failures: BTreeSet<String>,
}

fn read_lists(files: &[PathBuf]) -> Result<Vec<Thread>> {
    let mut threads = Vec::<Thread>::new();
    for file in files.iter().cloned().chain(files.is_empty().then(|| "-".into())) {
        let (name, mut bytes) = (file.display(), Vec::new());
        let open = || -> std::io::Result<Box<dyn Read>> {
            Ok(if file.as_os_str() == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(&file)?) })
        };
        let read =
            open().and_then(|file| DecodeReaderBytesBuilder::new().strip_bom(true).build(file).read_to_end(&mut bytes));
        read.with_context(|| format!("cannot read {name}"))?;
        // A launcher puts the lists of all hosts in one stream.
        for list in serde_json::Deserializer::from_slice(&bytes).into_iter::<Vec<Thread>>() {
            threads.extend(list.with_context(|| format!("{name} is not what cali-status --format json writes"))?);
        }
    }
    if threads.is_empty() {
        bail!("the input has no thread");
    }
    threads.iter_mut().filter_map(|thread| thread.mpi.as_mut()).for_each(MpiCall::add_only_message);
    Ok(threads)
}

/// Of two looks at a thread, as from two tasks on one host, the later counts.
fn without_repeats(mut found: Findings) -> Findings {
    let mut seen = BTreeSet::new();
    found.threads.reverse();
    found.threads.retain(|it| seen.insert((it.host.clone(), it.job.clone(), it.rank, it.pid, it.tid)));
    found.threads.reverse();
    found
}

impl Arguments {
    /// For how long each look watches.
    fn interval(&self) -> Option<Duration> {
        let usual = if self.job.is_some() { 5.0 } else { 1.0 };
        self.watch.then(|| Duration::from_secs_f64(self.interval.unwrap_or(usual)))
    }

    fn pids(&self) -> Result<Vec<libc::pid_t>> {
        // pgrep and pidof give lists with line ends, spaces or commas.
        let all = Vec::from_iter(self.operands.iter().map(|operand| operand.to_string_lossy())).join(" ");
        let parse = |word: &str| {
            let cause = || Usage(format!("{word} is no process id. Files need --merge, and a job of Slurm --job"));
            word.parse().ok().filter(|&pid| pid > 0).ok_or_else(cause)
        };
        let pids: Vec<_> = all
            .split([',', ' ', '\n', '\r', '\t'])
            .filter(|word| !word.is_empty())
            .map(parse)
            .collect::<Result<_, _>>()?;
        if pids.is_empty() && !self.operands.is_empty() {
            bail!(Usage("the list of process ids is empty".to_owned()));
        }
        Ok(pids)
    }

    fn choice(&self) -> Result<Choice> {
        Ok(Choice::new(self.pids()?, self.step_of_job))
    }

    /// Makes the checkpoint on this host, if one is asked for.
    fn checkpoint(&self, found: &mut Findings) -> Result<()> {
        if self.checkpoint && self.job.is_none() {
            let processes = self.choice()?.open(&Tree::now()?, false, found);
            checkpoint::ask(&processes, found);
        }
        Ok(())
    }

    fn look(&self) -> Result<Findings> {
        match &self.job {
            Some(job) => slurm::gather(job, self),
            None if self.merge => Ok(Findings { threads: read_lists(&self.operands)?, ..Findings::default() }),
            None => local::look(&self.choice()?, self),
        }
        .map(without_repeats)
    }

    fn text(&self, threads: &[Thread]) -> Result<String> {
        Ok(match self.format {
            Format::Json => serde_json::to_string(threads)? + "\n",
            Format::Text => {
                lines(threads, if self.stacks { Detail::Stacks } else { Detail::Brief }, sentences)
                    + &Rates::tables(threads)
            }
        })
    }

    fn watch(&self) -> Result<bool> {
        let (mut output, mut told) = (Output::open(None)?, BTreeSet::new());
        let (mut paces, began) = (Paces::default(), Instant::now());
        let is_screen = output.is_terminal() && self.format == Format::Text;
        // All names are printable already.
        if is_screen {
            output.keep_exact();
        }
        for number in 0..self.count.unwrap_or(u64::MAX) {
            let mut found = match self.look() {
                Ok(found) if number == 0 || !found.threads.is_empty() => found,
                Err(error) if number == 0 => return Err(error),
                _ => break,
            };
            paces.complete(&mut found.threads, began.elapsed().as_secs_f64());
            let start = if is_screen {
                CLEAR
            } else if number > 0 && self.format == Format::Text {
                "\n"
            } else {
                ""
            };
            let mut text = self.text(&found.threads)?;
            if let Some(size) =
                rustix::termios::tcgetwinsize(std::io::stdout()).ok().filter(|size| is_screen && size.ws_row > 0)
            {
                text = fitted(&text, size.ws_row.into());
            }
            output.with(|out| write!(out, "{start}{text}").and_then(|()| out.flush()))?;
            let news =
                found.remarks.into_iter().chain(found.failures).filter(|note| told.insert(note.clone()) || is_screen);
            news.for_each(|note| say(TOOL, note));
            if found.threads.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Runs the command, and returns whether all that was asked for has been seen and done.
    pub fn run(&self) -> Result<bool> {
        if self.documents.print(Self::command())? {
            return Ok(true);
        } else if self.step_of_job {
            let mut found = self.look()?;
            return self.checkpoint(&mut found).and_then(|()| slurm::report(&found)).map(|()| true);
        } else if self.watch {
            return self.watch();
        }
        let inputs = self.operands.iter().filter(|_| self.merge).map(std::fs::metadata);
        self.output.as_ref().map_or(Ok(()), |path| crate::command::check_apart(path, inputs))?;
        let mut found = self.look()?;
        Output::open(self.output.as_deref())?.finish(self.text(&found.threads)?.as_bytes())?;
        self.checkpoint(&mut found)?;
        checkpoint::conclude(&mut found)
            .iter()
            .chain(&found.remarks)
            .chain(&found.failures)
            .for_each(|note| say(TOOL, note));
        Ok(found.failures.is_empty())
    }
}

/// At most so many rows. The tables at the end stay.
fn fitted(text: &str, rows: usize) -> String {
    let (mut all, room) = (Vec::from_iter(text.lines()), rows.saturating_sub(3));
    if all.len() > room {
        let end = all.iter().position(|line| line.is_empty()).unwrap_or(all.len());
        all.splice(end.saturating_sub(all.len() - room).max(end.min(3))..end, ["…"]);
    }
    all.join("\n") + "\n"
}
