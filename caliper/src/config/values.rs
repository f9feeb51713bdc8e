//! The values that an option takes, and what becomes of others.

use caliper_core::settings::parse_flag;
use caliper_format::text::leading_number;
use caliper_services::RegionFilter;

use super::remarks::Remarks;
use super::spec::{OptionSpec, RecipeSpec};

/// The value in its plain form if the option's type allows it, and else what it should be.
pub(super) fn checked(option: &OptionSpec, value: &str) -> Result<String, String> {
    if !option.values.is_empty() {
        let words = || option.values.iter().map(|(word, _)| word.as_str()).collect::<Vec<_>>().join(" or ");
        let found = option.values.iter().find(|(word, _)| word.eq_ignore_ascii_case(value));
        return found.map(|(_, meaning)| meaning.clone()).ok_or_else(words);
    }
    let (is_valid, expected) = match option.kind.as_str() {
        "bool" => return parse_flag(value).map(|flag| flag.to_string()).ok_or("true or false".to_owned()),
        "filter" => {
            let parsed = value.parse::<RegionFilter>();
            return parsed.map(|_| value.to_owned()).map_err(|cause| format!("a region filter: {cause}"));
        }
        "periods" => {
            let parsed = caliper_core::schedule::Schedule::parse(value, "nsec");
            return parsed.map(|_| value.to_owned()).map_err(|cause| format!("collection periods, but {cause}"));
        }
        "int" => (value.parse::<i64>().is_ok(), "a whole number"),
        "count" => (value.parse::<u32>().is_ok(), "a whole number that is not negative"),
        "seconds" => (value.parse().is_ok_and(|number: f64| (0.0..1e9).contains(&number)), "a number of seconds"),
        "frequency" => (value.parse().is_ok_and(|number: f64| (1.0..=1e4).contains(&number)), "1 to 10000"),
        "double" => (value.parse::<f64>().is_ok(), "a number"),
        "level" => {
            (value.eq_ignore_ascii_case("phase") || value.parse().is_ok_and(|level: u8| level < 8), "0 to 7, or phase")
        }
        _ => (true, ""),
    };
    if is_valid { Ok(value.to_owned()) } else { Err(expected.to_owned()) }
}

/// What can stand in for a wrong value.
fn nearest(option: &OptionSpec, value: &str) -> Option<String> {
    match option.kind.as_str() {
        "bool" => option.takes_any.then(|| "true".to_owned()),
        "count" => leading_number(value).map(|number| (number as u32).to_string()),
        "frequency" => {
            leading_number(value).filter(|number| *number > 0.0).map(|number| number.clamp(1.0, 1e4).to_string())
        }
        _ => option.takes_any.then(|| value.to_owned()),
    }
}

/// The value to go on with. A wrong one is an error only where LLNL Caliper checks it too: for its switches, and
/// for a profile's format.
pub(super) fn usable(recipe: &RecipeSpec, option: &OptionSpec, value: &str, remarks: &mut Remarks) -> Option<String> {
    let invalid = match checked(option, value) {
        Ok(value) => return Some(value),
        Err(expected) => format!("Invalid value \"{value}\" for {}: expected {expected}", option.name),
    };
    let is_format = option.name == "output.format" && recipe.options.iter().any(|own| own.name == option.name);
    let nearest = nearest(option, value);
    match &nearest {
        Some(nearest) if nearest == value => remarks.tolerate(invalid),
        Some(nearest) => remarks.tolerate(format!("{invalid}, so {nearest} is used")),
        None if !option.is_extension && (option.kind == "bool" || is_format) => remarks.errors.push(invalid),
        None => remarks.tolerate(format!("{invalid}, so the option is left out")),
    }
    nearest
}
