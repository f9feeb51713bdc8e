//! The specs of recipes and options. `docs/configuration.md` describes their JSON.

use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::grammar::excerpt;
use super::json::{self, items, pairs, string, strings};

/// Services and settings that a recipe or an option adds to a channel.
#[derive(Clone, Debug, Default)]
pub(crate) struct Additions {
    pub services: Vec<String>,
    pub config: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub(crate) struct OptionSpec {
    pub name: String,
    pub description: String,
    /// `bool`, `int`, `count`, `double`, `seconds`, `frequency`, `level`, `filter`, or anything else for text.
    pub kind: String,
    /// If there are any, the only values that it takes, each with what it stands for.
    pub values: Vec<(String, String)>,
    pub category: String,
    pub additions: Additions,
    /// Options that this one turns on, and those whose defaults it cancels.
    pub inherits: Vec<String>,
    pub replaces: Vec<String>,
    /// The recipe of a second channel, which this option adds.
    pub companion: Option<String>,
    /// The companion's option that gets this one's value. For `*`, the value is a list of options.
    pub forward: Option<String>,
    /// CalQL clauses, by level.
    pub queries: Vec<(String, String)>,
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
    pub queries: Vec<(String, String)>,
    pub globals: Vec<(String, String)>,
}

fn name(spec: &Value) -> Result<String, String> {
    Some(string(&spec["name"]))
        .filter(|name| !name.is_empty())
        .ok_or_else(|| format!("\"name\" is missing in the spec {}", excerpt(&spec.to_string())))
}

fn additions(spec: &Value) -> Additions {
    Additions { services: strings(&spec["services"]), config: pairs(&spec["config"]) }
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
fn queries(spec: &Value) -> Result<Vec<(String, String)>, String> {
    let Value::Array(levels) = spec else {
        return Ok(spec
            .as_object()
            .into_iter()
            .flatten()
            .map(|(level, text)| (level.clone(), strings(text).join(" ")))
            .collect());
    };
    let level = |clauses: &Value| {
        let clause = |keyword: &str| {
            let listed: Vec<_> = items(&clauses[keyword]).iter().map(selection).collect();
            if listed.is_empty() { String::new() } else { format!(" {keyword} {}", listed.join(",")) }
        };
        let name = clauses["level"].as_str().ok_or("a query lacks its \"level\"")?;
        Ok((name.to_owned(), ["let", "select", "aggregate", "where", "group by", "order by"].map(clause).concat()))
    };
    levels.iter().map(level).collect()
}

impl OptionSpec {
    pub fn read(spec: &Value) -> Result<Arc<OptionSpec>, String> {
        Ok(Arc::new(OptionSpec {
            name: name(spec)?,
            description: string(&spec["description"]),
            kind: string(&spec["type"]).to_lowercase().replace("boolean", "bool"),
            values: pairs(&spec["values"]),
            category: string(&spec["category"]),
            additions: additions(spec),
            inherits: strings(&spec["inherit"]),
            replaces: strings(&spec["replaces"]),
            companion: spec["companion"].as_str().map(str::to_owned),
            forward: spec["forward"].as_str().map(str::to_owned),
            queries: queries(&spec["query"])?,
            globals: pairs(&spec["globals"]),
        }))
    }
}

impl RecipeSpec {
    pub fn read(spec: &Value) -> Result<Arc<RecipeSpec>, String> {
        Ok(Arc::new(RecipeSpec {
            name: name(spec)?,
            aliases: strings(&spec["alias"]),
            description: string(&spec["description"]),
            categories: strings(&spec["categories"]),
            additions: additions(spec),
            classic: additions(&spec["classic"]),
            defaults: pairs(&spec["defaults"]),
            options: items(&spec["options"]).iter().map(OptionSpec::read).collect::<Result<_, _>>()?,
            queries: queries(&spec["query"])?,
            globals: pairs(&spec["globals"]),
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
            FILES.iter().try_for_each(|file| specs.add(file)).expect("a test reads the built-in specs");
            specs
        });
        READ.clone()
    }

    /// Adds a recipe, a list of recipes, or an object with lists of `configs`, `options` and `companions`.
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        let parsed = json::parse(text)?;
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
    pub fn options_of<'a>(&'a self, recipe: &'a RecipeSpec) -> impl Iterator<Item = &'a Arc<OptionSpec>> {
        let is_offered = |option: &&Arc<OptionSpec>| {
            recipe.categories.contains(&option.category) && !recipe.options.iter().any(|own| own.name == option.name)
        };
        recipe.options.iter().chain(self.options.iter().filter(is_offered))
    }

    pub fn option<'a>(&'a self, recipe: &'a RecipeSpec, name: &str) -> Option<&'a Arc<OptionSpec>> {
        self.options_of(recipe).find(|option| option.name.eq_ignore_ascii_case(name))
    }

    /// The options of any recipe.
    pub fn all_options(&self) -> impl Iterator<Item = &Arc<OptionSpec>> {
        self.options.iter().chain(self.recipes.iter().flat_map(|recipe| &recipe.options))
    }
}
