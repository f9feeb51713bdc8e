//! What all tools share: common flags, the output, and the exit status.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use caliper_format::text::printable;
use caliper_services::Draft;

use crate::terminal::TerminalGuard;

/// An error in the command line or the query. It gives the exit status 2.
#[derive(Debug)]
pub(crate) struct Usage(pub String);

impl std::fmt::Display for Usage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

#[derive(Debug, clap::Args)]
pub(crate) struct Common {
    /// .cali files, gzipped or not, and folders of them. Without any, or for -, standard input is read
    #[arg(value_name = "FILE")]
    pub inputs: Vec<PathBuf>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Use this many threads instead of one for each core. The result is the same
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    #[command(flatten)]
    pub documents: Documents,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Documents {
    /// Print the completions for a shell
    #[arg(long, value_name = "SHELL", exclusive = true)]
    completions: Option<clap_complete::Shell>,
    /// Print the manual page, as roff
    #[arg(long, exclusive = true)]
    man: bool,
}

pub(crate) struct Output {
    pub stream: BufWriter<TerminalGuard<Draft>>,
    name: String,
}

impl Output {
    /// Begins a file, which gets its name with the last of the output, and creates its folder. Without a path, or for
    /// `-`, it is standard output.
    pub fn open(path: Option<&Path>) -> Result<Output> {
        let (file, name) = match path.filter(|path| path.as_os_str() != "-") {
            None => (
                io::stdout().as_fd().try_clone_to_owned().map(File::from).map(Draft::from),
                "standard output".to_owned(),
            ),
            Some(path) => (
                path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| Draft::create(path)),
                path.display().to_string(),
            ),
        };
        let file = file.with_context(|| format!("cannot write {name}"))?;
        let is_terminal = file.file().is_ok_and(File::is_terminal);
        Ok(Output { stream: BufWriter::with_capacity(1 << 16, TerminalGuard::new(file, is_terminal)), name })
    }

    /// Lets control characters through to a terminal too.
    pub fn keep_exact(&mut self) {
        self.stream.get_mut().is_on = false;
    }

    /// Writes what has gathered in `bytes` once that is worth a system call, or at once if it is the last.
    #[inline]
    pub fn drain(&mut self, bytes: &mut Vec<u8>, is_last: bool) -> Result<()> {
        if is_last || bytes.len() >= 1 << 17 {
            self.with(|out| out.write_all(bytes).and_then(|()| out.flush()))?;
            bytes.clear();
        }
        if is_last { self.close() } else { Ok(()) }
    }

    pub fn is_terminal(&self) -> bool {
        self.stream.get_ref().inner.file().is_ok_and(File::is_terminal)
    }

    /// Runs a step that writes, and names the output in its error.
    pub fn with<R>(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<R>) -> Result<R> {
        let result = write(&mut self.stream);
        self.named(result.map_err(Into::into))
    }

    /// Names the output in the error of a step that has written to it.
    pub fn named<R>(&self, result: Result<R>) -> Result<R> {
        result.with_context(|| format!("cannot write {}", self.name))
    }

    /// Writes the last of the output.
    pub fn finish(mut self, text: &[u8]) -> Result<()> {
        self.with(|out| out.write_all(text).and_then(|()| out.flush())).and_then(|()| self.close())
    }

    fn close(&mut self) -> Result<()> {
        let closed = self.stream.get_mut().inner.finish();
        self.named(closed.map_err(Into::into))
    }
}

impl Documents {
    /// What `--completions` or `--man` asks for, from the definitions of the flags.
    pub fn generated(&self, mut command: clap::Command) -> Result<Option<Vec<u8>>> {
        let (name, mut text) = (command.get_name().to_owned(), Vec::new());
        if let Some(shell) = self.completions {
            clap_complete::generate(shell, &mut command, name, &mut text);
        } else if self.man {
            clap_mangen::Man::new(command).render(&mut text)?;
        }
        Ok((!text.is_empty()).then_some(text))
    }

    /// Prints that, and returns whether there was any.
    pub fn print(&self, command: clap::Command) -> Result<bool> {
        let Some(text) = self.generated(command)? else { return Ok(false) };
        Output::open(None)?.finish(&text).map(|()| true)
    }
}

/// For a flag whose value is a time.
pub(crate) fn parse_seconds(text: &str) -> Result<f64, &'static str> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.01..1e9).contains(seconds));
    seconds.ok_or("it is a number of seconds, and at least 0.01")
}

/// Whether an output's name asks for the HTML page.
pub(crate) fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("html") || end.eq_ignore_ascii_case("htm"))
}

/// For a tool that cannot make a page: fails if the output's name asks for one.
pub(crate) fn refuse_page(path: Option<&Path>) -> Result<(), Usage> {
    let Some(name) = path.filter(|path| is_page(path)).map(Path::display) else { return Ok(()) };
    Err(Usage(format!("{name} would be a page, which this tool cannot make. Use: cali-query -o {name} FILE...")))
}

/// Fails if writing to `path` would destroy one of `inputs`.
pub(crate) fn check_apart(path: &Path, mut inputs: impl Iterator<Item = io::Result<fs::Metadata>>) -> Result<()> {
    if let Ok(old) = fs::metadata(path)
        && old.is_file()
        && inputs.any(|input| input.is_ok_and(|input| (input.dev(), input.ino()) == (old.dev(), old.ino())))
    {
        bail!(Usage(format!("{} is also an input: write to another file", path.display())));
    }
    Ok(())
}

impl Common {
    pub fn asks_for_page(&self) -> bool {
        self.output.as_deref().is_some_and(is_page)
    }

    /// Opens the output, unless that would destroy one of `inputs`.
    pub fn open_output(&self, inputs: impl Iterator<Item = io::Result<fs::Metadata>>) -> Result<Output> {
        self.output.as_ref().map_or(Ok(()), |path| check_apart(path, inputs))?;
        Output::open(self.output.as_deref())
    }
}

/// Prints a line on standard error, with its control characters spelled out. If that is closed, there is nobody to tell.
pub(crate) fn say(tool: &str, message: impl std::fmt::Display) {
    say_lines(tool, [message.to_string().as_str()]);
}

fn say_lines<'a>(tool: &str, lines: impl IntoIterator<Item = &'a str>) {
    let text: String = lines.into_iter().map(|line| printable(line).into_owned() + "\n").collect();
    let _ = write!(io::stderr(), "{tool}: {text}");
}

/// The exit status for a tool's outcome: whether all input was whole and all results exact, or an error to print.
pub fn conclude(tool: &str, outcome: Result<bool>) -> ExitCode {
    match outcome {
        Ok(is_clean) => ExitCode::from(u8::from(!is_clean)),
        // The reader has seen all that it wants, as with `| head`.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        // It may show the query, with a caret under the place.
        Err(error) if error.is::<Usage>() => {
            say_lines(tool, format!("{error:#}").split('\n'));
            ExitCode::from(2)
        }
        Err(error) => {
            say(tool, format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
