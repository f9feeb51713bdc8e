//! What a function of Python is called in a profile. It looks at the file system, so it is not for a signal handler.

use std::path::{Component, Path, PathBuf};

/// The folder that the names of the standard library's files start with, wherever it is installed.
const STANDARD: &str = "stdlib";

/// A function, as its code object had it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub(in crate::code) name: String,
    pub(in crate::code) file: String,
    pub(in crate::code) namesake: u32,
}

/// A file as it is imported, such as `numpy/linalg/_linalg.py`.
fn within_package(file: &Path) -> PathBuf {
    let is_named =
        |folder: &Path, test: fn(&str) -> bool| folder.file_name().and_then(|own| own.to_str()).is_some_and(test);
    let has_packages = |folder: &&Path| is_named(folder, |name| matches!(name, "site-packages" | "dist-packages"));
    let is_standard = |folder: &&Path| {
        is_named(folder, |name| name.starts_with("python3."))
            && folder.parent().is_some_and(|outer| is_named(outer, |name| name.starts_with("lib")))
    };
    let folders = || file.ancestors().skip(1);
    let within = |root: &Path| file.strip_prefix(root).unwrap_or(file);
    match (folders().find(has_packages), folders().find(is_standard)) {
        (Some(root), _) => within(root).into(),
        (None, Some(root)) => Path::new(STANDARD).join(within(root)),
        (None, None) => folders().find(|folder| !folder.join("__init__.py").exists()).map_or(file, within).into(),
    }
}

impl Function {
    /// Its file, which is the same whether that was run as `./app.py` or imported.
    pub fn file(&self) -> String {
        let mut path = PathBuf::new();
        for part in Path::new(&self.file).components() {
            match part {
                Component::ParentDir if path.file_name().is_some() && !path.is_symlink() => _ = path.pop(),
                Component::CurDir => {}
                _ => path.push(part),
            }
        }
        path.to_string_lossy().into_owned()
    }

    /// As for a static function in C, the file follows the name: `Grid.step [model/grid.py]`.
    pub fn name(&self) -> String {
        let file = match self.file.strip_prefix("<frozen ").and_then(|rest| rest.strip_suffix('>')) {
            Some(module) => format!("{STANDARD}/{}.py", module.replace('.', "/")),
            None => within_package(Path::new(&self.file())).to_string_lossy().into_owned(),
        };
        match self.namesake {
            0 => format!("{} [{file}]", self.name),
            line => format!("{} [{file}:{line}]", self.name),
        }
    }
}
