//! What the name of a function tells: its plain name, and whether it is the program's own.

use caliper_format::text::printable;
use caliper_query::{drop_arguments, shortened, width};

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// What follows the bracket that closes the one at the start.
fn after_brackets(text: &str, [open, close]: [char; 2]) -> &str {
    let mut depth = 0;
    let closes = |letter| {
        depth += i32::from(letter == open) - i32::from(letter == close);
        depth == 0
    };
    text.split_once(closes).map_or("", |(_, rest)| rest)
}

/// The length of what names an operator after the word `operator`, such as `()`, `<<` or ` new[]`.
fn operator_length(rest: &str) -> usize {
    let until = |is_end: fn(char) -> bool| rest.find(is_end).unwrap_or(rest.len());
    match rest.as_bytes() {
        [b'(', b')', ..] | [b'[', b']', ..] => 2,
        [b' ', ..] => until(|letter| letter == '('),
        _ => until(|letter| !"<>=!+-*/%&|^~,".contains(letter)),
    }
}

/// The name and the file of a function of Python, such as `Grid.step [model/grid.py]` or `<lambda> [<string>:1]`. A
/// script need not have an extension.
pub(super) fn of_python(symbol: &str) -> Option<(&str, &str)> {
    let (name, file) =
        symbol.strip_suffix(']')?.split_once(" [").filter(|(name, _)| !name.contains(['(', ':', ' ']))?;
    let is_script = !file.contains(['.', '#', ' ', ':']);
    let file = file.rsplit_once(':').filter(|(_, line)| line.parse::<u32>().is_ok()).map_or(file, |(file, _)| file);
    (file.ends_with(".py") || file.ends_with('>') || is_script).then_some((name, file))
}

/// A name without the arguments and the result, and without what the symbols add in square brackets: a file, the kind of
/// a compiler's copy, or an ABI tag. The arguments of templates stay, since they tell different code apart.
pub(super) fn plain(symbol: &str) -> String {
    if let Some((name, _)) = of_python(symbol) {
        // Only its file tells a `<module>` or a `<lambda>`.
        return if name.ends_with('>') { symbol } else { name }.to_owned();
    }
    let symbol = symbol.replace("(anonymous namespace)::", "");
    if symbol.starts_with(['(', '[']) {
        return symbol;
    }
    let (mut name, mut rest, mut depth) = (String::new(), symbol.as_str(), 0_usize);
    // Where the last word outside all brackets begins, and the one that had the arguments.
    let (mut word, mut start) = (0, 0);
    while let Some(letter) = rest.chars().next() {
        let mut kept = letter.len_utf8();
        match letter {
            'o' if !name.ends_with(is_in_word) => {
                let operator = rest.strip_prefix("operator").filter(|after| !after.starts_with(is_in_word));
                kept = operator.map_or(kept, |after| rest.len() - after.len() + operator_length(after));
            }
            '<' => depth += 1,
            '>' if !name.ends_with('-') => depth = depth.saturating_sub(1),
            // Go has `main.(*Grid).Step`.
            '(' if depth == 0 && !name.ends_with('.') => {
                start = if name.ends_with(' ') { start } else { word };
                (rest, kept) = (after_brackets(rest, ['(', ')']), 0);
                for qualifier in [" const", " volatile", " &&", " &", " noexcept"] {
                    rest = rest.strip_prefix(qualifier).filter(|after| !after.starts_with(is_in_word)).unwrap_or(rest);
                }
            }
            '[' if depth == 0 && name.ends_with(' ') || rest.starts_with("[abi:") => {
                (rest, kept) = (after_brackets(rest, ['[', ']']), 0);
            }
            ' ' if depth == 0 && rest[1..].starts_with(is_in_word) => word = name.len() + 1,
            _ => {}
        }
        name.push_str(&rest[..kept]);
        rest = &rest[kept..];
    }
    Some(name[start..].trim()).filter(|name| !name.is_empty()).unwrap_or(&symbol).to_owned()
}

/// Any text, safe for a terminal and at most so wide. It loses its middle.
pub(super) fn clipped(text: &str, most: usize) -> String {
    String::from_utf8_lossy(&shortened(printable(text).as_bytes(), most)).into_owned()
}

