//! Gathers from every host of a Slurm job, by a step of that job which runs this tool once on each.
//!
//! srun mixes its tasks' output by lines, and breaks long ones. So each task writes its findings as short lines of JSON,
//! which srun labels with the task's number.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};

use super::{Arguments, Findings, TOOL};
use crate::command::Usage;

const LINE_BYTES: usize = 900;
/// What ends each of those lines, since srun may not keep a space there.
const LINE_END: &[u8] = b"|\n";
/// For how long srun may be silent, beyond the time for watching. A host may be down, or hang.
const PATIENCE: Duration = Duration::from_secs(30);

/// On each host: writes what it has found.
pub(super) fn report(found: &Findings) -> Result<()> {
    let mut out = std::io::stdout().lock();
    Ok(serde_json::to_vec(found)?
        .chunks(LINE_BYTES)
        .try_for_each(|line| out.write_all(&[b"|", line, LINE_END].concat()))?)
}

/// The variables of another job, or of an `salloc`, would choose the step's hosts and tasks.
fn slurm_command(name: &str) -> Command {
    let mut command = Command::new(name);
    let is_option = |name: &str| name != "SLURM_CONF" && !name.starts_with("SLURM_CONF_") && name != "SLURM_JWT";
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if ["SLURM_", "SRUN_", "SQUEUE_"].iter().any(|start| text.starts_with(start)) && is_option(&text) {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn not_started(name: &str, error: std::io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::NotFound => {
            anyhow!("--job needs Slurm's {name}. With another launcher, use --format json on each host, and --merge")
        }
        _ => anyhow!("cannot run {name}: {error}"),
    }
}

/// The plain id and the number of hosts of each part of a job. One of an array has another id, and one that is
/// heterogeneous has several.
fn parts(job: &str) -> Result<Vec<(String, usize)>> {
    let listing = slurm_command("squeue").args(["--noheader", "--format=%A %D %T", &format!("--jobs={job}")]).output();
    let listing = listing.map_err(|error| not_started("squeue", error))?;
    let text = String::from_utf8_lossy(&listing.stdout);
    let rows = Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    let running = Vec::from_iter(rows.iter().filter_map(|row| match row[..] {
        [id, hosts, "RUNNING"] => Some((id.to_owned(), hosts.parse().ok()?)),
        _ => None,
    }));
    match rows.first().and_then(|row| row.last()) {
        _ if !running.is_empty() => Ok(running),
        Some(state) => bail!("job {job} is not running: it is {}", state.to_lowercase()),
        None if listing.status.success() => bail!("job {job} is not running"),
        None => bail!("squeue does not know job {job}: {}", String::from_utf8_lossy(&listing.stderr).trim()),
    }
}

fn step(job: &str, hosts: usize, arguments: &Arguments) -> Result<Command> {
    let mut command = slurm_command("srun");
    command.args([format!("--jobid={job}"), format!("--nodes={hosts}"), format!("--ntasks={hosts}")]);
    command.args(
        "--overlap --ntasks-per-node=1 --mem=0 --gres=none --mpi=none --cpu-bind=none --kill-on-bad-exit=0".split(' '),
    );
    command.args(["--label", "--input=none", "--export=ALL", "--chdir=/", &format!("--job-name={TOOL}")]);
    // In a wheel, the running program is cali-query under another name.
    command
        .arg(std::env::current_exe().context("cannot find this program's file")?.with_file_name(TOOL))
        .arg("--step-of-job");
    let flags = [(arguments.checkpoint, "--checkpoint"), (arguments.all, "--all"), (arguments.ptrace, "--ptrace")];
    command.args(flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1));
    command.args(
        arguments
            .interval()
            .into_iter()
            .flat_map(|time| ["--watch".to_owned(), format!("--interval={}", time.as_secs_f64())]),
    );
    #[allow(unsafe_code, reason = "the step ends with the tool")]
    // SAFETY: the closure only makes a system call.
    unsafe {
        command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM))?))
    };
    Ok(command)
}

fn gather_part(job: &str, hosts: usize, arguments: &Arguments, found: &mut Findings) -> Result<()> {
    let mut srun = step(job, hosts, arguments)?.spawn().map_err(|error| not_started("srun", error))?;
    let ((sender, lines), (out, mut errors)) =
        (mpsc::channel(), srun.stdout.take().zip(srun.stderr.take()).context("srun has no output")?);
    std::thread::spawn(move || {
        BufReader::new(out).split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    let complaints = std::thread::spawn(move || {
        let mut text = Vec::new();
        errors.read_to_end(&mut text).map(|_| String::from_utf8_lossy(&text).into_owned()).unwrap_or_default()
    });
    let patience =
        if arguments.checkpoint { 20 * PATIENCE } else { PATIENCE + arguments.interval().unwrap_or_default() };
    let (mut texts, mut latest) = (BTreeMap::<_, Vec<u8>>::new(), Instant::now());
    while let Ok(line) = lines.recv_timeout(patience) {
        // A prolog may print lines too.
        if let [label, piece] = Vec::from_iter(line.splitn(2, |&byte| byte == b'|'))[..] {
            texts.entry(label.to_vec()).or_default().extend(piece.strip_suffix(&LINE_END[..1]).unwrap_or_default());
        }
        latest = Instant::now();
    }
    if latest.elapsed() >= patience {
        // srun then ends its step, and nothing else of the job.
        rustix::process::kill_process(rustix::process::Pid::from_child(&srun), rustix::process::Signal::TERM)?;
    }
    let answers = Vec::from_iter(texts.values().filter_map(|text| serde_json::from_slice::<Findings>(text).ok()));
    if answers.len() < hosts {
        let said = match latest.elapsed() < patience {
            true => complaints.join().unwrap_or_default().lines().next().unwrap_or("srun gives no reason").to_owned(),
            false => format!("no answer in {} s", patience.as_secs()),
        };
        found
            .failures
            .insert(format!("{} of the {hosts} hosts of job {job} are missing: {said}", hosts - answers.len()));
    }
    for mut answer in answers {
        let host = answer.threads.first().map(|thread| format!("{}: ", thread.host)).unwrap_or_default();
        found.failures.extend(answer.failures.iter().map(|failure| format!("{host}{failure}")));
        found.threads.append(&mut answer.threads);
        found.receipts.append(&mut answer.receipts);
        found.remarks.append(&mut answer.remarks);
    }
    if latest.elapsed() < patience {
        srun.wait()?;
    }
    Ok(())
}

pub(super) fn gather(job: &str, arguments: &Arguments) -> Result<Findings> {
    let (job, mut found) = (job.trim(), Findings::default());
    if !job.starts_with(|first: char| first.is_ascii_digit())
        || !job.chars().all(|it| it.is_ascii_digit() || "_+".contains(it))
    {
        bail!(Usage(format!("--job takes the id of a whole job, such as 4711 or 4711_2, and not \"{job}\"")));
    }
    parts(job)?.iter().try_for_each(|(part, hosts)| gather_part(part, *hosts, arguments, &mut found))?;
    if found.threads.is_empty() && found.failures.is_empty() {
        let remedy = "Start its program with cali-run, or use --all for the stacks alone";
        found.failures.insert(format!("no process of job {job} has the Caliper library. {remedy}"));
    }
    Ok(found)
}
