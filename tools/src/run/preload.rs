//! Getting the library into the program, and why that can fail.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use object::read::ReadCache;
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{Endianness, FileKind, elf};

const LIBRARY: &str = "libcaliper-preload.so";

/// The CPU that an ELF file of 64 bits is for.
fn machine(path: &Path) -> Option<impl PartialEq + use<>> {
    let data = ReadCache::new(File::open(path).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(&data).ok()?;
    Some(header.e_machine(header.endian().ok()?))
}

fn is_for_other_cpu(path: &Path) -> bool {
    machine(path).zip(machine(Path::new("/proc/self/exe"))).is_some_and(|(its, own)| its != own)
}

/// An install has it in `lib` and `lib64` beside `bin`, of which a packager may keep one, or a folder such as
/// `lib/x86_64-linux-gnu`. From a wheel it is in the package.
fn library() -> Result<PathBuf> {
    let tool = std::env::current_exe()?;
    let prefix = tool.ancestors().nth(2).unwrap_or(Path::new("/"));
    let libs = ["lib", "lib64"].map(|name| prefix.join(name));
    let inner = libs.iter().flat_map(|lib| lib.read_dir().into_iter().flatten().flatten()).flat_map(|entry| {
        ["site-packages/pycaliper", "dist-packages/pycaliper", ""].map(|package| entry.path().join(package))
    });
    let mut places = libs.iter().cloned().chain(inner).map(|folder| folder.join(LIBRARY));
    places.find(|path| path.is_file() && !is_for_other_cpu(path)).with_context(|| {
        format!("{LIBRARY} is not in {}: cali-run has to stay in the bin folder of its install", libs[0].display())
    })
}

fn prepend(command: &mut Command, variable: &str, first: &OsStr) {
    let rest = std::env::var_os(variable).filter(|rest| !rest.is_empty());
    command.env(variable, Vec::<OsString>::from_iter([first.to_owned()].into_iter().chain(rest)).join(":".as_ref()));
}

pub(super) fn add_library(command: &mut Command) -> Result<()> {
    let path = library()?;
    let has = |letter| path.as_os_str().as_encoded_bytes().contains(&letter);
    if has(b':') {
        bail!("{} cannot be preloaded, because its path has a colon", path.display());
    } else if has(b' ') {
        // LD_PRELOAD is split at spaces, and the search path is not.
        prepend(command, "LD_LIBRARY_PATH", path.with_file_name("").as_os_str());
    }
    prepend(command, "LD_PRELOAD", if has(b' ') { LIBRARY.as_ref() } else { path.as_os_str() });
    // AddressSanitizer would refuse to start, because it is not the first library.
    prepend(command, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    command.env("NVTX_INJECTION64_PATH", &path);
    Ok(())
}

/// What `ldd` says of a program: the libraries that it starts with.
pub(super) fn libraries(program: &OsStr) -> String {
    let listing = which::which(program).ok().and_then(|path| Command::new("ldd").arg(path).output().ok());
    listing.map(|listing| String::from_utf8_lossy(&listing.stdout).into_owned()).unwrap_or_default()
}

/// Why the dynamic linker will not load the library into a program, where its file shows that.
pub(super) fn obstacle(program: &OsStr) -> Option<&'static str> {
    let path = which::which(program).ok()?;
    let file = File::open(&path).ok()?;
    let (metadata, own, data) = (file.metadata().ok()?, std::fs::metadata("/proc/self").ok()?, &ReadCache::new(file));
    let changes = |bit, differs: bool| metadata.mode() & bit != 0 && differs;
    if FileKind::parse(data).ok()? == FileKind::Elf32 {
        return Some("it is a 32-bit program");
    } else if is_for_other_cpu(&path) {
        return Some("it is a program for another CPU");
    } else if changes(libc::S_ISUID, metadata.uid() != own.uid()) || changes(libc::S_ISGID, metadata.gid() != own.gid())
    {
        return Some("it runs as another user or group");
    }
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    // The dynamic linker can be run as a program. It has no interpreter, but unlike a static program it has a soname.
    let is_dynamic = header.program_headers(endian, data).ok()?.iter().any(|segment| {
        let entries = segment.dynamic(endian, data).ok().flatten().unwrap_or_default();
        segment.p_type(endian) == elf::PT_INTERP || entries.iter().any(|entry| entry.d_tag(endian) == elf::DT_SONAME)
    });
    (!is_dynamic).then_some("it is linked statically")
}