/// The first lambda among the arguments of a template, with the function that it is written in.
fn lambda_argument(name: &str) -> Option<String> {
    let (before, after) = name.split_at(name.find("::{lambda")?);
    let mut depth = 0;
    let begins = |letter| {
        depth += i32::from(matches!(letter, ')' | '>')) - i32::from(matches!(letter, '(' | '<'));
        depth < 0 || depth == 0 && letter == ','
    };
    Some(plain(&format!("{}{}}}", before.rsplit_once(begins)?.1.trim_start(), after.split_once('}')?.0)))
}

/// The same for a function, which first loses the arguments of templates, and then its outer scopes.
pub(super) fn abridged(name: &str, most: usize) -> String {
    // Python's `<module>`, `<locals>` and `<lambda>` are no templates.
    if of_python(name).is_some() || name.contains(".<locals>.") {
        return clipped(name, most);
    }
    let mut bytes = printable(name).into_owned().into_bytes();
    let is_long = width(&bytes) > most;
    drop_arguments(&mut bytes, most);
    // The loops of RAJA and Kokkos differ only in their lambdas.
    if let Some(lambda) = lambda_argument(name).filter(|_| is_long) {
        let shorter = String::from_utf8_lossy(&bytes);
        let template = shorter.split('<').next().and_then(|scopes| scopes.rsplit("::").next()).unwrap_or_default();
        let both = format!("{} in {template}", printable(&lambda));
        bytes = if width(both.as_bytes()) <= most { both } else { printable(&lambda).into_owned() }.into_bytes();
        drop_arguments(&mut bytes, most);
    }
    let name = String::from_utf8_lossy(&bytes);
    let is_scope =
        |(place, _): &(usize, &str)| name[..*place].chars().all(|letter| is_in_word(letter) || letter == ':');
    let scopes = name.match_indices("::").take(8).take_while(is_scope).map(|(place, _)| &name[place + 2..]);
    let shorter = scopes.filter(|rest| rest.contains("::"));
    clipped(shorter.fold(&*name, |name, rest| if width(name.as_bytes()) <= most { name } else { rest }), most)
}

/// The name that a program calls, if this is a function of MPI's C interface.
pub(super) fn mpi_call(name: &str) -> Option<&str> {
    let call = name.strip_prefix('P').unwrap_or(name);
    let mut letters = call.strip_prefix("MPI_")?.chars();
    (letters.next()?.is_ascii_uppercase() && letters.all(|letter| !letter.is_ascii_uppercase())).then_some(call)
}

/// Whether a function only passes a call of Fortran on to this one of C, as `ompi_allreduce_f` does.
pub(super) fn is_binding_of(name: &str, call: &str) -> bool {
    let (name, call) = (name.to_lowercase(), call.to_lowercase());
    let ending = name.strip_prefix(['p', 'o']).unwrap_or(&name).strip_prefix(&call);
    ending.is_some_and(|ending| ["", "_f", "_f08", "_f08ts"].contains(&ending.trim_end_matches('_')))
}

