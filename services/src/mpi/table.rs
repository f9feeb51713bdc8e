//! The functions of MPI, and a channel's choice of them.

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;

use caliper_core::settings::{Setting, Settings, split_list};
use caliper_core::{log, warn};
use caliper_format::spelling::hint;
use hashbrown::HashMap;

use super::shapes::Shape;
use super::{EXCLUDED, INCLUDED, PATTERN, TRACING};

/// How many words a call passes. Both numbers may be too low for a function that has all its arguments in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Arity {
    pub c: usize,
    /// With `ierror` and the hidden length of each string. The `MPI_T_` functions have no Fortran binding.
    pub fortran: Option<usize>,
}

pub(super) struct Function {
    pub number: usize,
    pub name: String,
    pub shape: Shape,
    pub arity: Arity,
    /// How many channels have chosen it.
    pub demand: AtomicUsize,
}

impl Function {
    /// From a word of `functions.txt`.
    fn parse(number: usize, shape: Shape, word: &str) -> Function {
        let (name, counts) = word.split_once('/').unwrap_or((word, "0"));
        let (arguments, strings) = counts.split_once('+').unwrap_or((counts, "0"));
        let [c, strings] = [arguments, strings].map(|count| count.parse().expect("a count is a number"));
        let arity = Arity { c, fortran: (!name.starts_with("T_")).then_some(c + 1 + strings) };
        Function { number, name: format!("MPI_{name}"), shape, arity, demand: 0.into() }
    }
}

pub(super) static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let lines = include_str!("functions.txt").lines().filter_map(|line| line.split_once(": "));
    let all = lines.flat_map(|(shape, words)| words.split(' ').map(move |word| (Shape::named(shape), word)));
    all.enumerate().map(|(number, (shape, word))| Function::parse(number, shape, word)).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    fn arity(name: &str) -> Arity {
        FUNCTIONS[find(name).unwrap()].arity
    }

    #[test]
    fn fortran_adds_ierror_and_the_length_of_each_string() {
        assert_eq!(arity("Send"), Arity { c: 6, fortran: Some(7) });
        assert_eq!(arity("Comm_spawn_multiple"), Arity { c: 9, fortran: Some(12) });
        assert_eq!(arity("T_pvar_get_info"), Arity { c: 13, fortran: None });
    }
}
