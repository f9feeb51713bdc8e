//! The parts of a spec that hold only for some values of options: `{"if": ..., "then": ..., "else": ...}`.
//!
//! A spec's list is read into a flat one, in which each item has the conditions that lead to it.

use caliper_format::spelling::hint;
use serde_json::Value;

use super::grammar::excerpt;
use super::json::items;

const KEYS: [&str; 3] = ["if", "then", "else"];

/// An option has one of these values. `true` stands for any that turns it on, and `false` for the rest.
#[derive(Clone, Debug)]
pub(crate) struct Test {
    pub option: String,
    pub values: Vec<String>,
}

/// All tests pass or, in an `else`, not all do.
#[derive(Clone, Debug)]
pub(crate) struct Condition {
    pub tests: Vec<Test>,
    pub is_negated: bool,
}

/// A list whose items each count only under their conditions.
#[derive(Clone, Debug)]
pub(crate) struct Conditional<T> {
    pub items: Vec<(Vec<Condition>, T)>,
    /// The tests that the spec spells out, for checking them against the options.
    pub tests: Vec<Test>,
}

/// CalQL clauses by level, each in pieces that are joined as they are.
pub(crate) type Queries = Vec<(String, Conditional<String>)>;

impl<T> Default for Conditional<T> {
    fn default() -> Self {
        Conditional { items: Vec::new(), tests: Vec::new() }
    }
}

fn shown(value: &Value) -> String {
    excerpt(&value.to_string())
}

fn tests(condition: &Value) -> Result<Vec<Test>, String> {
    let test = |(option, values): (&String, &Value)| {
        let values: Option<Vec<_>> = items(values).iter().map(|value| Some(value.as_str()?.to_owned())).collect();
        Some(Test { option: option.clone(), values: values.filter(|values| !values.is_empty())? })
    };
    let found = match condition {
        Value::String(option) => Some(vec![Test { option: option.clone(), values: vec!["true".to_owned()] }]),
        Value::Object(members) if !members.is_empty() => members.iter().map(test).collect(),
        _ => None,
    };
    found.ok_or_else(|| {
        format!("\"if\" takes an option's name, or an object of options with their values, not {}", shown(condition))
    })
}

impl<T> Conditional<T> {
    /// Reads an item or a list of them. `plain` reads one that is no condition, and fails if it has the wrong form.
    pub fn read<I: IntoIterator<Item = T>>(spec: &Value, plain: fn(&Value) -> Option<I>) -> Result<Self, String> {
        let mut all = Conditional::default();
        all.add(spec, &[], plain).map(|()| all)
    }

    fn add<I: IntoIterator<Item = T>>(
        &mut self,
        spec: &Value,
        outer: &[Condition],
        plain: fn(&Value) -> Option<I>,
    ) -> Result<(), String> {
        for item in items(spec) {
            let has_key = KEYS.iter().any(|key| !item[key].is_null());
            if let Some(read) = plain(item).filter(|_| !has_key) {
                self.items.extend(read.into_iter().map(|read| (outer.to_vec(), read)));
                continue;
            }
            let mut keys = item.as_object().into_iter().flat_map(|members| members.keys());
            if let Some(key) = keys.find(|key| !KEYS.contains(&key.as_str())) {
                return Err(format!("a condition has \"if\", \"then\" and \"else\", not \"{key}\"{}", hint(key, KEYS)));
            } else if item["if"].is_null() || item["then"].is_null() && item["else"].is_null() {
                return Err(format!("a condition needs \"if\", and \"then\" or \"else\": {}", shown(item)));
            }
            let tests = tests(&item["if"])?;
            for (branch, is_negated) in [("then", false), ("else", true)] {
                self.add(&item[branch], &[outer, &[Condition { tests: tests.clone(), is_negated }]].concat(), plain)?;
            }
            self.tests.extend(tests);
        }
        Ok(())
    }

    /// The items that always count.
    pub fn unconditional(&self) -> impl Iterator<Item = &T> {
        self.items.iter().filter(|(conditions, _)| conditions.is_empty()).map(|(_, item)| item)
    }

    /// The items that count. `value_of` gives the value of an option that is on.
    pub fn chosen<'v>(&self, value_of: impl Fn(&str) -> Option<&'v str>) -> impl Iterator<Item = &T> {
        let passes = move |test: &Test| {
            let own = value_of(&test.option);
            test.values.iter().any(|value| match value.as_str() {
                "true" => own.is_some(),
                "false" => own.is_none(),
                value => own == Some(value),
            })
        };
        let holds = move |condition: &Condition| condition.tests.iter().all(&passes) != condition.is_negated;
        self.items.iter().filter(move |(conditions, _)| conditions.iter().all(&holds)).map(|(_, item)| item)
    }
}
