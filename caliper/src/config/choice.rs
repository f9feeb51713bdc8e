//! A recipe with the values of its options: which are on, after defaults and inheritance.

use std::sync::Arc;

use super::grammar::Pairs;
use super::remarks::Remarks;
use super::request::Given;
use super::spec::{OptionSpec, Origin, RecipeSpec, tests_in};
use super::specs::Specs;
use super::values;

#[derive(Debug)]
pub(crate) struct Choice {
    pub recipe: Arc<RecipeSpec>,
    /// The options that have a value, with that.
    pub values: Vec<(Arc<OptionSpec>, String)>,
    /// The options whose clauses join the queries: those that are on, and those that only lack a service to measure with.
    /// The columns of the latter stay empty, and the report says why.
    pub queried: Vec<(Arc<OptionSpec>, String)>,
    /// All that the recipe takes.
    pub offered: Vec<Arc<OptionSpec>>,
    /// Values for options that it lacks. A controller of the program's own may still ask for them.
    pub others: Pairs,
    pub globals: Pairs,
    /// The recipe's own services that cannot work here.
    pub left_out: Vec<String>,
    pub companion: Option<Box<Choice>>,
}

fn is_on(option: &OptionSpec, value: &str) -> bool {
    option.kind != "bool" || value == "true"
}

/// Whether an option that lacks a service would add nothing to a report but columns without values.
fn has_only_empty_columns(option: &OptionSpec) -> bool {
    let mut lacking =
        option.additions.services.unconditional().filter(|name| caliper_services::obstacle(name).is_some()).peekable();
    let clauses: Vec<_> = option.queries.iter().flat_map(|(_, query)| &query.items).map(|(_, text)| text).collect();
    // A report knows the cause of an empty column only if that reads what the service itself measures.
    let is_read = |measure: &&str| clauses.is_empty() || clauses.iter().any(|text| text.contains(measure));
    lacking.peek().is_some()
        && lacking.all(|name| {
            caliper_services::SERVICES.iter().any(|spec| spec.name == name && spec.measures.iter().any(is_read))
        })
        && !clauses.iter().any(|text| text.to_lowercase().contains("where"))
}

impl Choice {
    /// Of several values for one option, the first counts. Those for options that the recipe lacks are passed over.
    pub(super) fn new(recipe: &Arc<RecipeSpec>, given: Given, specs: &Specs, remarks: &mut Remarks) -> Choice {
        let (values, queried, others, globals, left_out) = Default::default();
        let offered = specs.options_of(recipe).cloned().collect();
        let mut choice =
            Choice { recipe: recipe.clone(), values, queried, offered, others, globals, left_out, companion: None };
        choice.leave_out(recipe.additions.services.unconditional(), remarks);
        choice.decide(&given.options, false, specs, remarks);
        choice.choose_format(specs, remarks);
        let replaced: Vec<_> = choice.enabled().flat_map(|(option, _)| option.replaces.clone()).collect();
        let defaults: Pairs = recipe.defaults.iter().filter(|(name, _)| !replaced.contains(name)).cloned().collect();
        choice.decide(&defaults, true, specs, remarks);
        let all = choice.enabled().map(|(option, _)| &option.additions).chain([&recipe.additions]);
        let services: Vec<_> = all.flat_map(|own| own.services.chosen(|name| choice.value(name))).cloned().collect();
        choice.leave_out(&services, remarks);
        choice.check_conditions(specs, remarks);
        choice
            .globals
            .extend(choice.values.iter().map(|(option, value)| (format!("opts:{}", option.name), value.clone())));
        choice.globals.extend(given.globals);
        choice.companion = choice.choose_companion(specs, remarks).map(Box::new);
        choice
    }

