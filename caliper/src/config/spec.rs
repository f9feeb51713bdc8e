//! The specs of recipes and options. `docs/configuration.md` describes their JSON.

use std::sync::Arc;

use serde_json::Value;

use super::columns::{self, quoted};
use super::conditions::{Conditional, Queries, Test};
use super::grammar::excerpt;
use super::json::{items, names, pairs, string};
use super::remarks::Remarks;
use super::{extensions, first_release};

/// Services and settings that a recipe or an option adds to a channel.
#[derive(Clone, Debug, Default)]
pub(crate) struct Additions {
    pub services: Conditional<String>,
    pub config: Conditional<(String, String)>,
}

#[derive(Clone, Debug)]
pub(crate) struct OptionSpec {
    pub name: String,
    pub description: String,
    /// `bool`, `int`, `count`, `double`, `seconds`, `frequency`, `level`, `filter`, or anything else for text.
    pub kind: String,
    /// Whether it also takes a value of another kind. LLNL Caliper checks no type but that which is spelled `bool`.
    pub takes_any: bool,
    /// Whether it is one of the built-in [`extensions`].
    pub is_extension: bool,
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

/// Who has defined a recipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    BuiltIn,
    /// The program, for all managers and `CALI_CONFIG`.
    Global {
        /// Whether the program's own code makes its channel.
        has_controller: bool,
    },
    /// The program or a file, for one manager.
    Manager,
}

#[derive(Clone, Debug)]
pub(crate) struct RecipeSpec {
    pub origin: Origin,
    pub name: String,
    pub aliases: Vec<String>,
    pub description: String,
    pub categories: Vec<String>,
    pub additions: Additions,
    /// More of those, under the classic names.
    pub classic: Additions,
    pub defaults: Vec<(String, String)>,
    /// The recipe of a second channel that it always has.
    pub companion: Option<String>,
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
        services: Conditional::read(&spec["services"], |item| item.is_string().then(|| names(item)))?,
        config: Conditional::read(&spec["config"], |item| Some(pairs(item)))?,
    })
}

/// The tests in the conditions of a spec.
pub(super) fn tests_in<'a>(additions: &'a Additions, queries: &'a Queries) -> impl Iterator<Item = &'a Test> {
    let of_queries = queries.iter().flat_map(|(_, query)| &query.tests);
    additions.services.tests.iter().chain(&additions.config.tests).chain(of_queries)
}

/// An item of SELECT: its text, or an object with `expr`, `as` and `unit`.
fn selection(item: &Value) -> String {
    let suffix = |key: &str| item[key].as_str().map(|text| format!(" {key} {}", quoted(text))).unwrap_or_default();
    item.as_str().map_or_else(|| string(&item["expr"]) + &suffix("as") + &suffix("unit"), str::to_owned)
}

const KEYWORDS: [&str; 6] = ["let", "select", "aggregate", "where", "group by", "order by"];

/// The text of an object that has a list for each of its clauses.
fn clauses(lists: &Value) -> Value {
    let clause = |keyword: &str| {
        let listed: Vec<_> = items(&lists[keyword]).iter().map(selection).filter(|item| !item.is_empty()).collect();
        if listed.is_empty() { String::new() } else { format!(" {keyword} {}", listed.join(",")) }
    };
    KEYWORDS.map(clause).concat().into()
}

/// Either `{"local": "clauses"}` or `[{"level": "local", "select": [...]}]`.
fn queries(spec: &Value, had_templates: fn(&str) -> bool) -> Result<Queries, String> {
    let read = |level: &str, lines: &Value| {
        let joined = KEYWORDS.iter().any(|keyword| !lines[keyword].is_null()).then(|| clauses(lines));
        let mut query =
            Conditional::read(joined.as_ref().unwrap_or(lines), |line| Some([line.as_str()?.to_owned() + " "]))?;
        if had_templates(level) {
            first_release::upgrade(&mut query);
        }
        Ok((level.to_owned(), query))
    };
    if !spec[0].is_object() && !spec["level"].is_string() {
        return spec.as_object().into_iter().flatten().map(|(level, lines)| read(level, lines)).collect();
    }
    let level = |lists: &Value| read(lists["level"].as_str().ok_or("a query lacks its \"level\"")?, &clauses(lists));
    items(spec).iter().map(level).collect()
}

impl OptionSpec {
    pub fn read(spec: &Value, origin: Origin, remarks: &mut Remarks) -> Result<Arc<OptionSpec>, String> {
        let name = name(spec)?;
        let named = |cause| format!("{name}: {cause}");
        Ok(Arc::new(OptionSpec {
            description: string(&spec["description"]),
            kind: string(&spec["type"]).to_lowercase().replace("boolean", "bool"),
            takes_any: ["boolean", "int", "double"].contains(&string(&spec["type"]).as_str()),
            is_extension: origin == Origin::BuiltIn && extensions::OPTIONS.contains(&name.as_str()),
            values: pairs(&spec["values"]),
            default: string(&spec["default"]),
            category: string(&spec["category"]),
            additions: additions(spec).map_err(named)?,
            inherits: names(&spec["inherit"]),
            replaces: names(&spec["replaces"]),
            companion: spec["companion"].as_str().map(str::to_owned),
            forward: spec["forward"].as_str().map(str::to_owned),
            queries: queries(&spec["query"], |level| matches!(level, "start" | "end"))
                .map(|own| columns::added(&name, &spec["columns"], own, remarks))
                .map_err(named)?,
            globals: pairs(&spec["globals"]),
            name,
        }))
    }
}

impl RecipeSpec {
    pub fn read(spec: &Value, origin: Origin, remarks: &mut Remarks) -> Result<Arc<RecipeSpec>, String> {
        let name = name(spec)?;
        let named = |cause| format!("{name}: {cause}");
        let (options, nameless): (Vec<_>, _) = items(&spec["options"]).iter().partition(|own| self::name(own).is_ok());
        if !nameless.is_empty() {
            remarks.tolerate(format!("{name}: an option without a \"name\" is left out"));
        }
        // LLNL Caliper passes over a recipe's `query`, so a spec may have the key for something else.
        let mut query = &spec["query"];
        if query[0].is_object() && items(query).iter().all(|lists| lists["level"].is_null()) {
            remarks.tolerate(format!("{name}: \"query\" is left out, because it has no \"level\""));
            query = &Value::Null;
        }
        Ok(Arc::new(RecipeSpec {
            origin,
            aliases: names(&spec["alias"]),
            description: string(&spec["description"]),
            categories: names(&spec["categories"]),
            additions: additions(spec).map_err(named)?,
            classic: additions(&spec["classic"]).map_err(named)?,
            defaults: pairs(&spec["defaults"]),
            companion: spec["companion"].as_str().map(str::to_owned),
            options: options.into_iter().map(|own| OptionSpec::read(own, origin, remarks)).collect::<Result<_, _>>()?,
            queries: queries(query, |_| true)
                .map(|own| columns::added(&name, &spec["columns"], own, remarks))
                .map_err(named)?,
            globals: pairs(&spec["globals"]),
            name,
        }))
    }
}
