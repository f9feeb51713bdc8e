//! What all tools share: common flags, the output, and the exit status.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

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
    /// Print the completions for a shell
    #[arg(long, value_name = "SHELL", exclusive = true)]
    completions: Option<clap_complete::Shell>,
    /// Print the manual page, as roff
    #[arg(long, exclusive = true)]
    man: bool,
}

pub(crate) struct Output {
    pub stream: BufWriter<File>,
    name: String,
}

impl Output {
    pub fn is_terminal(&self) -> bool {
        self.stream.get_ref().is_terminal()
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
        self.with(|out| out.write_all(text).and_then(|()| out.flush()))
    }
}

impl Common {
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

    /// Opens the output, unless that would destroy one of `inputs`.
    pub fn open_output<'a>(&self, mut inputs: impl Iterator<Item = io::Result<fs::Metadata>> + 'a) -> Result<Output> {
        let Some(path) = self.output.as_ref().filter(|path| path.as_os_str() != "-") else {
            let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
            return Ok(Output { stream: BufWriter::with_capacity(1 << 16, file), name: "standard output".to_owned() });
        };
        let name = path.display().to_string();
        if let Ok(old) = fs::metadata(path)
            && old.is_file()
            && inputs.any(|input| input.is_ok_and(|input| (input.dev(), input.ino()) == (old.dev(), old.ino())))
        {
            bail!(Usage(format!("{name} is also an input: write to another file")));
        }
        let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path));
        Ok(Output {
            stream: BufWriter::with_capacity(1 << 16, file.with_context(|| format!("cannot write {name}"))?),
            name,
        })
    }
}

/// Prints a line on standard error. If that is closed, there is nobody to tell.
pub(crate) fn say(tool: &str, message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{tool}: {message}");
}

/// The exit status for a tool's outcome: whether all input was whole and all results exact, or an error to print.
pub fn conclude(tool: &str, outcome: Result<bool>) -> ExitCode {
    match outcome {
        Ok(is_clean) => ExitCode::from(u8::from(!is_clean)),
        // The reader has seen all that it wants, as with `| head`.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            say(tool, format_args!("{error:#}"));
            ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
        }
    }
}
