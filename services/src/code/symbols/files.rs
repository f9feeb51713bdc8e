//! The ELF files that describe a module: its own, and those with its debug information, in the places where debuggers
//! look. Flushes call, and start-up for call paths and where the library is linked statically.
//! Files stay mapped, and one of another build is never used.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use caliper_core::descriptors;
use memmap2::Mmap;
use object::{NativeEndian, Object};

use crate::code::modules::Module;
use crate::code::origin::{Origin, Stamp, open_regular};

/// Where distributions keep debug files.
const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub(in crate::code) type Elf<'a> = object::read::elf::ElfFile64<'a, NativeEndian>;

/// The files that have been mapped for one module.
#[derive(Default)]
pub(in crate::code) struct Files(Vec<(PathBuf, Stamp)>);

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(super) fn hexadecimal(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (folder, name) = id.split_at_checked(1)?;
    Some(format!("{SYSTEM_FOLDER}/.build-id/{}/{}.debug", hexadecimal(folder), hexadecimal(name)).into())
}

pub(in crate::code) fn has_id(bytes: &[u8], id: &[u8]) -> bool {
    Elf::parse(bytes).is_ok_and(|file| file.build_id() == Ok(Some(id)))
}

impl Files {
    /// Whether any has been changed in place. Reading its mapping would give other names, or raise SIGBUS.
    pub fn are_overwritten(&self) -> bool {
        self.0.iter().any(|(path, stamp)| stamp.is_overwritten(path))
    }

    fn keep(&mut self, path: &Path, stamp: Stamp, map: Mmap) -> Option<Elf<'static>> {
        self.0.push((path.into(), stamp));
        Elf::parse(&**Box::leak(Box::new(map))).ok()
    }

    /// A file, if it is ELF and `fits`.
    pub fn open(&mut self, path: &Path, fits: impl Fn(&[u8], Stamp) -> bool) -> Option<Elf<'static>> {
        let map = || {
            let (file, stamp) = open_regular(path)?;
            // SAFETY: each flush asks whether the file has been overwritten before it reads the mapping.
            Some((unsafe { Mmap::map(&file) }.ok()?, stamp))
        };
        let (map, stamp) = descriptors::try_privately(map).unwrap_or_else(map)?;
        fits(&map, stamp).then(|| self.keep(path, stamp, map))?
    }

    /// The file that a module was loaded from, or a copy of it.
    pub fn of_module(&mut self, module: &Module, origin: &Origin) -> Option<Elf<'static>> {
        if let Some(image) = module.image {
            return Elf::parse(image).ok();
        }
        let fits = |bytes: &[u8], stamp| match &module.build_id {
            Some(id) => has_id(bytes, id),
            None => Some(stamp) == origin.stamp,
        };
        match origin.map().zip(origin.stamp) {
            Some((map, stamp)) if fits(&map, stamp) => self.keep(&origin.path, stamp, map),
            _ => self.open(&origin.path, fits),
        }
    }

    /// The same before there may be a file thread. The caller must not hold the dynamic linker's lock.
    pub fn at_start_up(module: &Module) -> Option<Elf<'static>> {
        let origin = module.origin();
        descriptors::at_start_up(|| Files::default().of_module(module, origin))
    }

    /// The separate file with a module's debug information.
    pub fn debug_file(&mut self, id: Option<&[u8]>, path: &Path, file: Option<&Elf<'_>>) -> Option<Elf<'static>> {
        let (link, folder) = (file.and_then(|file| file.gnu_debuglink().ok()?), path.parent()?);
        let in_system = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.into(), folder.join(".debug"), in_system];
        let linked = folders.iter().filter_map(|folder| Some(folder.join(as_path(link?.0))));
        let fits = |bytes: &[u8], _| match id {
            Some(id) => has_id(bytes, id),
            None => link.is_some_and(|(_, checksum)| crc32fast::hash(bytes) == checksum),
        };
        let mut candidates = id.and_then(by_build_id).into_iter().chain(linked).filter(|other| other != path);
        candidates.find_map(|path| self.open(&path, fits))
    }

    /// The file to which `dwz` has moved what several have in common.
    pub fn supplement(&mut self, file: &Elf<'_>, folder: &Path) -> Option<Elf<'static>> {
        let (name, id) = file.gnu_debugaltlink().ok()??;
        let mut candidates = by_build_id(id).into_iter().chain([folder.join(as_path(name))]);
        candidates.find_map(|path| self.open(&path, |bytes, _| has_id(bytes, id)))
    }
}
