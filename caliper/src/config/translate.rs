//! The settings, queries and globals that a recipe and its options come to.

use caliper_core::settings::{SERVICES, Settings, Sources, split_list};
use caliper_format::Value;
use caliper_format::names::Generation;

use super::choice::Choice;
use super::conditions::Queries;
use super::grammar::Pairs;
use super::remarks::Remarks;
use super::spec::Additions;

/// The names of a query's results, with commas between them.
fn metrics(query: Option<String>) -> String {
    let query = query.and_then(|query| caliper_services::parse_query(&query).ok()).unwrap_or_default();
    query
        .aggregations
        .iter()
        .filter(|aggregation| !aggregation.operator.is_hidden())
        .map(|aggregation| aggregation.result.as_str())
        .collect::<Vec<_>>()
        .join(",")
}

impl Choice {
    fn own_additions(&self, generation: Generation) -> impl Iterator<Item = (&Additions, &str)> {
        let classic = (generation == Generation::Classic).then_some(&self.recipe.classic);
        [&self.recipe.additions].into_iter().chain(classic).map(|additions| (additions, ""))
    }

    fn option_additions(&self) -> impl Iterator<Item = (&Additions, &str)> {
        // A value that the user has given wins over the setting of a switch, whichever comes first.
        let (switches, others): (Vec<_>, _) = self.enabled().partition(|(option, _)| option.kind == "bool");
        switches.into_iter().chain(others).map(|(option, value)| (&option.additions, value))
    }

    pub fn own_settings(&self, generation: Generation) -> Pairs {
        self.combined(self.own_additions(generation))
    }

    pub fn option_settings(&self) -> Pairs {
        [self.output_settings(), self.combined(self.option_additions())].concat()
    }

    /// What `output` means to each service that writes. The settings of options weigh more.
    fn output_settings(&self) -> Pairs {
        let Some(output) = self.value("output") else { return Pairs::new() };
        let of_options = self.combined(self.option_additions());
        let mut all = self.combined([(&self.recipe.additions, "")].into_iter().chain(self.option_additions()));
        let services = all.pop().map(|(_, listed)| listed).unwrap_or_default();
        let has = |service: &str| split_list(&services, &[',', ':', ' ']).any(|own| own.eq_ignore_ascii_case(service));
        let mut writers = vec!["RECORDER", "REPORT", "MPIREPORT"];
        // Its lines would be in the way of the others' file.
        writers.extend((has("TEXTLOG") && !writers.iter().any(|writer| has(writer))).then_some("TEXTLOG"));
        // An empty name stands for the service's default, unless the recipe has a file of its own.
        let has_file = |name: &String| all.iter().any(|(own, value)| own == name && value != "stderr");
        (writers.iter().map(|writer| format!("CALI_{writer}_FILENAME")))
            .filter(|name| of_options.iter().all(|(own, _)| own != name) && !(output.is_empty() && has_file(name)))
            .map(|name| (name, output.to_owned()))
            .collect()
    }

    /// What `{name}` stands for in a spec's text, if anything.
    fn field(&self, name: &str) -> Option<String> {
        if let Some(name) = name.strip_prefix("1/") {
            let number: f64 = self.field(name.trim_start_matches("1/"))?.parse().ok()?;
            return Some(number.recip().to_string());
        }
        let Some(option) = self.offered.iter().find(|option| option.name == name) else {
            return (name == "recipe").then(|| self.recipe.name.clone());
        };
        Some(self.value(name).unwrap_or(if option.kind == "bool" { "false" } else { &option.default }).to_owned())
    }

