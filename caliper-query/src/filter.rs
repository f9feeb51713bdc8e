//! The conditions of WHERE and IF. One on an attribute with several levels holds if it holds at any level.

use std::cmp::Ordering;

use caliper_format::{Metadata, NodeId, Tree, Type, Value};

use crate::finder::{Finder, ValueLocation, Wanted};
use crate::variables::Variables;
use crate::{Comparison, Condition, PATH};

/// What the levels down to a node amount to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Progress {
    Holds,
    /// For `path=a/b/c`: the levels so far spell this many bytes of it.
    Spells(u32),
    Fails,
}

#[derive(Debug)]
pub(crate) struct Test {
    slot: usize,
    comparison: Comparison,
    /// Whether the answer is turned round. A negated `<` is `>=` instead, and so still needs the attribute.
    inverted: bool,
    text: String,
    number: Option<Value<'static>>,
    is_path: bool,
    /// By node, for those that answer to the slot.
    progress: Vec<Progress>,
}

impl Test {
    pub fn new(condition: &Condition, finder: &mut Finder) -> Test {
        let (comparison, inverted) = match (condition.comparison, condition.negated) {
            (Comparison::Less, true) => (Comparison::GreaterOrEqual, false),
            (Comparison::LessOrEqual, true) => (Comparison::Greater, false),
            (Comparison::Greater, true) => (Comparison::LessOrEqual, false),
            (Comparison::GreaterOrEqual, true) => (Comparison::Less, false),
            plain => plain,
        };
        let text = condition.value.clone();
        let truth = || text.to_lowercase().parse().ok().map(Value::Bool);
        let number = (text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::Uint)).ok())
            .or_else(|| text.parse().map(Value::Double).ok())
            .or_else(truth);
        let is_path = condition.name == PATH && comparison == Comparison::Equal;
        Test {
            slot: finder.slot(Wanted::name(&condition.name)),
            comparison,
            inverted,
            text,
            number,
            is_path,
            progress: vec![],
        }
    }

    pub fn catch_up(&mut self, finder: &Finder, metadata: &Metadata) {
        if self.comparison == Comparison::Exists {
            return;
        }
        for id in (self.progress.len()..metadata.node_count()).map(|index| NodeId(index as u32)) {
            let answers = finder.innermost(id, self.slot) == Some(id);
            let progress = if answers { self.progress_at(id, finder, metadata) } else { Progress::Fails };
            self.progress.push(progress);
        }
    }

    fn progress_at(&self, id: NodeId, finder: &Finder, metadata: &Metadata) -> Progress {
        let value = metadata.node(id).value;
        let outer = finder.outer(id, self.slot, metadata).and_then(|outer| self.progress.get(outer.index()));
        match outer.copied().unwrap_or(Progress::Spells(0)) {
            Progress::Holds => Progress::Holds,
            _ if self.accepts(value) => Progress::Holds,
            Progress::Spells(length) if self.is_path => {
                match self.text[length as usize..].strip_prefix(&value.to_string()) {
                    Some("") => Progress::Holds,
                    Some(rest) if rest.starts_with('/') => Progress::Spells((self.text.len() - rest.len() + 1) as u32),
                    _ => Progress::Fails,
                }
            }
            _ => Progress::Fails,
        }
    }

    #[inline]
    fn accepts(&self, value: Value<'_>) -> bool {
        let wanted = match value.value_type() {
            Type::String => Some(Value::String(self.text.as_bytes())),
            Type::Addr | Type::Ptr => {
                let address = u64::from_str_radix(self.text.trim_start_matches("0x"), 16).ok();
                address.map(|bits| Value::from_parts(value.value_type(), bits, &[]))
            }
            Type::Type => Type::from_name(self.text.as_bytes()).map(Value::Type),
            Type::Usr => return self.comparison == Comparison::Equal && value.to_string() == self.text,
            _ => self.number,
        };
        let is_nan = matches!(value, Value::Double(number) if number.is_nan());
        wanted.is_some_and(|wanted| match (self.comparison, value.compare(wanted)) {
            (Comparison::Equal | Comparison::LessOrEqual | Comparison::GreaterOrEqual, Ordering::Equal) => true,
            (Comparison::Less | Comparison::LessOrEqual, Ordering::Less) => true,
            (Comparison::Greater | Comparison::GreaterOrEqual, Ordering::Greater) => !is_nan,
            _ => false,
        })
    }

    /// Whether all records of one shape get the same answer, given where that shape has each value.
    pub fn is_settled(&self, places: &[ValueLocation], is_computed: &[bool]) -> bool {
        !is_computed[self.slot]
            && (self.comparison == Comparison::Exists || !matches!(places[self.slot], ValueLocation::Immediate { .. }))
    }

    #[inline]
    pub fn passes(&self, variables: &Variables<'_>) -> bool {
        let holds = match variables.places[self.slot] {
            ValueLocation::Missing => false,
            _ if self.comparison == Comparison::Exists => true,
            _ => match variables.outside_tree(self.slot) {
                Some(value) => self.accepts(value),
                None => (variables.record.nodes.iter())
                    .filter_map(|&branch| variables.finder.innermost(branch, self.slot))
                    .any(|found| self.progress[found.index()] == Progress::Holds),
            },
        };
        holds != self.inverted
    }
}
