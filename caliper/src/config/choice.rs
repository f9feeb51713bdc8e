//! A recipe with the values of its options, and the channel that they mean.

use std::sync::Arc;

use caliper_core::settings::{self, Sources, parse_flag};
use caliper_format::names::Generation;
use caliper_query::Query;
use caliper_services::RegionFilter;

use super::spec::{Additions, OptionSpec, RecipeSpec, Specs};
use crate::Channel;
use crate::lifecycle::{self, Process};

#[derive(Debug)]
pub(super) struct Choice {
    recipe: Arc<RecipeSpec>,
    /// The options that are on, with their values.
    enabled: Vec<(Arc<OptionSpec>, String)>,
    pub globals: Vec<(String, String)>,
}

/// The value in its plain form, if the option's type allows it.
fn checked(option: &OptionSpec, value: &str) -> Result<String, String> {
    let expected = match option.kind.as_str() {
        "bool" => return parse_flag(value).map(|flag| flag.to_string()).ok_or("true or false".to_owned()),
        "int" => value.parse::<i64>().err().map(|_| "a whole number".to_owned()),
        "double" => (!value.parse().is_ok_and(|number: f64| (0.0..1e9).contains(&number)))
            .then(|| "a number that is not negative".to_owned()),
        "level" => (!value.eq_ignore_ascii_case("phase") && !value.parse().is_ok_and(|level: u8| level < 8))
            .then(|| "0 to 7, or phase".to_owned()),
        "filter" => value.parse::<RegionFilter>().err().map(|cause| format!("a region filter: {cause}")),
        _ => None,
    };
    expected.map_or_else(|| Ok(value.to_owned()), Err)
}

impl Choice {
    /// Of several `values` for one option, the first counts. Those for options that the recipe lacks are passed over.
    pub fn new(recipe: &Arc<RecipeSpec>, values: &[(String, String)], specs: &Specs) -> Result<Choice, String> {
        let mut choice = Choice { recipe: recipe.clone(), enabled: Vec::new(), globals: Vec::new() };
        let (mut waiting, mut decided): (Vec<_>, Vec<&str>) =
            (values.iter().chain(&recipe.defaults).rev().cloned().collect(), Vec::new());
        while let Some((name, value)) = waiting.pop() {
            let Some(option) = specs.options_of(recipe).find(|option| option.name.eq_ignore_ascii_case(&name)) else {
                continue;
            };
            if decided.contains(&&*option.name) {
                continue;
            }
            decided.push(&option.name);
            let value = checked(option, &value)
                .map_err(|expected| format!("Invalid value \"{value}\" for {name}: expected {expected}"))?;
            choice.globals.push((format!("opts:{}", option.name), value.clone()));
            let is_missing = |service: &&String| !caliper_services::SERVICES.iter().any(|spec| spec.name == **service);
            if option.kind == "bool" && value == "false" {
                continue;
            }
            if let Some(service) = option.additions.services.iter().find(is_missing) {
                caliper_core::warn!(
                    "{}: the option {name} is off, because the service {service} is not available",
                    recipe.name
                );
                continue;
            }
            decided.extend(option.replaces.iter().map(String::as_str));
            waiting.extend(option.inherits.iter().rev().map(|inherited| (inherited.clone(), "true".to_owned())));
            choice.enabled.push((option.clone(), value));
        }
        for (_, query) in choice.report_settings() {
            query.parse::<Query>().map_err(|error| format!("{}: {error}", recipe.name))?;
        }
        Ok(choice)
    }

    fn value(&self, name: &str) -> Option<&str> {
        self.enabled.iter().find(|(option, _)| option.name == name).map(|(_, value)| value.as_str())
    }

    /// The recipe's text with each `{option|default}` filled in.
    fn filled_in(&self, text: &str) -> String {
        let mut pieces = text.split('{');
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(start, |text, piece| {
            match piece.split_once('}').and_then(|(field, rest)| Some((field.split_once('|')?, rest))) {
                Some(((name, default), rest)) => text + self.value(name).unwrap_or(default) + rest,
                None => text + "{" + piece,
            }
        })
    }

    /// The recipe's query at one level, with the clauses that its options have for `options_level`.
    fn query(&self, level: &str, options_level: &str) -> Option<String> {
        let at = |queries: &[(String, String)], level| {
            queries.iter().find(|(own, _)| own == level).map(|(_, text)| text.clone())
        };
        let added = self
            .enabled
            .iter()
            .filter_map(|(option, value)| Some(at(&option.queries, options_level)?.replace("{}", value)));
        Some(added.fold(self.filled_in(&at(&self.recipe.queries, level)?), |query, clauses| query + "\n" + &clauses))
    }

    /// The queries of the report service: one for the process alone, or one for it and one across processes.
    fn report_settings(&self) -> Vec<(&'static str, String)> {
        match self.query("serial", "local").filter(|_| self.value("aggregate_across_ranks").is_none()) {
            Some(serial) => vec![("CALI_REPORT_CONFIG", serial)],
            None => [("CALI_REPORT_LOCAL_CONFIG", "local"), ("CALI_REPORT_CONFIG", "cross")]
                .into_iter()
                .filter_map(|(setting, level)| Some((setting, self.query(level, level)?)))
                .collect(),
        }
    }

    /// Creates the channel, which is inactive.
    pub fn channel(&self, process: &Process) -> Channel {
        let (mut sources, mut services) = (Sources::new(), Vec::new());
        sources.ignores_environment = true;
        let mut add = |additions: &Additions, value: &str| {
            services.extend(additions.services.iter().cloned());
            for (name, text) in &additions.config {
                sources.set(name, &text.replace("{}", value));
                services.extend((name == settings::SERVICES.name).then(|| text.replace("{}", value)));
            }
        };
        add(&self.recipe.additions, "");
        if process.runtime.generation == Generation::Classic {
            add(&self.recipe.classic, "");
        }
        self.enabled.iter().for_each(|(option, value)| add(&option.additions, value));
        sources.set(settings::SERVICES.name, &services.join(","));
        let reports = self.report_settings();
        reports.iter().for_each(|(setting, query)| sources.set(setting, query));
        let mut settings = lifecycle::resolve(&sources);
        settings.is_recipe = true;

        let channel = Channel::new(process, &self.recipe.name, &settings, 1);
        channel.set_flush_on_exit(true);
        let last_query = reports.last().and_then(|(_, query)| query.parse::<Query>().ok()).unwrap_or_default();
        let metrics: Vec<_> = last_query.aggregations.iter().map(|aggregation| aggregation.result.as_str()).collect();
        let switches: Vec<_> = self
            .enabled
            .iter()
            .filter(|(option, _)| option.kind == "bool")
            .map(|(option, _)| option.name.as_str())
            .collect();
        for (name, text) in &self.recipe.globals {
            let text = text.replace("{metrics}", &metrics.join(",")).replace("{options}", &switches.join(","));
            channel.0.set_global(process.runtime, name, text.parse::<i64>().map_or(text.as_str().into(), Into::into));
        }
        self.globals.iter().for_each(|(name, text)| channel.0.set_global(process.runtime, name, text.as_str().into()));
        channel
    }
}
