//! The flags of `cali-query`, and the query that they spell.

use std::io::Read;
use std::path::PathBuf;

use caliper_format::template;
use caliper_query::{Argument, Comparison, Condition, Format, Order, PATH, Query, Selected, parse_aggregations};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::command::Common;

/// Reads Caliper's .cali files, and filters, aggregates and prints their records.
#[derive(Debug, clap::Parser)]
#[command(name = "cali-query", version = caliper::VERSION, disable_help_flag = true, args_override_self = true)]
#[command(after_help = "Examples:
  cali-query -e run.cali
  cali-query -q 'select count(),sum(time.duration.ns) group by path format tree' run.cali
  cali-query -o run.html run.cali
  cali-query -q 'format parquet' -o run.parquet run.cali

Topics for --help: calql, let, select, where, groupby, orderby, format, configs, services, reference,
or the name of a recipe or service.

The exit status is 1 if any input was damaged or a result is not exact, and 2 for an error in the command line.")]
pub struct Arguments {
    /// Run this CalQL query. The other flags add to it
    #[arg(short, long, value_name = "QUERY")]
    query: Option<String>,
    /// Run the CalQL query in this file
    #[arg(short = 'Q', long, value_name = "FILE", conflicts_with = "query")]
    pub(super) query_file: Option<PathBuf>,

    /// Print a line of name=value pairs for each record
    #[arg(short, long, group = "layout")]
    expand: bool,
    /// Print a table
    #[arg(short, long, group = "layout")]
    table: bool,
    /// Print a tree of the regions
    #[arg(short = 'T', long, group = "layout")]
    tree: bool,
    /// Print JSON, of all attributes or of these
    #[arg(short, long, group = "layout", value_name = "NAMES", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    json: Option<String>,
    /// Print this line for each record. %name% is a value, and %[8r]name% pads it: l, r or c
    #[arg(short, long, value_name = "LINE", group = "layout", allow_hyphen_values = true)]
    format: Option<String>,
    /// Print this line before those of --format
    #[arg(long, value_name = "LINE", allow_hyphen_values = true)]
    title: Option<String>,
    /// Build the tree from these attributes instead of the regions
    #[arg(long, value_name = "NAMES")]
    path_attributes: Option<String>,

    /// Keep the records that meet all of these: name, name=value, name < value or name > value. A leading - negates
    #[arg(short, long, value_name = "CONDITIONS", allow_hyphen_values = true)]
    select: Option<String>,
    /// Aggregate with these operators, such as count(),sum(time.duration.ns)
    #[arg(long, value_name = "OPERATORS")]
    aggregate: Option<String>,
    /// Group by these attributes, or by none
    #[arg(long, value_name = "NAMES")]
    aggregate_key: Option<String>,
    /// Print only these attributes, or all but those with a leading -
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true)]
    print_attributes: Option<String>,
    /// Sort by these attributes. The last weighs most
    #[arg(short = 'S', long, value_name = "NAMES")]
    sort_by: Option<String>,

    /// Query the definitions of the attributes instead of the records
    #[arg(long, conflicts_with = "list_globals")]
    pub(super) list_attributes: bool,
    /// Query the globals instead of the records: one record for each run
    #[arg(short = 'G', long)]
    pub(super) list_globals: bool,

    /// Check a config string for CALI_CONFIG, and print the services, queries and files that it means
    #[arg(long, value_name = "CONFIG", conflicts_with_all = ["inputs", "query", "query_file", "layout"])]
    pub(super) explain: Option<String>,
    /// Make the report from the files that ranks of MPI have written where they could not meet
    #[arg(long, conflicts_with_all = [
        "query", "query_file", "layout", "title", "path_attributes", "select", "aggregate", "aggregate_key",
        "print_attributes", "sort_by", "list_attributes", "list_globals", "explain", "caliper_config",
    ])]
    pub(super) merge: bool,
    /// For pycaliper.read: write binary columns. Standard input has the names of the files, with a NUL after each
    #[arg(long, hide = true)]
    pub(super) data_frame: bool,
    /// Profile cali-query itself with this config string
    #[arg(short = 'P', long, value_name = "CONFIG")]
    pub(super) caliper_config: Option<String>,
    /// Name each file as it is read
    #[arg(short, long)]
    pub(super) verbose: bool,
    /// Print help, or help on a topic
    #[arg(short, long, value_name = "TOPIC", num_args = 0..=1, default_missing_value = "")]
    pub(super) help: Option<String>,

    #[command(flatten)]
    pub(super) common: Common,
}

