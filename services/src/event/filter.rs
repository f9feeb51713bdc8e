//! Region filters, such as `main,startswith(MPI_),regex(".*solve.*")`.

use std::str::FromStr;

use caliper_core::settings::Setting;
use caliper_core::{Setup, warn};
use regex_lite::Regex;

use crate::words::word;

/// A set of region names.
#[derive(Debug, Default)]
pub struct RegionFilter {
    names: Vec<String>,
    prefixes: Vec<String>,
    patterns: Vec<Regex>,
}

impl RegionFilter {
    /// The one that a setting gives, if it gives any. A fault in it gets a warning.
    pub(crate) fn of_setting(setup: &Setup<'_>, setting: &Setting) -> Option<RegionFilter> {
        let parsed = setup.settings.is_set(setting).then(|| setup.settings.text(setting).parse()).transpose();
        parsed.unwrap_or_else(|cause| {
            warn!("{}: {} is not used: {cause}", setup.channel, setting.name);
            None
        })
    }

    /// Whether it has this name.
    pub fn matches(&self, name: &[u8]) -> bool {
        self.names.iter().any(|wanted| wanted.as_bytes() == name)
            || self.prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
            || self.patterns.iter().any(|pattern| pattern.is_match(&String::from_utf8_lossy(name)))
    }

    fn add(&mut self, function: &str, argument: String) -> Result<(), String> {
        match function.to_lowercase().as_str() {
            "match" => self.names.push(argument),
            "startswith" => self.prefixes.push(argument),
            "regex" => {
                let whole = Regex::new(&argument).and_then(|_| Regex::new(&format!("^(?:{argument})$")));
                self.patterns.push(whole.map_err(|error| format!("regex({argument}): {error}"))?);
            }
            _ => {
                return Err(format!(
                    "\"{function}\" is not match, startswith or regex; put quotes around a name with parentheses"
                ));
            }
        }
        Ok(())
    }
}

impl FromStr for RegionFilter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut filter, mut rest, mut function) = (RegionFilter::default(), text.trim(), None);
        while !rest.is_empty() {
            if let Some(after) =
                rest.strip_prefix(',').or_else(|| rest.strip_prefix(')').filter(|_| function.take().is_some()))
            {
                rest = after.trim_start();
                continue;
            }
            let (after, name) = word(",()", rest).map_err(|_| format!("expected a region name at: {rest}"))?;
            rest = after;
            match after.strip_prefix('(').filter(|_| function.is_none()) {
                Some(arguments) => (function, rest) = (Some(name), arguments.trim_start()),
                None => filter.add(function.as_deref().unwrap_or("match"), name)?,
            }
        }
        function.map_or(Ok(filter), |function| Err(format!("\"{function}(\" lacks its \")\"")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_prefixes_and_whole_patterns() {
        let filter: RegionFilter =
            " main loop , startswith(MPI_, io.), regex(\"s(o|a)lve\"), \"f(x)\",".parse().unwrap();
        for name in ["main loop", "MPI_Send", "io.read", "solve", "f(x)"] {
            assert!(filter.matches(name.as_bytes()), "{name}");
        }
        for name in ["main", "PMPI_Send", "resolve", "f"] {
            assert!(!filter.matches(name.as_bytes()), "{name}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        let error = |text: &str| text.parse::<RegionFilter>().unwrap_err();
        assert!(error("startswith(a").contains("lacks"));
        assert!(error("beginswith(a)").contains("beginswith"));
        assert!(error("regex(\"(\")").starts_with("regex(()"));
        assert!(error("a)").contains("at: )"));
    }
}
