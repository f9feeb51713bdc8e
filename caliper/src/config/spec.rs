//! The specs of recipes and options. `docs/configuration.md` describes their JSON.

use std::sync::{Arc, LazyLock};

use caliper_format::spelling::hint;
use serde_json::Value;

use super::conditions::{Conditional, Test};
use super::first_release;
use super::grammar::excerpt;
use super::json::{self, items, pairs, string, strings};

/// Services and settings that a recipe or an option adds to a channel.
#[derive(Clone, Debug, Default)]
pub(crate) struct Additions {
    pub services: Conditional<String>,
    pub config: Conditional<(String, String)>,
}

/// CalQL clauses by level, each in pieces that are joined as they are.
pub(crate) type Queries = Vec<(String, Conditional<String>)>;

#[derive(Clone, Debug)]
pub(crate) struct OptionSpec {
    pub name: String,
    pub description: String,
    /// `bool`, `int`, `count`, `double`, `seconds`, `frequency`, `level`, `filter`, or anything else for text.
    pub kind: String,
    /// If there are any, the only values that it takes, each with what it stands for.
    pub values: Vec<(String, String)>,
    /// What `{NAME}` stands for if it has no value.
    pub default: String,
    pub category: String,
    pub additions: Additions,
    /// Options that this one turns on, and those whose defaults it cancels.
    pub inherits: Vec<String>,
    pub replaces: Vec<String>,
    /// The recipe of a second channel, which this option adds.
    pub companion: Option<String>,
    /// The companion's option that gets this one's value. For `*`, the value is a list of options.
    pub forward: Option<String>,
    pub queries: Queries,
    pub globals: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub(crate) struct RecipeSpec {
    pub name: String,
    pub aliases: Vec<String>,
    pub description: String,
    pub categories: Vec<String>,
    pub additions: Additions,
    /// More of those, under the classic names.
    pub classic: Additions,
    pub defaults: Vec<(String, String)>,
    pub options: Vec<Arc<OptionSpec>>,
    pub queries: Queries,
    pub globals: Vec<(String, String)>,
}

fn name(spec: &Value) -> Result<String, String> {
    Some(string(&spec["name"]))
        .filter(|name| !name.is_empty())
        .ok_or_else(|| format!("\"name\" is missing in the spec {}", excerpt(&spec.to_string())))
}

fn additions(spec: &Value) -> Result<Additions, String> {
    Ok(Additions {
        services: Conditional::read(&spec["services"], |item| Some([item.as_str()?.to_owned()]))?,
        config: Conditional::read(&spec["config"], |item| Some(pairs(item)))?,
    })
}

/// The tests in the conditions of a spec.
pub(super) fn tests_in<'a>(additions: &'a Additions, queries: &'a Queries) -> impl Iterator<Item = &'a Test> {
    let of_queries = queries.iter().flat_map(|(_, query)| &query.tests);
    additions.services.tests.iter().chain(&additions.config.tests).chain(of_queries)
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// An item of SELECT: its text, or an object with `expr`, `as` and `unit`.
fn selection(item: &Value) -> String {
    let suffix = |key: &str| item[key].as_str().map(|text| format!(" {key} {}", quoted(text))).unwrap_or_default();
    item.as_str().map_or_else(|| string(&item["expr"]) + &suffix("as") + &suffix("unit"), str::to_owned)
}

/// Either `{"local": "clauses"}` or `[{"level": "local", "select": [...]}]`.
fn queries(spec: &Value, had_templates: fn(&str) -> bool) -> Result<Queries, String> {
    let read = |level: &str, lines: &Value| {
        let mut query = Conditional::read(lines, |line| Some([line.as_str()?.to_owned() + " "]))?;
        if had_templates(level) {
            first_release::upgrade(&mut query);
        }
        Ok((level.to_owned(), query))
    };
    let Value::Array(levels) = spec else {
        return spec.as_object().into_iter().flatten().map(|(level, lines)| read(level, lines)).collect();
    };
    let level = |clauses: &Value| {
        let clause = |keyword: &str| {
            let listed: Vec<_> = items(&clauses[keyword]).iter().map(selection).collect();
            if listed.is_empty() { String::new() } else { format!(" {keyword} {}", listed.join(",")) }
        };
        let name = clauses["level"].as_str().ok_or("a query lacks its \"level\"")?;
        read(name, &["let", "select", "aggregate", "where", "group by", "order by"].map(clause).concat().into())
    };
    levels.iter().map(level).collect()
}

impl OptionSpec {
    pub fn read(spec: &Value) -> Result<Arc<OptionSpec>, String> {
        let name = name(spec)?;
        let named = |cause| format!("{name}: {cause}");
        Ok(Arc::new(OptionSpec {
            description: string(&spec["description"]),
            kind: string(&spec["type"]).to_lowercase().replace("boolean", "bool"),
            values: pairs(&spec["values"]),
            default: string(&spec["default"]),
            category: string(&spec["category"]),
            additions: additions(spec).map_err(named)?,
            inherits: strings(&spec["inherit"]),
            replaces: strings(&spec["replaces"]),
            companion: spec["companion"].as_str().map(str::to_owned),
            forward: spec["forward"].as_str().map(str::to_owned),
            queries: queries(&spec["query"], |level| matches!(level, "start" | "end")).map_err(named)?,
            globals: pairs(&spec["globals"]),
            name,
        }))
    }
}

impl RecipeSpec {
    pub fn read(spec: &Value) -> Result<Arc<RecipeSpec>, String> {
        let name = name(spec)?;
        let named = |cause| format!("{name}: {cause}");
        Ok(Arc::new(RecipeSpec {
            aliases: strings(&spec["alias"]),
            description: string(&spec["description"]),
            categories: strings(&spec["categories"]),
            additions: additions(spec).map_err(named)?,
            classic: additions(&spec["classic"]).map_err(named)?,
            defaults: pairs(&spec["defaults"]),
            options: items(&spec["options"]).iter().map(OptionSpec::read).collect::<Result<_, _>>()?,
            queries: queries(&spec["query"], |_| true).map_err(named)?,
            globals: pairs(&spec["globals"]),
            name,
        }))
    }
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
            include_str!("recipes/companions.json"),
            include_str!("recipes/event-trace.json"),
            include_str!("recipes/loop-report.json"),
            include_str!("recipes/mpi.json"),
            include_str!("recipes/runtime-profile.json"),
            include_str!("recipes/runtime-report.json"),
            include_str!("recipes/sampling.json"),
            include_str!("recipes/spot.json"),
            include_str!("recipes/cuda.json"),
            include_str!("recipes/rocm.json"),
            include_str!("recipes/runtimes.json"),
        ];
        static READ: LazyLock<Specs> = LazyLock::new(|| {
            let mut specs = Specs::default();
            // They are strict JSON in which every scalar is a string, and serde_json reads that twice as fast.
            let parsed = |file: &&str| serde_json::from_str(file).map_err(|error| error.to_string());
            FILES.iter().try_for_each(|file| specs.add_parsed(parsed(file)?)).expect("a test reads the built-in specs");
            specs
        });
        READ.clone()
    }

