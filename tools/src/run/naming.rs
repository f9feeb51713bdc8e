//! The start of the output files' paths, `DIR/NAME`, with its placeholders.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use caliper_core::{launch, process};
use caliper_format::template::{self, Piece};

use super::flags::Flags;

/// In pieces, between which the program's process id goes.
#[derive(Debug)]
pub(super) struct Naming {
    pieces: Vec<OsString>,
    /// The rank, if the name has to tell it from the first.
    rank: Option<u32>,
    /// Whether a rank on another host may come to the same name, by having the same process id.
    may_collide: bool,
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
        let rank = process::launched_rank().filter(|rank| *rank > 0);
        // Where the two numbers are equal, all earlier ranks are on this host.
        let may_collide = launch::rank_on_host().is_some_and(|local| Some(local) != rank);
        let mut naming = Naming { pieces: vec![OsString::new()], rank, may_collide };
        for piece in [template::parse(&folder.unwrap_or_default())?, template::parse(name)?].concat() {
            let text = match piece {
                Piece::Field { name, .. } if name.trim().eq_ignore_ascii_case("pid") => {
                    naming.pieces.push(OsString::new());
                    continue;
                }
                Piece::Field { name, .. } => {
                    naming.rank.take_if(|_| name.trim().eq_ignore_ascii_case("rank"));
                    naming.may_collide &= !name.trim().eq_ignore_ascii_case("hostname");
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

    /// The name that all runs have, unless it has a process id.
    pub fn fixed_start(&self) -> Option<OsString> {
        (self.pieces.len() == 1).then(|| self.start(0, |_| false))
    }

    /// Ranks after the first get their number, unless the name has that, or a process id that no other rank has. Another
    /// job may have had the same id too, which `is_taken` finds out.
    pub fn start(&self, pid: u32, is_taken: impl Fn(&OsStr) -> bool) -> OsString {
        let (mut start, has_id) = (self.pieces.join(pid.to_string().as_ref()), self.pieces.len() > 1);
        let rank = self.rank.filter(|_| !has_id || self.may_collide || is_taken(&start));
        start.extend(rank.map(|rank| OsString::from(format!(".{rank}"))));
        let counted = (2..).map(|count: u32| [start.clone(), count.to_string().into()].join("-".as_ref()));
        [start.clone()].into_iter().chain(counted).find(|name| !has_id || !is_taken(name)).unwrap_or(start.clone())
    }
}