/// Whether a file is a library of MPI, or one that MPI is built on.
pub(super) fn is_mpi_module(path: &str) -> bool {
    const STARTS: [&str; 9] =
        ["libmpi.", "libmpi_", "libmpich", "libmpifort", "libopen-", "mca_", "libmca_", "libpmix", "libuc"];
    STARTS.iter().any(|start| file_name(path).starts_with(start))
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether it stands where a sample has no function, as `(caliper)` does.
pub(super) fn is_placeless(name: &str) -> bool {
    name.starts_with(['(', '[']) || name == "UNKNOWN"
}

const UNSAMPLED_END: &str = ", not sampled)";

/// What stands for the time of a program that no sample has. It cannot be taken for a function, as `sleep` could.
pub(super) fn unsampled(program: &str) -> String {
    if program.starts_with('(') { program.to_owned() } else { format!("({program}{UNSAMPLED_END}") }
}

/// The program of such a name.
pub(super) fn unsampled_program(name: &str) -> Option<&str> {
    name.strip_prefix('(')?.strip_suffix(UNSAMPLED_END)
}

/// Whether it is a function of a stripped library that has no symbol, as `libz.so.1+0x5d30` is. Its caller is mostly one
/// that the library exports. That of a plug-in, such as a module of Python, would tell less than the file does.
pub(super) fn is_nameless_in_library(name: &str) -> bool {
    name.starts_with("lib") && name.rsplit_once("+0x").is_some_and(|(file, _)| file.contains(".so"))
}

/// The one that calls `main`. In a stripped program, only that tells that its caller is `_start`.
pub(super) fn is_libc_start(name: &str) -> bool {
    name.starts_with("__libc_start_")
}

/// Whether a function at the outer end of a stack only starts the process or the thread.
pub(super) fn is_start_up(name: &str) -> bool {
    const NAMES: [&str; 5] = ["start", "clone", "clone3", "start_thread", "thread_start"];
    const STARTS: [&str; 6] = [
        "libc.so.6+",
        "libpthread.so.0+",
        "libstdc++.so.6+",
        "execute_native_thread_routine",
        "std::thread::_",
        "std::__invoke",
    ];
    let name_alone = name.trim_start_matches("__GI_").trim_start_matches('_');
    is_libc_start(name) || NAMES.contains(&name_alone) && name != "start" || STARTS.iter().any(|s| name.starts_with(s))
}

/// Whether a call waits for a child or a thread, and so for what is measured elsewhere.
pub(super) fn is_join(name: &str) -> bool {
    ["wait", "wait3", "wait4", "waitid", "waitpid", "system", "pclose", "sigsuspend"].contains(&name)
        || name.ends_with("join")
}

/// Functions of the C library that allocate, wait, or read and write for their caller.
const C_LIBRARY: &str = "accept accept4 aligned_alloc asprintf calloc clock_nanosleep close connect epoll_pwait epoll_wait \
    fclose fdatasync fdopen fflush fgetc fgets flock fopen fopen64 fprintf fputc fputs fread fscanf fsync fwrite getc getchar \
    getdelim getline malloc memalign mmap mmap64 mremap msync nanosleep open open64 openat opendir pause pclose poll \
    posix_memalign posix_spawn ppoll pread pread64 printf pselect puts pwrite pwrite64 read readv realloc reallocarray recv \
    recvfrom recvmsg scanf sched_yield select send sendmsg sendto sigsuspend sigtimedwait sigwait sleep strdup strndup \
    syscall system do_system usleep valloc vasprintf vfprintf wait wait3 wait4 waitid waitpid write writev new_do_write \
    allocate_stack allocate_dtv do_futex_wait";

/// Whether a function is of a language's own library, and so says less about a place than its caller does.
pub(super) fn is_library(name: &str, symbol: &str) -> bool {
    const STARTS: &str = "std:: _IO_ _dl_ _nl_ _gfortran_ pthread_ sem_ futex_ GOMP_ gomp_ libc.so libc++ \
        libc_fe libm.so libstdc++ libpthread.so libgfortran. libgomp. ld-linux";
    // A namespace of C++ may have one of these names too. Its functions have arguments.
    const RUST: [&str; 4] = ["alloc::", "core::", "std::", "hashbrown::"];
    if let Some((_, file)) = of_python(symbol) {
        return file.starts_with("stdlib/");
    }
    let is_of_rust = |path: &str| RUST.iter().any(|start| path.starts_with(start));
    // In `<T as Trait>::method`, a type of the language has no crate.
    let is_rust_method = name.strip_prefix('<').is_some_and(|rest| {
        let rest = rest.trim_start_matches(['&', '[']).trim_start_matches("mut ");
        let (of_type, of_trait) = rest.split_once(" as ").unwrap_or((rest.split('>').next().unwrap_or(rest), "core::"));
        is_of_rust(of_type) || !of_type.contains("::") && is_of_rust(of_trait)
    });
    name.starts_with("__") && !name.contains("_MOD_")
        || name.starts_with("operator new")
        || STARTS.split(' ').any(|start| name.starts_with(start))
        || C_LIBRARY.split(' ').any(|own| own == name) && !symbol.contains('(')
        || is_of_rust(name) && name == symbol
        || is_rust_method
        || is_placeless(name)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_plain_name_has_no_arguments_result_or_file() {
        let cases = [
            ("helper [mesh.c]", "helper"),
            ("Grid.step [model/grid.py]", "Grid.step"),
            ("step [my (old) [1]/grid.py:12]", "step"),
            ("main.<locals>.inner [script]", "main.<locals>.inner"),
            ("<module> [app.py]", "<module> [app.py]"),
            ("main.<locals>.<lambda> [<string>:3]", "main.<locals>.<lambda> [<string>:3]"),
            ("ns::Grid::at(int, std::pair<int, int>) const &", "ns::Grid::at"),
            ("std::vector<int> const& ns::make<3, void (*)(int)>(int)", "ns::make<3, void (*)(int)>"),
            ("(anonymous namespace)::step(double) [clone ._omp_fn.0]", "step"),
            ("pressure()::{lambda(int)#2}::operator()(int) const", "pressure::{lambda#2}::operator()"),
            ("operator() [step.cpp:21 in pressure()]", "operator()"),
            ("operator new[](unsigned long)", "operator new[]"),
            ("bool operator< <int>(A<int>, A<int>)", "operator< <int>"),
            ("std::ostream& operator<<(std::ostream&, A const&)", "operator<<"),
            ("A::operator unsigned int() const", "A::operator unsigned int"),
            ("A::operator->()", "A::operator->"),
            ("name[abi:cxx11](int)", "name"),
            ("decltype (f(1)) twice<int>(int)", "twice<int>"),
            ("parse (frames.py:12)", "parse"),
        ];
        cases.into_iter().for_each(|(symbol, name)| assert_eq!(plain(symbol), name));
        let unchanged = ["(running, place not seen)", "[JIT or other code in no module]", "main.(*Grid).Step"];
        let of_rust =
            ["<(A, B) as core::fmt::Debug>::fmt", "app::main::{closure#0}", "<fn() -> u8 as T>::f", "operators"];
        unchanged.into_iter().chain(of_rust).for_each(|name| assert_eq!(plain(name), name));
    }

    #[test]
    fn libraries_are_told_from_the_program() {
        let is_of_library = |symbol| is_library(&plain(symbol), symbol);
        let libraries = [
            "void std::vector<int>::_M_realloc_insert<int>(int*, int&&)",
            "__gnu_cxx::new_allocator<int>::allocate(unsigned long)",
            "operator new(unsigned long)",
            "alloc::raw_vec::finish_grow",
            "<u8 as alloc::vec::spec_from_elem::SpecFromElem>::from_elem",
            "<alloc::vec::Vec<app::Cell>>::push",
            "<[u8]>::to_vec",
            "strdup",
        ];
        let own =
            ["core::Mesh::grow(int)", "<app::Grid as core::clone::Clone>::clone", "__fluid_MOD_step", "read(Mesh&)"];
        assert_eq!((libraries.map(is_of_library), own.map(is_of_library)), ([true; 8], [false; 4]));
    }

    #[test]
    fn a_long_name_keeps_its_class_and_method() {
        assert_eq!(abridged("outer::inner::Grid<std::pair<int, int>>::step", 30), "outer::inner::Grid<~>::step");
        assert_eq!(abridged("LAMMPS_NS::PairLJCut::compute", 20), "PairLJCut::compute");
        let kernel = "RAJA::Launcher<1024ul, Data<int, Grid<3>::step(int, double*) const::{lambda(int)#2}>>";
        assert_eq!(abridged(kernel, 50), "Grid<3>::step::{lambda#2} in Launcher");
        assert!(abridged("<module> [models/ocean/circulation.py]", 30).starts_with("<module> ["));
        assert!(abridged("main.<locals>.<lambda> [models/ocean/circulation.py]", 40).starts_with("main.<locals>.<l"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]
        #[test]
        fn any_symbol_has_a_name_that_fits(symbol in r"(operator| const|::|[ao <>()\[\].計\x1b]){1,20}", most in 4..30_usize) {
            let name = abridged(&plain(&symbol), most);
            prop_assert!(!name.is_empty() && width(name.as_bytes()) <= most && !name.contains('\x1b'));
        }
    }
}
