//! The config string in the words that Kokkos gives to `kokkosp_parse_args`.
//!
//! Kokkos splits its tool's arguments at each blank, whatever the quotes. It puts the program's path before those of
//! `--kokkos-tools-args`, split in the same way, and nothing before those of `KOKKOS_TOOLS_ARGS` and `set_tools_args`.

use caliper::ConfigManager;

/// Empty if there is only the program's name.
pub(crate) fn config_string(words: &[String]) -> String {
    let program = caliper_core::process::arguments().into_iter().next().unwrap_or_default();
    let program: Vec<_> = String::from_utf8_lossy(&program).split_ascii_whitespace().map(str::to_owned).collect();
    let rest = words.strip_prefix(&program[..]).filter(|_| !program.is_empty());
    join(rest.unwrap_or(match words {
        [first, rest @ ..] if !starts_config(first) => rest,
        _ => words,
    }))
}

/// A program may give Kokkos any name as its own, and a user may have put a word there for tools that skip the first.
fn starts_config(word: &str) -> bool {
    word.contains([',', '(', '='])
        || std::env::var("KOKKOS_TOOLS_ARGS").is_ok_and(|all| all.trim() == word)
        || ConfigManager::new().check(word, false).is_ok()
}

/// Puts the blanks back where they are in quotes or beside punctuation. Any other stands for a comma.
fn join(words: &[String]) -> String {
    let (mut text, mut is_quoted) = (String::new(), false);
    for word in words {
        let is_blank = is_quoted || text.ends_with([',', '(', '=']) || word.starts_with([',', '(', ')', '=']);
        if !text.is_empty() {
            text.push(if is_blank { ' ' } else { ',' });
        }
        text.push_str(word);
        is_quoted ^= (word.matches('"').count() - word.matches("\\\"").count()) % 2 == 1;
    }
    // Kokkos takes a quote off the end.
    text + if is_quoted { "\"" } else { "" }
}
