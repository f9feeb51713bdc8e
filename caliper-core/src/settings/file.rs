//! Configuration files: `NAME=value` lines, in profiles that `# [name]` lines begin.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use super::{normal, split_list};

const BUILT_IN: &str = include_str!("profiles.config");

#[derive(Debug, Default)]
pub(super) struct Profiles(BTreeMap<String, Vec<(String, String)>>);

/// A value without its quotes, escapes and any comment after it.
fn unquoted(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    if let Some((inside, _)) = text.strip_prefix('\'').and_then(|rest| rest.rsplit_once('\'')) {
        return Ok(inside.to_owned());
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
    if is_quoted { Err("a quote is never closed") } else { Ok(value.trim_end().to_owned()) }
}

impl Profiles {
    /// The built-in profiles and those of the listed files. A file has to exist only if the user has `named` it.
    pub fn read(files: &str, named: bool, problems: &mut Vec<String>) -> Profiles {
        let mut profiles = Profiles::default();
        profiles.add(BUILT_IN, "the built-in profiles", problems);
        for file in split_list(files, &[',']) {
            match crate::descriptors::read_to_string(file) {
                Ok(text) => profiles.add(&text, file, problems),
                Err(error) if error.kind() == ErrorKind::NotFound && !named => {}
                Err(error) => problems.push(format!("Cannot read the config file {file}: {error}")),
            }
        }
        profiles
    }

    /// A profile of the file replaces an earlier one of the same name, except that `default` profiles add up.
    fn add(&mut self, text: &str, file: &str, problems: &mut Vec<String>) {
        let (mut own, mut profile) = (BTreeMap::<_, Vec<_>>::new(), "default".to_owned());
        for (line, number) in
            text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..)
        {
            let heading =
                line.trim_start_matches(['#', ' ', '\t']).strip_prefix('[').and_then(|rest| rest.split_once(']'));
            if let Some((name, _)) = heading {
                profile = name.trim().to_lowercase();
                own.entry(profile.clone()).or_default();
            } else if !line.is_empty() && !line.starts_with('#') {
                let pair = line.strip_prefix("export ").unwrap_or(line).split_once('=').ok_or("expected NAME=value");
                match pair.and_then(|(name, value)| Ok((normal(name), unquoted(value)?))) {
                    Ok(pair) => own.entry(profile.clone()).or_default().push(pair),
                    Err(cause) => problems.push(format!("{file}:{number}: {cause}, so the line is ignored")),
                }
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
        profiles.add(text, "caliper.config", &mut problems);
        (profiles.get(name).cloned().unwrap_or_default(), problems)
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_typed() {
        let expected = (vec![("CALI_REPORT_CONFIG".to_owned(), "select sum#x as \"A b\"".to_owned())], vec![]);
        for text in [
            "# [mine]\nCALI_REPORT_CONFIG=\"select sum#x as \\\"A b\\\"\"\n",
            "\u{feff}#[Mine]\r\n\r\n  cali_report_config = select sum#x as \"A b\"  # why\r\n",
            "[mine]\rexport CALI_REPORT_CONFIG='select sum#x as \"A b\"'",
        ] {
            assert_eq!(profile(text, "mine"), expected, "{text}");
        }
    }

    #[test]
    fn a_bad_line_is_named_and_costs_only_itself() {
        let (pairs, problems) = profile("CALI_A\nCALI_B=\"x\nCALI_C=1", "default");
        assert_eq!(pairs, [("CALI_C".to_owned(), "1".to_owned())]);
        assert!(
            problems[0].starts_with("caliper.config:1: expected")
                && problems[1].starts_with("caliper.config:2: a quote")
        );
    }
}
