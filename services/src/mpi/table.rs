//! The functions of MPI, and a channel's choice of them.

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;

use caliper_core::settings::{Setting, Settings, split_list};
use caliper_core::{log, warn};
use caliper_format::spelling::hint;
use hashbrown::HashMap;

use super::shapes::Shape;
use super::{EXCLUDED, INCLUDED, PATTERN, TRACING};

pub(super) struct Function {
    pub number: usize,
    pub name: String,
    pub shape: Shape,
    /// How many channels have chosen it.
    pub demand: AtomicUsize,
}

impl Function {
    /// If MPI could take its messages for those of a copy that is being made of a communicator: the position of that.
    pub fn rival_of_copy(&self) -> Option<usize> {
        match self.shape {
            Shape::Derives(position) => Some(position),
            Shape::Collective { communicator, .. } if self.name.starts_with("MPI_I") => Some(communicator),
            _ => None,
        }
    }
}

pub(super) static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let lines = include_str!("functions.txt").lines().filter_map(|line| line.split_once(": "));
    let all = lines.flat_map(|(shape, names)| names.split(' ').map(move |name| (Shape::named(shape), name)));
    all.enumerate()
        .map(|(number, (shape, name))| Function { number, name: format!("MPI_{name}"), shape, demand: 0.into() })
        .collect()
});

static NUMBERS: LazyLock<HashMap<&[u8], usize>> =
    LazyLock::new(|| FUNCTIONS.iter().map(|function| (function.name.as_bytes(), function.number)).collect());

/// In any letter case, with or without the prefix.
fn find(name: &str) -> Option<usize> {
    FUNCTIONS
        .iter()
        .position(|function| [&function.name, &function.name[4..]].iter().any(|own| own.eq_ignore_ascii_case(name)))
}

/// By [`Function::number`]: whether a channel measures it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Choice(Vec<bool>);

impl Choice {
    pub fn new(settings: &Settings) -> Choice {
        let is_set = |setting| settings.is_set(setting);
        if !is_set(&INCLUDED) && !is_set(&EXCLUDED) && !settings.flag(&TRACING) && !settings.flag(&PATTERN) {
            return Choice::default();
        }
        let mut chosen = vec![!is_set(&INCLUDED); FUNCTIONS.len()];
        let mut choose = |setting: &Setting, is_chosen| {
            for name in split_list(settings.text(setting), &[',', ':', ' ']) {
                match find(name) {
                    Some(number) => chosen[number] = is_chosen,
                    None if name.eq_ignore_ascii_case("all") => chosen.fill(is_chosen),
                    None if log::is_first((setting.name, name)) => {
                        warn!(
                            "mpi: \"{name}\" is not a function of MPI 3.1{}",
                            hint(name, FUNCTIONS.iter().map(|function| &*function.name))
                        )
                    }
                    None => {}
                }
            }
        };
        choose(&INCLUDED, true);
        choose(&EXCLUDED, false);
        Choice(chosen)
    }

    #[inline]
    pub(super) fn has(&self, number: usize) -> bool {
        self.0.get(number) == Some(&true)
    }

    /// A name that is no function's is the program's own, and is not left out.
    pub fn has_name(&self, name: &[u8]) -> bool {
        !self.0.is_empty() && NUMBERS.get(name).is_none_or(|&number| self.has(number))
    }
}
