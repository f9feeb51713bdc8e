//! `cali::QuerySpec`: the functions of the language, and a parsed query as rows of text. The way back is CalQL.

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::OnceLock;

use caliper::{guarded, on_own_stack};
use caliper_core::{log, warn};
use caliper_format::template::{Alignment, Piece};
use caliper_query::{
    AGGREGATIONS, Argument, COMPUTATIONS, Comparison, Condition, Parameter, Query, Signature, SyntaxError, formats,
};

use crate::convert::{Sink, array, send};

/// The numbers that programs know functions by are their positions here. Others follow them.
const NUMBERED: [&str; 3] = [
    "count sum ratio percent_total inclusive_sum min max avg scale inclusive_scale inclusive_percent_total any \
     scale_count inclusive_ratio inclusive_min inclusive_max variance",
    "ratio scale truncate first sum leaf",
    "cali json expand format table tree json-split",
];

/// What a function with any number of arguments says that it takes, since each needs a name.
const MOST_ARGUMENTS: usize = 8;

/// `cali::QuerySpec::FunctionSignature`.
#[repr(C)]
pub struct Function {
    id: c_int,
    name: Option<&'static c_char>,
    least: c_int,
    most: c_int,
    arguments: Option<&'static Option<&'static c_char>>,
}

fn lasting(text: &str) -> Option<&'static c_char> {
    // SAFETY: the string is never freed.
    unsafe { CString::new(text).ok()?.into_raw().as_ref() }
}

/// The name, the least number of arguments, and the names of all.
type Outline = (&'static str, usize, Vec<&'static str>);

fn outline<T>(function: &Signature<T>) -> Outline {
    let inputs = std::iter::repeat_n("attribute", MOST_ARGUMENTS.min(*function.inputs.end()));
    let arguments = inputs.chain(std::iter::repeat_n("scale", *function.factors.end())).collect();
    (function.name, function.inputs.start() + function.factors.start(), arguments)
}