    /// Adds a recipe, a list of recipes, or an object with lists of `configs`, `options` and `companions`.
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        self.add_parsed(json::parse(text)?)
    }

    fn add_parsed(&mut self, parsed: Value) -> Result<(), String> {
        let is_collection = parsed.is_object()
            && parsed["name"].is_null()
            && ["options", "configs", "companions"].iter().any(|list| !parsed[list].is_null());
        if is_collection {
            self.add_options(&parsed["options"])?;
            self.companions
                .extend(items(&parsed["companions"]).iter().map(RecipeSpec::read).collect::<Result<Vec<_>, _>>()?);
        }
        for spec in items(if is_collection { &parsed["configs"] } else { &parsed }) {
            let recipe = RecipeSpec::read(spec)?;
            if self.recipe(&recipe.name).is_some() {
                return Err(format!("{} already exists", recipe.name));
            }
            self.recipes.push(recipe);
        }
        Ok(())
    }

    pub fn add_option_spec(&mut self, text: &str) -> Result<(), String> {
        self.add_options(&json::parse(text)?)
    }

    pub fn load(&mut self, file: &str) -> Result<(), String> {
        let text = caliper_core::descriptors::read_to_string(file)
            .map_err(|error| format!("Could not open file {file}: {error}"))?;
        self.add(&text).map_err(|cause| format!("{file}: {cause}"))
    }

    /// Adds an option or a list of them. Each replaces any that has its name.
    fn add_options(&mut self, specs: &Value) -> Result<(), String> {
        for spec in items(specs) {
            let option = OptionSpec::read(spec)?;
            self.options.retain(|other| !other.name.eq_ignore_ascii_case(&option.name));
            self.options.push(option);
        }
        Ok(())
    }

    pub fn recipe(&self, name: &str) -> Option<&Arc<RecipeSpec>> {
        self.recipes
            .iter()
            .find(|recipe| [&recipe.name].into_iter().chain(&recipe.aliases).any(|own| own.eq_ignore_ascii_case(name)))
    }

    /// A recipe's own options, and then the shared ones of its categories.
    pub fn options_of<'a>(&'a self, recipe: &'a RecipeSpec) -> impl Iterator<Item = &'a Arc<OptionSpec>> + Clone {
        let is_offered = |option: &&Arc<OptionSpec>| {
            recipe.categories.contains(&option.category) && !recipe.options.iter().any(|own| own.name == option.name)
        };
        recipe.options.iter().chain(self.options.iter().filter(is_offered))
    }

    pub fn option<'a>(&'a self, recipe: &'a RecipeSpec, name: &str) -> Option<&'a Arc<OptionSpec>> {
        self.options_of(recipe).find(|option| option.name.eq_ignore_ascii_case(name))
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