/// The names of a list. A colon separates them too, apart from those in `prop:nested`, `opts:name` and `a::b`.
fn names(list: &str) -> Vec<String> {
    let protected = list.replace("prop:nested", PATH).replace("::", "\0\0").replace("opts:", "opts\0");
    protected.split([',', ':']).map(|name| name.trim().replace('\0', ":")).filter(|name| !name.is_empty()).collect()
}

fn condition(text: &str) -> Result<Condition, String> {
    let (negated, rest) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
    let (name, test) = rest.split_at(rest.find(['=', '<', '>']).unwrap_or(rest.len()));
    let signs = [
        ("<=", Comparison::LessOrEqual),
        (">=", Comparison::GreaterOrEqual),
        ("<", Comparison::Less),
        (">", Comparison::Greater),
        ("=", Comparison::Equal),
    ];
    let compared = signs.into_iter().find_map(|(sign, comparison)| Some((comparison, test.strip_prefix(sign)?.trim())));
    if name.trim().is_empty() || compared.is_some_and(|(_, value)| value.is_empty()) {
        return Err(format!("--select: \"{text}\" is not name, name=value, name<value or name>value"));
    }
    let (comparison, value) = compared.unwrap_or((Comparison::Exists, ""));
    Ok(Condition { negated, name: name.trim().to_owned(), comparison, value: value.to_owned() })
}

impl Arguments {
    fn text(&self) -> Result<String, String> {
        let Some(path) = &self.query_file else { return Ok(self.query.clone().unwrap_or_default()) };
        let mut text = String::new();
        let read =
            |file| DecodeReaderBytesBuilder::new().strip_bom(true).build(file).take(1 << 20).read_to_string(&mut text);
        std::fs::File::open(path)
            .and_then(read)
            .map_err(|error| format!("cannot read the query file {}: {error}", path.display()))?;
        Ok(text)
    }

    fn chosen_format(&self) -> Result<Option<Format>, String> {
        let flags = [
            (self.format.is_some(), "format"),
            (self.expand, "expand"),
            (self.table, "table"),
            (self.tree, "tree"),
            (self.json.is_some(), "json"),
        ];
        let mut format = flags.into_iter().find(|(is_given, _)| *is_given).and_then(|(_, name)| Format::named(name));
        if let Some((format, line)) = format.as_mut().zip(self.format.as_ref()) {
            format.set("format", Argument::Template(template::parse_line(line)?));
        }
        Ok(format)
    }

    pub(super) fn query(&self) -> Result<Query, String> {
        let mut query: Query = self.text()?.parse().map_err(|error| format!("invalid query: {error}"))?;
        for text in self.select.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|text| !text.is_empty()) {
            query.conditions.push(condition(text)?);
        }
        if let Some(operators) = &self.aggregate {
            let operators = if operators.trim().is_empty() {
                "count()".to_owned()
            } else {
                operators.replace("):", "),").replace("count:", "count,")
            };
            parse_aggregations(&operators, &mut query).map_err(|error| format!("--aggregate: {error}"))?;
        }
        if let Some(keys) = &self.aggregate_key {
            query.group_by.get_or_insert_default().extend(names(keys).into_iter().filter(|_| keys != "none"));
        }
        for name in self.print_attributes.iter().chain(&self.json).flat_map(|list| names(list)) {
            match name.strip_prefix('-') {
                Some(hidden) => query.excluded.push(hidden.to_owned()),
                None => query.selected.push(Selected { name, ..Selected::default() }),
            }
        }
        query.selected.retain(|selected| !query.excluded.contains(&selected.name));
        query
            .order
            .extend(self.sort_by.iter().flat_map(|list| names(list)).map(|name| Order { name, descending: false }));
        query.shows_globals = self.list_globals;
        query.format =
            self.chosen_format()?.or(query.format).or(Format::named("html").filter(|_| self.common.asks_for_page()));
        let (title, path) = (self.title.clone().map(Argument::Text), self.path_attributes.as_deref().map(names));
        for (option, argument, error) in [
            ("title", title, "--title needs --format"),
            (
                "path-attributes",
                path.map(Argument::Attributes),
                "--path-attributes needs --tree, or FORMAT tree, folded or html",
            ),
        ] {
            if argument.is_some_and(|given| !query.format.as_mut().is_some_and(|format| format.set(option, given))) {
                return Err(error.to_owned());
            }
        }
        query.check_size().map(|()| query)
    }
}
