//! The start of the output files' paths, `DIR/NAME`, with its placeholders.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use caliper_core::process;
use caliper_format::template::{self, Piece};

use super::flags::Flags;

/// In pieces, between which the program's process id goes.
#[derive(Debug)]
pub(super) struct Naming {
    pieces: Vec<OsString>,
    /// The rank, if the name has to tell it from the first.
    rank: Option<u32>,
}

fn value(field: &str, program: &OsStr) -> Result<OsString, String> {
    if let Some(variable) = field.strip_prefix("env{").and_then(|rest| rest.strip_suffix('}')) {
        let value = std::env::vars_os().find(|(name, _)| name == variable.trim()).map(|(_, value)| value);
        return value.ok_or_else(|| format!("%{field}% has no value, because that variable is not set"));
    }
    Ok(match field.trim().to_lowercase().as_str() {
        "hostname" => process::System::now().host.into(),
        "rank" => process::launched_rank().unwrap_or(0).to_string().into(),
        "job" => process::job().unwrap_or("0".into()),
        "tag" => Path::new(program).file_name().unwrap_or(program).to_owned(),
        _ => {
            return Err(format!(
                "%{field}% is none of %hostname%, %pid%, %rank%, %job%, %tag% and %env{{VARIABLE}}%; write %% for %"
            ));
        }
    })
}

impl Naming {
    pub fn new(flags: &Flags, program: &OsStr) -> Result<Naming, String> {
        let (folder, name) = (flags.output_directory.as_deref().unwrap_or(""), flags.name().0);
        if name.is_empty() || name.ends_with('/') {
            return Err(format!("-o needs the start of a file's name, and not \"{name}\"; -d names a folder"));
        }
        let has_folder = !folder.is_empty() && !name.starts_with('/');
        let folder = has_folder.then(|| format!("{}/", folder.trim_end_matches('/')));
        let mut naming =
            Naming { pieces: vec![OsString::new()], rank: process::launched_rank().filter(|rank| *rank > 0) };
        for piece in [template::parse(&folder.unwrap_or_default())?, template::parse(name)?].concat() {
            let text = match piece {
                Piece::Field { name, .. } if name.trim().eq_ignore_ascii_case("pid") => {
                    naming.pieces.push(OsString::new());
                    continue;
                }
                Piece::Field { name, .. } => {
                    naming.rank.take_if(|_| name.trim().eq_ignore_ascii_case("rank"));
                    value(&name, program)?
                }
                Piece::Text(text) => text.into(),
            };
            if let Some(piece) = naming.pieces.last_mut() {
                piece.push(&text);
            }
        }
        Ok(naming)
    }

    /// The innermost folder that is known before the program starts.
    pub fn folder(&self) -> PathBuf {
        let known = self.pieces[0].as_bytes();
        memchr::memrchr(b'/', known).map_or(".".as_ref(), |end| OsStr::from_bytes(&known[..=end])).into()
    }

    /// Ranks after the first get their number, unless the name has that or a process id. One on another host may have the
    /// same id, which `is_taken` finds out.
    pub fn start(&self, pid: u32, is_taken: impl Fn(&OsStr) -> bool) -> OsString {
        let mut start = self.pieces.join(pid.to_string().as_ref());
        let rank = self.rank.filter(|_| self.pieces.len() == 1 || is_taken(&start));
        start.extend(rank.map(|rank| OsString::from(format!(".{rank}"))));
        start
    }
}