fn functions(kind: usize) -> Vec<Function> {
    // Parsing registers the formats of the upper layers.
    let _ = caliper_services::parse_query("");
    let mut outlines: Vec<Outline> = match kind {
        0 => AGGREGATIONS.iter().map(outline).collect(),
        1 => COMPUTATIONS.iter().map(outline).collect(),
        _ => Vec::from_iter(formats().filter(|spec| spec.create.is_ok()).map(|spec| {
            let needed = spec.options.iter().filter(|(_, parameter)| *parameter == Parameter::Template).count();
            (spec.name, needed, spec.options.iter().map(|(name, _)| *name).collect())
        })),
    };
    outlines.sort_by_key(|(name, ..)| NUMBERED[kind].split(' ').position(|own| own == *name).unwrap_or(usize::MAX));
    let function = |(id, (name, least, arguments)): (c_int, Outline)| {
        let arguments = Vec::from_iter(arguments.into_iter().map(lasting)).leak();
        let (least, most) = (least as c_int, arguments.len() as c_int);
        Function { id, name: lasting(name), least, most, arguments: arguments.first() }
    };
    let end = Function { id: -1, name: None, least: -1, most: -1, arguments: None };
    (0..).zip(outlines).map(function).chain([end]).collect()
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_functions(kind: usize) -> *const Function {
    static TABLES: [OnceLock<Vec<Function>>; 3] = [const { OnceLock::new() }; 3];
    guarded(|| TABLES[kind].get_or_init(|| functions(kind)).as_ptr()).unwrap_or_default()
}

/// Parses a query, and tells the user of the parts that are left out.
pub fn parse(text: &str) -> Result<Query, SyntaxError> {
    let mut query = caliper_services::parse_query(text)?;
    query.warnings.drain(..).filter(|warning| log::is_first(warning)).for_each(|warning| warn!("query: {warning}"));
    Ok(query)
}

/// The number of its `QuerySpec::Condition::Op`, the name and the value.
fn condition(given: Option<&Condition>) -> [String; 3] {
    let Some(Condition { negated, name, comparison, value }) = given else { return ["0", "", ""].map(String::from) };
    let operators = match comparison {
        Comparison::Exists => [1, 2],
        Comparison::Equal => [3, 4],
        Comparison::Less => [5, 8],
        Comparison::Greater => [6, 7],
        Comparison::LessOrEqual => [7, 6],
        Comparison::GreaterOrEqual => [8, 5],
    };
    [operators[usize::from(*negated)].to_string(), name.clone(), value.clone()]
}

/// The function's name and arguments. A factor is spelled as it is somewhere in the `text` of the query.
fn call<T: PartialEq>(
    functions: &[Signature<T>],
    meaning: T,
    inputs: &[String],
    factor: f64,
    text: &str,
) -> Vec<String> {
    let function = functions.iter().find(|function| function.meaning == meaning).expect("it has been parsed");
    let factor = (*function.factors.start() > 0 || factor != 1.0).then(|| {
        let typed = text.split(['(', ')', ',', '"']).map(str::trim).find(|word| word.parse() == Ok(factor));
        typed.map_or_else(|| factor.to_string(), str::to_owned)
    });
    [function.name.to_owned()].into_iter().chain(inputs.iter().cloned()).chain(factor).collect()
}

fn spelled(argument: &Argument) -> String {
    let piece = |piece: &Piece| match piece {
        Piece::Text(text) => text.replace('%', "%%"),
        Piece::Field { name, width: 0, .. } => format!("%{name}%"),
        Piece::Field { name, width, alignment: Alignment::Natural } => format!("%[{width}]{name}%"),
        Piece::Field { name, width, alignment: Alignment::Left } => format!("%[{width}l]{name}%"),
        Piece::Field { name, width, alignment: Alignment::Right } => format!("%[{width}r]{name}%"),
        Piece::Field { name, width, alignment: Alignment::Centre } => format!("%[{width}c]{name}%"),
    };
    match argument {
        Argument::Switch(is_on) => is_on.to_string(),
        Argument::Width(width) => width.to_string(),
        Argument::Attributes(names) => names.join(","),
        Argument::Template(pieces) => pieces.iter().map(piece).collect(),
        Argument::Text(text) => text.clone(),
    }
}

/// Texts in which each row is its keyword, the number of its fields, and those.
#[derive(Default)]
struct Rows(Vec<String>);

impl Rows {
    fn add(&mut self, keyword: &str, fields: impl IntoIterator<Item = impl ToString>) {
        let fields = Vec::from_iter(fields.into_iter().map(|field| field.to_string()));
        self.0.extend([keyword.to_owned(), fields.len().to_string()].into_iter().chain(fields));
    }

    fn add_query(&mut self, query: &Query, text: &str) {
        for own in &query.lets {
            let function = call(&COMPUTATIONS, own.computation, &own.inputs, own.factor, text);
            self.add("let", condition(own.condition.as_ref()).iter().chain([&own.target]).chain(&function));
        }
        query.conditions.iter().for_each(|own| self.add("where", condition(Some(own))));
        for own in &query.aggregations {
            self.add("aggregate", call(&AGGREGATIONS, own.operator, &own.inputs, own.factor, text));
        }
        query.group_by.iter().flatten().for_each(|key| self.add("group", [key]));
        for own in &query.selected {
            if !query.select_all || query.aggregations.iter().all(|aggregation| aggregation.result != own.name) {
                self.add("select", [&own.name]);
            }
            for (keyword, given) in [("as", &own.alias), ("unit", &own.unit)] {
                if let Some(given) = given {
                    self.add(keyword, [&own.name, given]);
                }
            }
        }
        if query.select_all {
            self.add("all", ["*"]);
        }
        query.order.iter().for_each(|own| self.add(if own.descending { "desc" } else { "asc" }, [&own.name]));
        if let Some(limit) = query.limit {
            self.add("limit", [limit]);
        }
        if let Some(format) = &query.format {
            self.add("format", [format.spec.name]);
            for (name, argument) in format.spec.options.iter().filter_map(|(name, _)| Some((*name, format.get(name)?)))
            {
                self.add("argument", [name, &spelled(argument)]);
            }
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_parse_query(text: *const c_char, length: usize, sink: Sink, context: *mut c_void) {
    let mut rows = Rows::default();
    on_own_stack(|| {
        // SAFETY: the caller has that many bytes.
        let text = String::from_utf8_lossy(unsafe { array(text.cast(), length) });
        match parse(&text) {
            Ok(query) => rows.add_query(&query, &text),
            Err(error) => rows.add("error", [error.offset.to_string(), error.message]),
        }
    });
    // SAFETY: the caller's function takes its context.
    rows.0.iter().for_each(|text| unsafe { send(sink, context, text.as_bytes()) });
    guarded(|| drop(rows));
}

/// Gives nothing unless `text` is one operator with its arguments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_result_name(text: *const c_char, length: usize, sink: Sink, context: *mut c_void) {
    let name = on_own_stack(|| {
        let mut query = Query::default();
        // SAFETY: the caller has that many bytes.
        caliper_query::parse_aggregations(&String::from_utf8_lossy(unsafe { array(text.cast(), length) }), &mut query)
            .ok()?;
        Some(query.aggregations.pop()?.result)
    });
    // SAFETY: the caller's function takes its context.
    unsafe { send(sink, context, name.flatten().unwrap_or_default().as_bytes()) };
}
