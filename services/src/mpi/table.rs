//! The functions of MPI, and a channel's choice of them.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use caliper_core::settings::{Setting, Settings, split_list};
use caliper_core::{log, warn};
use caliper_format::spelling::hint;
use hashbrown::HashMap;

use super::awaited::Awaited;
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
    pub awaited: Awaited,
    pub arity: Arity,
    /// That of its large-count form.
    large_arity: Arity,
    /// Whether any service has asked for its hooks.
    pub is_hooked: AtomicBool,
    /// How many channels have chosen it.
    pub demand: AtomicUsize,
}

impl Arity {
    /// A word of `functions.txt`, as a name and its arity.
    fn parse(word: &str) -> (&str, Arity) {
        let (name, counts) = word.split_once('/').unwrap_or((word, "0"));
        let (arguments, strings) = counts.split_once('+').unwrap_or((counts, "0"));
        let [c, strings] = [arguments, strings].map(|count| count.parse().expect("a count is a number"));
        (name, Arity { c, fortran: (!name.starts_with("T_")).then_some(c + 1 + strings) })
    }
}

pub(super) static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let mut all = Vec::<Function>::with_capacity(512);
    for (shape, words) in include_str!("functions.txt").lines().filter_map(|line| line.split_once(": ")) {
        let shape = Shape::named(shape);
        for (name, arity) in words.split(' ').map(Arity::parse) {
            match name.strip_suffix("_c").and_then(|base| all.iter_mut().find(|other| other.name[4..] == *base)) {
                Some(base) => base.large_arity = arity,
                None => {
                    let (number, awaited, large_arity) = (all.len(), Awaited::of(name, shape), arity);
                    let (name, is_hooked, demand) = (["MPI_", name].concat(), false.into(), 0.into());
                    all.push(Function { number, name, shape, awaited, arity, large_arity, is_hooked, demand });
                }
            }
        }
    }
    all
});

static NUMBERS: LazyLock<HashMap<&[u8], usize>> =
    LazyLock::new(|| FUNCTIONS.iter().map(|function| (function.name.as_bytes(), function.number)).collect());

/// By its name in C.
pub(super) fn named(name: &str) -> Option<&'static Function> {
    NUMBERS.get(name.as_bytes()).map(|&number| &FUNCTIONS[number])
}

/// What the name of a symbol says.
#[derive(Clone, Copy)]
pub(super) struct Symbol {
    pub function: &'static Function,
    pub is_fortran: bool,
    /// Whether it is of the profiling interface, PMPI.
    pub is_profiling: bool,
    /// How many words a call passes.
    pub words: usize,
}

impl Symbol {
    pub fn parse(symbol: &[u8]) -> Option<Symbol> {
        let (prefix, rest) = str::from_utf8(symbol).ok()?.split_once('_')?;
        let (is_fortran, is_profiling) = match prefix {
            "MPI" | "PMPI" => (false, prefix != "MPI"),
            // Without an underscore at its end, it may be a function for multi-precision integers.
            "mpi" | "pmpi" | "pmpir" if rest.ends_with('_') => (true, prefix != "mpi"),
            _ => return None,
        };
        let (mut name, mut is_large) = (rest.trim_end_matches('_'), false);
        for ending in ["_large", "_f08ts", "_f08", "_cptr", "_c"].into_iter().filter(|end| is_fortran || *end == "_c") {
            if let Some(shorter) = name.strip_suffix(ending) {
                (name, is_large) = (shorter, is_large || matches!(ending, "_large" | "_c"));
            }
        }
        let mut name = ["MPI_", name].concat().into_bytes();
        name.get_mut(4)?.make_ascii_uppercase();
        let function = &FUNCTIONS[*NUMBERS.get(&name[..])?];
        let arity = if is_large { function.large_arity } else { function.arity };
        Some(Symbol { function, is_fortran, is_profiling, words: if is_fortran { arity.fortran? } else { arity.c } })
    }
}

/// In any letter case, with or without the prefix. A large-count form stands for its function.
fn find(name: &str) -> Option<usize> {
    let name = name.strip_suffix("_c").or(name.strip_suffix("_C")).unwrap_or(name);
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
                            "mpi: \"{name}\" is not a function of MPI{}",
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

    #[test]
    fn all_spellings_lead_to_one_function() {
        let parse = |name: &str| {
            Symbol::parse(name.as_bytes()).map(|it| (it.function.name.as_str(), it.is_profiling, it.words))
        };
        for name in ["mpi_send_", "mpi_send__", "mpi_send_f08_", "mpi_send_f08ts_large_", "mpi_send_c_f08ts_"] {
            assert_eq!(parse(name), Some(("MPI_Send", false, 7)), "{name}");
        }
        assert_eq!(parse("PMPI_Send_c"), Some(("MPI_Send", true, 6)));
        assert_eq!(parse("pmpir_send_f08ts_"), Some(("MPI_Send", true, 7)));
        assert_eq!(parse("MPI_Type_get_contents_c"), Some(("MPI_Type_get_contents", false, 9)));
        assert_eq!(["mpi_init", "MPI_Comm_f2c", "MPI_", "mpi_t_finalize_"].map(parse), [None; 4]);
        assert_eq!(find("mpi_send_c"), find("Send"));
    }
}
