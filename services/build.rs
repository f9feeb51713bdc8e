//! Builds the shim with each MPI compiler that `MPICC` names, for the library to carry.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const SOURCE: &str = "src/mpi/shim.c";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={SOURCE}\ncargo::rerun-if-env-changed=MPICC");
    let (folder, given) = (PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()), env::var("MPICC").ok());
    let (mut list, usual) = (String::new(), if env::var("HOST") == env::var("TARGET") { "mpicc" } else { "" });
    for (number, compiler) in given.as_deref().unwrap_or(usual).split_whitespace().enumerate() {
        let shim = folder.join(format!("shim{number}.so"));
        match Command::new(compiler).args(["-shared", "-fPIC", "-O2", "-s", SOURCE, "-o"]).arg(&shim).status() {
            Ok(status) if status.success() => list += &format!("include_bytes!({:?}),", Path::new(&shim)),
            _ if given.is_none() => {}
            failure => return Err(io::Error::other(format!("{compiler} cannot build {SOURCE}: {failure:?}"))),
        }
    }
    fs::write(folder.join("shims.rs"), format!("&[{list}]"))
}
