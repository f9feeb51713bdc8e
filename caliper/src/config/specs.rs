//! The recipes and options that are known: the built-in ones, and those that programs and files define.

use std::sync::{Arc, LazyLock};

use caliper_core::lock::Lock;
use caliper_format::spelling::hint;
use serde_json::Value;

use super::conditions::Test;
use super::extensions;
use super::json::{self, Lists, items};
use super::remarks::Remarks;
use super::spec::{OptionSpec, Origin, RecipeSpec};

/// The recipes that the program has defined for all managers and `CALI_CONFIG`.
static GLOBAL: Lock<Vec<Arc<RecipeSpec>>> = Lock::new(Vec::new());

/// The values of a text. Only a flaw at one of the `strict` depths is an error.
fn parsed(text: &str, strict: &[usize], remarks: &mut Remarks) -> Result<Vec<Value>, String> {
    let (values, flaws) = json::parse(text, Lists::Items).map_err(|cause| format!("spec {cause}"))?;
    for flaw in flaws {
        if strict.contains(&flaw.depth) {
            return Err(format!("spec {}", flaw.message));
        }
        remarks.tolerate(format!("A part of a spec is left out: {}", flaw.message));
    }
    Ok(values)
}

/// The item with this name, or else one whose name differs in letter case.
fn named<'a, T>(all: impl Iterator<Item = (&'a String, T)> + Clone, name: &str) -> Option<T> {
    let exact = all.clone().find(|(own, _)| *own == name);
    exact.or_else(|| all.clone().find(|(own, _)| own.eq_ignore_ascii_case(name))).map(|(_, item)| item)
}

/// The recipes and the shared options that a manager knows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Specs {
    pub recipes: Vec<Arc<RecipeSpec>>,
    pub options: Vec<Arc<OptionSpec>>,
    /// Recipes that only measure for another channel.
    pub companions: Vec<Arc<RecipeSpec>>,
}

impl Specs {
    pub fn built_in() -> Specs {
        const FILES: &[&str] = &[
            include_str!("recipes/options.json"),
            include_str!("recipes/options-counters.json"),
            include_str!("recipes/options-insight.json"),
            include_str!("recipes/options-resources.json"),
            include_str!("recipes/options-libraries.json"),
            include_str!("recipes/companions.json"),
            include_str!("recipes/event-trace.json"),
            include_str!("recipes/loop-report.json"),
            include_str!("recipes/mpi.json"),
            include_str!("recipes/overview.json"),
            include_str!("recipes/runtime-profile.json"),
            include_str!("recipes/runtime-report.json"),
            include_str!("recipes/sampling.json"),
            include_str!("recipes/spot.json"),
            include_str!("recipes/cuda.json"),
            include_str!("recipes/rocm.json"),
            include_str!("recipes/runtimes.json"),
        ];
        static READ: LazyLock<Specs> = LazyLock::new(|| {
            let (mut specs, mut remarks) = (Specs::default(), Remarks::default());
            // They are strict JSON in which every scalar is a string, and serde_json reads that twice as fast.
            let parsed = |file: &&str| serde_json::from_str(file).map_err(|error| error.to_string());
            let add = |file| specs.add_parsed(&parsed(file)?, Origin::BuiltIn, &mut remarks).map(drop);
            FILES.iter().try_for_each(add).expect("a test reads the built-in specs");
            debug_assert!(remarks.warnings.is_empty(), "{remarks:?}");
            specs
        });
        READ.clone()
    }

    /// The built-in ones, and the program's global recipes.
    pub fn shared() -> Specs {
        let mut specs = Specs::built_in();
        for recipe in GLOBAL.unless_abandoned().iter().flat_map(|recipes| recipes.iter()) {
            specs.recipes.retain(|other| other.name != recipe.name);
            specs.recipes.push(recipe.clone());
        }
        specs
    }

    /// Defines global recipes, and returns their names. A name that is taken keeps its recipe, unless that is one of the
    /// [`extensions`].
    pub fn add_global(text: &str, has_controller: bool, remarks: &mut Remarks) -> Result<Vec<String>, String> {
        let (known, mut own) = (Specs::shared(), Specs::default());
        for value in parsed(text, &[1], remarks)? {
            own.add_parsed(&value, Origin::Global { has_controller }, remarks)?;
        }
        let yields =
            |other: &RecipeSpec| other.origin == Origin::BuiltIn && extensions::RECIPES.contains(&&*other.name);
        own.recipes.retain(|recipe| known.recipes.iter().all(|other| other.name != recipe.name || yields(other)));
        GLOBAL.lock().extend(own.recipes.iter().cloned());
        Ok(own.recipes.iter().map(|recipe| recipe.name.clone()).collect())
    }

