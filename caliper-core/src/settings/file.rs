//! Configuration files: `NAME=value` lines, in profiles that `# [name]` lines begin.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use super::{normal, split_list};

const BUILT_IN: &str = include_str!("profiles.config");

#[derive(Debug, Default)]
pub(super) struct Profiles(BTreeMap<String, Vec<(String, String)>>);

/// A value without its quotes, escapes and any comment after it, and whether a quote is still open at its end.
fn unquoted(text: &str) -> (String, bool) {
    let text = text.trim();
    if let Some((inside, _)) = text.strip_prefix('\'').and_then(|rest| rest.rsplit_once('\'')) {
        return (inside.to_owned(), false);
    }
    let (mut value, mut is_quoted, mut characters) = (String::new(), false, text.chars());
    // Quotes that start inside the value are part of it, as in `select x as "Time (s)"`.
    let keeps_quotes = !text.starts_with('"');
    while let Some(character) = characters.next() {
        match character {
            '\\' if !keeps_quotes || !is_quoted => value.extend(characters.next()),
            '"' => {
                is_quoted = !is_quoted;
                value.extend(keeps_quotes.then_some('"'));
            }
            '#' if !is_quoted && value.ends_with([' ', '\t']) => break,
            _ => value.push(character),
        }
    }
    (value.trim_end().to_owned(), is_quoted)
}

/// The profile that a line begins. With `is_loose`, a comment may have words before the brackets.
fn heading(line: &str, is_loose: bool) -> Option<String> {
    let (before, rest) = line.split_once('[')?;
    let is_heading = before.trim_start_matches(['#', ' ', '\t']).is_empty() || is_loose && line.starts_with('#');
    Some(rest.split_once(']').filter(|_| is_heading)?.0.trim().to_lowercase())
}

impl Profiles {
    /// The built-in profiles and those of the listed files. A file has to exist only if the user has `named` it.
    pub fn read(files: &str, named: bool, wanted: &str, problems: &mut Vec<String>) -> Profiles {
        let mut profiles = Profiles::default();
        profiles.add(BUILT_IN, "the built-in profiles", wanted, problems);
        for file in split_list(files, &[',']) {
            match crate::descriptors::read_to_string(file) {
                Ok(text) => profiles.add(&text, file, wanted, problems),
                Err(error) if error.kind() == ErrorKind::NotFound && !named => {}
                Err(error) => problems.push(format!("Cannot read the config file {file}: {error}")),
            }
        }
        profiles
    }

    /// A profile of the file replaces an earlier one of the same name, except that `default` profiles add up.
    ///
    /// To LLNL Caliper, `# Our trace [long]` is a heading. It is a comment, unless a `wanted` profile begins so.
    fn add(&mut self, text: &str, file: &str, wanted: &str, problems: &mut Vec<String>) {
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')).map(str::trim);
        let has = |name: &str, is_loose| lines.clone().any(|line| heading(line, is_loose) == Some(name.to_lowercase()));
        let is_loose = split_list(wanted, &[',', ':']).any(|name| has(name, true) && !has(name, false));
        let (mut own, mut profile) = (BTreeMap::<_, Vec<_>>::new(), "default".to_owned());
        for (line, number) in lines.zip(1..) {
            if let Some(name) = heading(line, is_loose) {
                profile = name;
                own.entry(profile.clone()).or_default();
            } else if !line.is_empty() && !line.starts_with('#') {
                let Some((name, value)) = line.strip_prefix("export ").unwrap_or(line).split_once('=') else {
                    problems.push(format!("{file}:{number}: expected NAME=value, so the line is ignored"));
                    continue;
                };
                let (value, is_open) = unquoted(value);
                problems.extend(
                    is_open.then(|| format!("{file}:{number}: a quote is never closed, so it ends with the line")),
                );
                own.entry(profile.clone()).or_default().push((normal(name), value));
            }
        }
        self.0.entry("default".to_owned()).or_default().extend(own.remove("default").unwrap_or_default());
        self.0.extend(own);
    }

    pub fn get(&self, name: &str) -> Option<&Vec<(String, String)>> {
        self.0.get(&name.to_lowercase())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(text: &str, name: &str) -> (Vec<(String, String)>, Vec<String>) {
        let (mut profiles, mut problems) = (Profiles::default(), Vec::new());
        profiles.add(text, "caliper.config", name, &mut problems);
        (profiles.get(name).cloned().unwrap_or_default(), problems)
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_typed() {
        let expected = (vec![("CALI_REPORT_CONFIG".to_owned(), "select sum#x as \"A b\"".to_owned())], vec![]);
        for text in [
            "# [mine]\nCALI_REPORT_CONFIG=\"select sum#x as \\\"A b\\\"\"\n",
            "\u{feff}#[Mine]\r\n\r\n  cali_report_config = select sum#x as \"A b\"  # why\r\n",
            "# Ours [mine]\nCALI_REPORT_CONFIG=select sum#x as \"A b\"\n# Theirs [other]\nCALI_B=1",
            "# [mine]\n# in [s]\nCALI_REPORT_CONFIG=select sum#x as \"A b\"",
            "[mine]\rexport CALI_REPORT_CONFIG='select sum#x as \"A b\"'",
        ] {
            assert_eq!(profile(text, "mine"), expected, "{text}");
        }
    }

    #[test]
    fn a_bad_line_is_named_and_costs_only_itself() {
        let (pairs, problems) = profile("CALI_A\nCALI_B=\"x\nCALI_C=1", "default");
        assert_eq!(pairs, [("CALI_B".to_owned(), "x".to_owned()), ("CALI_C".to_owned(), "1".to_owned())]);
        assert!(
            problems[0].starts_with("caliper.config:1: expected")
                && problems[1].starts_with("caliper.config:2: a quote")
        );
    }
}