    /// A spec's text with each `{name}` filled in, and `own` for `{}`. Other braces stay, also those in values.
    fn filled_in(&self, text: &str, own: Option<&str>) -> String {
        let mut pieces = text.split('{');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let value_of = |name: &str| if name.is_empty() { own.map(str::to_owned) } else { self.field(name) };
            match piece.split_once('}').and_then(|(name, rest)| Some((value_of(name)?, rest))) {
                Some((value, rest)) => filled.extend([&value, rest]),
                None => filled.extend(["{", piece]),
            }
        }
        filled
    }

    /// Settings in order, with all services in one at the end. Each of the additions comes with its option's value.
    fn combined<'a>(&self, all: impl IntoIterator<Item = (&'a Additions, &'a str)>) -> Pairs {
        let (mut settings, mut services) = (Pairs::new(), Vec::new());
        for (additions, value) in all {
            services.extend(additions.services.chosen(|name| self.value(name)).cloned());
            for (name, text) in additions.config.chosen(|name| self.value(name)) {
                match self.filled_in(text, Some(value)) {
                    listed if name.eq_ignore_ascii_case(SERVICES.name) => services.push(listed),
                    text => settings.push((name.clone(), text)),
                }
            }
        }
        services.sort_unstable();
        services.dedup();
        settings.push((SERVICES.name.to_owned(), services.join(",")));
        settings
    }

    /// The clauses that a spec has for one level.
    fn clauses(&self, queries: &Queries, level: &str, own: Option<&str>) -> Vec<String> {
        let at_level = queries.iter().filter(|(name, _)| name.eq_ignore_ascii_case(level));
        let texts = at_level.map(|(_, query)| String::from_iter(query.chosen(|name| self.value(name)).cloned()));
        texts.map(|text| self.filled_in(&text, own).trim_end().trim_end_matches(',').to_owned()).collect()
    }

    /// The clauses that the options have for one level, each after a line break.
    pub fn option_clauses(&self, level: &str) -> String {
        let each = self.queried.iter().flat_map(|(option, value)| self.clauses(&option.queries, level, Some(value)));
        each.map(|text| "\n".to_owned() + &text).collect()
    }

    /// The recipe's query at one level, with the clauses that its options have for `options_level`.
    fn query(&self, level: &str, options_level: &str) -> Option<String> {
        let own = Some(self.clauses(&self.recipe.queries, level, None)).filter(|own| !own.is_empty())?;
        let query = own.join("\n") + &self.option_clauses(options_level);
        Some(match level {
            "serial" | "cross" => {
                [self.option_clauses("start"), query, self.option_clauses("end")].join("\n").trim().to_owned()
            }
            _ => query,
        })
    }

    /// Whether the user has turned a switch on or off.
    fn switch(&self, name: &str) -> Option<bool> {
        self.values.iter().find(|(option, _)| option.name == name).map(|(_, value)| value == "true")
    }

    fn is_across_ranks(&self) -> bool {
        !self.recipe.queries.is_empty()
            && ["aggregate_across_ranks", "use.mpi"].iter().all(|name| self.switch(name) != Some(false))
    }

    /// The report's query for a process on its own, and its first and last query.
    fn queries(&self) -> [Option<String>; 3] {
        let cross = self.query("cross", "cross");
        let serial = self
            .query("serial", "local")
            .filter(|_| cross.is_none() || self.switch("aggregate_across_ranks") != Some(true));
        match cross {
            Some(cross) if self.is_across_ranks() || serial.is_none() => {
                [serial, self.query("local", "local"), Some(cross)]
            }
            _ if serial.is_some() => [None, None, serial],
            _ => [None, self.query("local", "local"), None],
        }
    }

    fn series_queries(&self) -> [Option<String>; 2] {
        let source = self.companion.as_deref().unwrap_or(self);
        [source.query("series.local", "local"), source.query("series.cross", "cross")]
    }

    pub fn sources(&self, generation: Generation) -> Sources {
        const QUERIES: [&str; 5] = [
            "CALI_REPORT_SERIAL_CONFIG",
            "CALI_REPORT_LOCAL_CONFIG",
            "CALI_REPORT_CONFIG",
            "CALI_REPORT_SERIES_LOCAL_CONFIG",
            "CALI_REPORT_SERIES_CONFIG",
        ];
        let mut sources = Sources::new();
        sources.ignores_environment = true;
        if self.is_across_ranks() {
            sources.set("CALI_REPORT_ACROSS_RANKS", "true");
        }
        for (name, value) in self.combined(self.own_additions(generation).chain(self.option_additions())) {
            let works = |service: &&str| name != SERVICES.name || !self.left_out.iter().any(|other| other == service);
            sources.set(&name, &value.split(',').filter(works).collect::<Vec<_>>().join(","));
        }
        self.output_settings().iter().for_each(|(name, value)| sources.set(name, value));
        for (name, query) in QUERIES.iter().zip(self.queries().into_iter().chain(self.series_queries())) {
            if let Some(query) = query {
                sources.set(name, &query);
            }
        }
        sources
    }

    /// Leaves out the clauses of each option that would spoil a query, and with it the whole report.
    pub(super) fn check_queries(&mut self, generation: Generation, remarks: &mut Remarks) {
        let check = |choice: &Choice| caliper_services::check_queries(&choice.sources(generation).as_set());
        let mut warnings = check(self);
        if warnings.is_err() {
            let queried = std::mem::take(&mut self.queried);
            warnings = check(self);
            for (option, value) in queried {
                self.queried.push((option.clone(), value));
                match check(self) {
                    Err(cause) if warnings.is_ok() => {
                        remarks
                            .tolerate(format!("{}: the option {} is left out: {cause}", self.recipe.name, option.name));
                        self.queried.pop();
                        self.values.retain(|(other, _)| other.name != option.name);
                    }
                    outcome => warnings = outcome,
                }
            }
        }
        // The report warns of these itself.
        let warnings = warnings.unwrap_or_else(|cause| vec![cause]);
        remarks.mistakes.extend(warnings.iter().map(|warning| format!("{}: {warning}", self.recipe.name)));
    }

    /// The name and the settings of its channel, and of any second one that measures for it.
    pub fn channel_settings(&self, generation: Generation) -> Vec<(&str, Settings)> {
        let choices = [self].into_iter().chain(self.companion.as_deref());
        choices.map(|choice| (choice.recipe.name.as_str(), choice.sources(generation).as_set())).collect()
    }

    /// Whether it has a report across the ranks of MPI.
    pub fn meets_ranks(&self, generation: Generation) -> bool {
        caliper_services::meets_ranks(&self.sources(generation).as_set())
    }

    /// Passes on the globals of its specs, and then those of the config string.
    pub fn for_each_global(&self, mut describe: impl FnMut(&str, Value<'_>)) {
        // To LLNL Caliper, an option of the type `boolean` is no switch, and runs should compare equal.
        let switches = self.enabled().filter(|(option, _)| option.kind == "bool" && !option.takes_any);
        let switches = switches.map(|(option, _)| option.name.as_str());
        let ([.., last], [_, series]) = (self.queries(), self.series_queries());
        let fields = [
            ("{metrics}", metrics(last)),
            ("{series.metrics}", metrics(series)),
            ("{options}", switches.collect::<Vec<_>>().join(",")),
        ];
        for (name, text) in self.recipe.globals.iter().chain(self.enabled().flat_map(|(option, _)| &option.globals)) {
            let text = fields.iter().fold(text.clone(), |text, (field, value)| text.replace(field, value));
            describe(name, text.parse::<i64>().map_or(text.as_str().into(), Into::into));
        }
        self.globals.iter().for_each(|(name, text)| describe(name, text.as_str().into()));
    }
}