    /// Adds a recipe, a list of recipes, or an object with lists of `configs`, `options` and `companions`. Returns the
    /// names of the recipes.
    pub fn add(&mut self, text: &str, remarks: &mut Remarks) -> Result<Vec<String>, String> {
        let values = Some(parsed(text, &[1], remarks)?).filter(|values| !values.is_empty());
        let values = values.ok_or("spec parse error: it is empty")?;
        let added = values.iter().map(|value| self.add_parsed(value, Origin::Manager, remarks));
        Ok(added.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn is_collection(parsed: &Value) -> bool {
        parsed["name"].is_null() && ["options", "configs", "companions"].iter().any(|list| !parsed[list].is_null())
    }

    /// A manager's own recipe takes the place of a built-in or a global one of its name.
    fn add_parsed(&mut self, parsed: &Value, origin: Origin, remarks: &mut Remarks) -> Result<Vec<String>, String> {
        let (is_collection, mut names) = (Specs::is_collection(parsed), Vec::new());
        if is_collection {
            self.add_options(&parsed["options"], origin, remarks)?;
            for spec in items(&parsed["companions"]) {
                self.companions.push(RecipeSpec::read(spec, origin, remarks)?);
            }
        }
        for spec in items(if is_collection { &parsed["configs"] } else { parsed }) {
            let recipe = RecipeSpec::read(spec, origin, remarks)?;
            if self.recipes.iter().any(|other| other.name == recipe.name && other.origin == origin) {
                return Err(format!("{} already exists", recipe.name));
            }
            self.recipes.retain(|other| other.name != recipe.name);
            names.push(recipe.name.clone());
            self.recipes.push(recipe);
        }
        Ok(names)
    }

    pub fn add_option_spec(&mut self, text: &str, remarks: &mut Remarks) -> Result<(), String> {
        parsed(text, &[], remarks)?.iter().try_for_each(|specs| self.add_options(specs, Origin::Manager, remarks))
    }

    /// As [`Specs::add`], but a file need not define anything.
    pub fn load(&mut self, file: &str, remarks: &mut Remarks) -> Result<(), String> {
        let text = caliper_core::descriptors::read_to_string(file)
            .map_err(|error| format!("Could not open file {file}: {error}"))?;
        let named = |cause| format!("{file}: {cause}");
        let mut values = parsed(&text, &[1], remarks).map_err(named)?;
        values.retain(|value| value.is_array() || !value["name"].is_null() || Specs::is_collection(value));
        if values.is_empty() {
            remarks.tolerate(format!("{file} defines nothing: it has no \"name\", \"configs\" or \"options\""));
        }
        values.iter().try_for_each(|value| self.add_parsed(value, Origin::Manager, remarks).map(drop).map_err(named))
    }

    /// Adds an option or a list of them. Each replaces any that has its name.
    fn add_options(&mut self, specs: &Value, origin: Origin, remarks: &mut Remarks) -> Result<(), String> {
        for spec in items(specs) {
            let option = OptionSpec::read(spec, origin, remarks)?;
            self.options.retain(|other| other.name != option.name);
            self.options.push(option);
        }
        Ok(())
    }

    pub fn recipe(&self, name: &str) -> Option<&Arc<RecipeSpec>> {
        let aliases = self.recipes.iter().flat_map(|recipe| recipe.aliases.iter().map(move |alias| (alias, recipe)));
        named(self.recipes.iter().map(|recipe| (&recipe.name, recipe)).chain(aliases), name)
    }

    /// A recipe's own options, and then the shared ones of its categories. Of two with one name the recipe's counts,
    /// unless that is an extension and the other is the user's.
    pub fn options_of<'a>(&'a self, recipe: &'a RecipeSpec) -> impl Iterator<Item = &'a Arc<OptionSpec>> + Clone {
        let shared = self.options.iter().filter(|option| recipe.categories.contains(&option.category));
        let of_user = shared.clone().filter(|option| !option.is_extension);
        let is_kept =
            move |own: &&Arc<OptionSpec>| !own.is_extension || of_user.clone().all(|other| other.name != own.name);
        let own = recipe.options.iter().filter(is_kept);
        own.clone().chain(shared.filter(move |option| own.clone().all(|own| own.name != option.name)))
    }

    /// A recipe of a user's takes `output` even without its category.
    pub fn option<'a>(&'a self, recipe: &'a RecipeSpec, name: &str) -> Option<&'a Arc<OptionSpec>> {
        let output = self.options.iter().filter(|option| option.name == "output" && recipe.origin != Origin::BuiltIn);
        named(self.options_of(recipe).chain(output).map(|option| (&option.name, option)), name)
    }

    /// Checks a test against the options that it may mean.
    pub fn check<'a>(test: &Test, known: impl Iterator<Item = &'a Arc<OptionSpec>> + Clone) -> Result<(), String> {
        let Test { option: name, values } = test;
        let meant = known.clone().filter(|option| option.name.eq_ignore_ascii_case(name));
        if meant.clone().next().is_none() {
            let hint = hint(name, known.map(|option| option.name.as_str()));
            return Err(format!("a condition names the unknown option {name}{hint}"));
        }
        let can_be = |option: &OptionSpec, value: &str| match &option.values[..] {
            [] => option.kind != "bool",
            listed => listed.iter().any(|(_, meaning)| meaning == value),
        };
        let mut words = values.iter().filter(|value| !["true", "false"].contains(&value.as_str()));
        match words.find(|value| !meant.clone().any(|option| can_be(option, value))) {
            Some(value) => Err(format!("a condition asks for {name}={value}, a value that it never has")),
            None => Ok(()),
        }
    }

    /// The options of any recipe.
    pub fn all_options(&self) -> impl Iterator<Item = &Arc<OptionSpec>> + Clone {
        self.options.iter().chain(self.recipes.iter().flat_map(|recipe| &recipe.options))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_keeps_its_own_recipe_of_a_name_that_llnl_caliper_lacks() {
        let specs = r#"[{"name": "overview", "description": "mine"}, {"name": "spot"}]"#;
        assert_eq!(Specs::add_global(specs, false, &mut Remarks::default()).unwrap(), ["overview"]);
        assert_eq!(Specs::shared().recipe("overview").unwrap().description, "mine");
    }
}