    /// Notes those of the services that cannot work.
    fn leave_out<'a>(&mut self, services: impl IntoIterator<Item = &'a String>, remarks: &mut Remarks) {
        for service in services {
            if let Some(cause) = caliper_services::obstacle(service).filter(|_| !self.left_out.contains(service)) {
                remarks.warn(format!("{}: a service is left out, because {cause}", self.recipe.name));
                self.left_out.push(service.clone());
            }
        }
    }

    /// An output whose name ends in `.html` or `.htm` is a page, unless a format has been given.
    fn choose_format(&mut self, specs: &Specs, remarks: &mut Remarks) {
        let Some(file) =
            self.value("output").filter(|file| [".html", ".htm"].iter().any(|end| file.to_lowercase().ends_with(end)))
        else {
            return;
        };
        let format = specs.option(&self.recipe, "output.format");
        // The settings of a user's recipe may have any query.
        if format.is_none() && self.recipe.queries.is_empty() && self.recipe.origin != Origin::BuiltIn {
            return;
        }
        let mut own_text = self.recipe.queries.iter().flat_map(|(_, query)| &query.items);
        if format.is_some_and(|format| format.values.iter().any(|(word, _)| word == "html")) {
            self.decide(&[("output.format".to_owned(), "html".to_owned())], true, specs, remarks);
        } else if self.value("output.format").is_none() && !own_text.any(|(_, text)| text.contains("html")) {
            let mut clauses = self.recipe.queries.iter().flat_map(|(_, query)| &query.items);
            let is_text = clauses.any(|(_, text)| text.contains("format table") || text.contains("format tree"));
            let file =
                file.rsplit_once('.').filter(|_| is_text).map_or(file.to_owned(), |(stem, _)| format!("{stem}.txt"));
            remarks.warn(format!(
                "{} cannot write a page, so {file} gets its usual output. runtime-report can, and cali-query makes one from a .cali file",
                self.recipe.name
            ));
            let outputs = self.values.iter_mut().chain(&mut self.queried).filter(|(option, _)| option.name == "output");
            outputs.for_each(|(_, value)| value.clone_from(&file));
        }
    }

    /// A recipe's conditions name its own options. A shared option's may name those of any recipe.
    fn check_conditions(&self, specs: &Specs, remarks: &mut Remarks) {
        let recipe = &self.recipe;
        let own = tests_in(&recipe.additions, &recipe.queries)
            .map(|test| (&recipe.name, Specs::check(test, self.offered.iter())));
        let of_options = self.enabled().flat_map(|(option, _)| {
            let known = specs.all_options().chain(&self.offered);
            tests_in(&option.additions, &option.queries)
                .map(move |test| (&option.name, Specs::check(test, known.clone())))
        });
        remarks
            .errors
            .extend(own.chain(of_options).find_map(|(name, outcome)| Some(format!("{name}: {}", outcome.err()?))));
    }

    /// Gives values to the options that have none, and then turns on what those inherit. `is_implied` says that the user
    /// has not named them.
    fn decide(&mut self, values: &[(String, String)], is_implied: bool, specs: &Specs, remarks: &mut Remarks) {
        let (recipe, mut inherited) = (self.recipe.clone(), Pairs::new());
        for (name, value) in values {
            let Some(option) = specs.option(&recipe, name) else {
                if self.others.iter().all(|(other, _)| other != name) {
                    self.others.push((name.clone(), value.clone()));
                }
                continue;
            };
            if self.values.iter().chain(&self.queried).any(|(decided, _)| decided.name == option.name) {
                continue;
            }
            let Some(value) = values::usable(&recipe, option, value, remarks) else { continue };
            if is_on(option, &value) {
                if let Some(cause) = self.obstacle(option) {
                    if !(is_implied && self.lacks_service_of(option)) {
                        remarks.warn(format!("{}: the option {} is off, because {cause}", recipe.name, option.name));
                    }
                    if has_only_empty_columns(option) {
                        self.queried.push((option.clone(), value));
                        inherited.extend(option.inherits.iter().map(|name| (name.clone(), "true".to_owned())));
                    }
                    continue;
                }
                self.queried.push((option.clone(), value.clone()));
                let is_given = |needed: &&String| values.iter().any(|(name, _)| name.eq_ignore_ascii_case(needed));
                for needed in option.inherits.iter().filter(|needed| option.forward.is_some() && !is_given(needed)) {
                    remarks.warn(format!("{name} is set but the {needed} option is not enabled, so it is turned on"));
                }
                inherited.extend(option.inherits.iter().map(|name| (name.clone(), "true".to_owned())));
            }
            self.values.push((option.clone(), value));
        }
        if !inherited.is_empty() {
            self.decide(&inherited, true, specs, remarks);
        }
    }

    /// Whether an option needs a service that an earlier warning has been about.
    fn lacks_service_of(&self, option: &OptionSpec) -> bool {
        let is_off = |name: &String| self.values.iter().all(|(own, _)| own.name != *name);
        let of_options = self.queried.iter().filter(|(own, _)| is_off(&own.name));
        let warned = Vec::from_iter(
            of_options.flat_map(|(own, _)| own.additions.services.unconditional()).chain(&self.left_out),
        );
        option.additions.services.unconditional().any(|service| warned.contains(&service))
    }

    /// Why an option cannot be served.
    fn obstacle(&self, option: &OptionSpec) -> Option<String> {
        let is_across = |(level, _): &(String, _)| level.ends_with("cross");
        let (own, recipe) = (&option.queries, &self.recipe.queries);
        let lacks_level =
            !own.is_empty() && own.iter().all(is_across) && !recipe.is_empty() && !recipe.iter().any(is_across);
        (option.additions.services.unconditional().find_map(|service| caliper_services::obstacle(service)))
            .or_else(|| lacks_level.then(|| "the recipe has no query across processes".to_owned()))
    }

    fn choose_companion(&self, specs: &Specs, remarks: &mut Remarks) -> Option<Choice> {
        let mut forwarded =
            self.enabled().filter_map(|(option, value)| Some((option, option.forward.as_ref()?, value)));
        let wanted =
            self.enabled().find_map(|(option, _)| option.companion.as_ref()).or(self.recipe.companion.as_ref());
        // Only a manager's own recipes have companions, so that none can ask for itself.
        let is_own = specs.recipes.iter().any(|recipe| Arc::ptr_eq(recipe, &self.recipe));
        let Some(recipe) = specs.companions.iter().find(|recipe| is_own && Some(&recipe.name) == wanted) else {
            let (option, ..) = forwarded.next()?;
            remarks.warn(format!("{} has no effect without {}", option.name, option.inherits.join(" and ")));
            return None;
        };
        let mut given = Given::default();
        for (_, name, value) in forwarded {
            match name.as_str() {
                "*" => given.options.extend(Given::read(value, recipe, specs, remarks).options),
                _ => given.options.push((name.clone(), value.to_owned())),
            }
        }
        Some(Choice::new(recipe, given, specs, remarks))
    }

    /// Whether the program's own code makes its channel.
    pub fn has_controller(&self) -> bool {
        self.recipe.origin == Origin::Global { has_controller: true }
    }

    /// The options that are on, with their values.
    pub fn enabled(&self) -> impl Iterator<Item = (&OptionSpec, &str)> {
        self.values
            .iter()
            .map(|(option, value)| (&**option, value.as_str()))
            .filter(|(option, value)| is_on(option, value))
    }

    /// The value of an option that is on.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.enabled().find(|(option, _)| option.name.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}
