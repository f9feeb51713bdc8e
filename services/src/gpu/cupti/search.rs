//! Which libcupti is loaded.
//!
//! PyTorch's wheels need their own. The dynamic linker would give them ours in its place if that has the same soname,
//! and an older one lacks functions that they call. So in Python the wheels come first, and otherwise last.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use caliper_core::process;
use caliper_core::settings::Sources;

use super::super::Search;
use super::LIBRARY;
use crate::code::definition;
use crate::library::{self, Library};

const FILES: &[&str] = &["libcupti.so", "libcupti.so.13", "libcupti.so.12"];
/// In a toolkit. One for another CPU is passed over, since it cannot be loaded.
const FOLDERS: &[&str] = &[
    "lib64",
    "extras/CUPTI/lib64",
    "lib",
    "targets/x86_64-linux/lib",
    "targets/sbsa-linux/lib",
    "targets/aarch64-linux/lib",
];
/// In a folder of Python's packages: those of CUDA 13 and 12.
const WHEELS: &[&str] = &["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];

pub(super) fn open() -> Result<Library, String> {
    const SEARCH: Search = Search {
        setting: LIBRARY,
        files: FILES,
        neighbour: c"cudaLaunchKernel",
        install: ("CUDA_HOME", "/usr/local/cuda", FOLDERS),
    };
    let usual = || SEARCH.open(libc::RTLD_LOCAL);
    if Sources::new().resolve().0.is_set(&LIBRARY) {
        return usual();
    }
    let loaded = definition("cuptiSubscribe").and_then(|(address, _)| library::file_of(address as *const _));
    // The launcher has the interpreter among its arguments.
    let python = process::arguments().iter().find_map(|argument| interpreter(Path::new(OsStr::from_bytes(argument))));
    let of_wheels = || first_in(&package_folders(python.as_deref()), WHEELS);
    let own = loaded.and_then(|file| open_file(&file)).or_else(|| python.as_ref().and_then(|_| of_wheels()));
    own.map_or_else(usual, Ok).or_else(|error| first_in(&toolkits(), FOLDERS).or_else(of_wheels).ok_or(error))
}

fn open_file(file: &Path) -> Option<Library> {
    Library::open([file.as_os_str().as_bytes()])
}

fn first_in(roots: &[PathBuf], folders: &[&str]) -> Option<Library> {
    let mut folders = roots.iter().flat_map(|root| folders.iter().map(|folder| root.join(folder)));
    folders.find_map(|folder| FILES.iter().find_map(|file| open_file(&folder.join(file))))
}

/// The folders in a variable such as `PATH`.
fn listed(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&value).filter(|folder| !folder.as_os_str().is_empty()).collect()
}

fn find_program(name: &Path) -> Option<PathBuf> {
    let folders = if name.components().count() > 1 { vec![PathBuf::new()] } else { listed("PATH") };
    folders.iter().map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// The folder above a program's `bin`.
fn prefix_of(program: &Path) -> Option<PathBuf> {
    Some(std::path::absolute(program).ok()?.parent()?.parent()?.to_owned())
}

/// Its links are not followed, since that of a virtual environment leads out of it.
fn interpreter(argument: &Path) -> Option<PathBuf> {
    let version = argument.file_name()?.to_str()?.strip_prefix("python")?;
    version.chars().all(|letter| letter.is_ascii_digit() || ".t".contains(letter)).then(|| find_program(argument))?
}

fn toolkits() -> Vec<PathBuf> {
    let of_nvcc = find_program("nvcc".as_ref()).and_then(|nvcc| prefix_of(&nvcc.canonicalize().ok()?));
    [listed("CUDA_PATH"), Vec::from_iter(of_nvcc), listed("CONDA_PREFIX")].concat()
}

/// Where Python looks for packages, in its order.
fn package_folders(python: Option<&Path>) -> Vec<PathBuf> {
    let own = python
        .and_then(prefix_of)
        .map_or_else(|| [listed("VIRTUAL_ENV"), listed("CONDA_PREFIX")].concat(), |own| vec![own]);
    let is_virtual = own.iter().any(|prefix| prefix.join("pyvenv.cfg").exists());
    let user = listed("HOME").into_iter().map(|home| home.join(".local")).filter(|_| !is_virtual);
    // Debian's pip installs in /usr/local for /usr/bin/python3.
    let prefixes = user.chain(own.into_iter().flat_map(|prefix| [prefix.join("local"), prefix]));
    let mut folders = listed("PYTHONPATH");
    for prefix in prefixes {
        // To list the versions would take a descriptor of the program's.
        for version in (8..30).rev().flat_map(|minor| [format!("python3.{minor}"), format!("python3.{minor}t")]) {
            let all = ["site-packages", "dist-packages"].map(|name| prefix.join("lib").join(&version).join(name));
            folders.extend(all.into_iter().filter(|folder| folder.is_dir()));
        }
    }
    folders
}
