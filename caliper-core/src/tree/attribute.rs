//! Attributes, and those that the API's own marks use. They are never freed, and any thread may read them.

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use caliper_format::names::{self, Generation};
use caliper_format::{NodeId, Properties, Scope, Type, Value};

use super::{Node, SharedTree};
use crate::clock::{Clock, Rate, TimeUnit};

/// A key of the blackboard.
#[derive(Debug)]
pub struct Attribute {
    /// The node that holds the name.
    pub node: &'static Node,
    /// Its number among the attributes, counting from 0.
    pub index: u32,
    /// The name, up to any NUL in it.
    pub c_name: &'static CStr,
    /// The name, with bytes that are not UTF-8 spelled `\xHH`.
    pub name: String,
    /// The type of its values.
    pub value_type: Type,
    /// Its flags, always with a scope.
    pub properties: Properties,
    /// For a time that snapshots hold in ticks, the unit in which it is written.
    pub time_unit: Option<TimeUnit>,
    /// Whether the end of a value counts as a visit. That of a runtime's construct would add to the region around it.
    pub has_visits: AtomicBool,
    /// For `region` and its kinds `function`, `annotation` and `statement`: the index of `region`.
    pub(crate) family: OnceLock<u32>,
    /// `event.begin#name`, `event.set#name` and `event.end#name`.
    pub(crate) event_attributes: [OnceLock<&'static Attribute>; 3],
}

impl Attribute {
    /// The id that records use.
    #[inline]
    pub fn id(&self) -> NodeId {
        self.node.id
    }

    /// Whether all of these flags are set.
    #[inline]
    pub fn has(&self, flags: Properties) -> bool {
        self.properties.has(flags)
    }

    /// See the field.
    #[inline]
    pub fn has_visits(&self) -> bool {
        self.has_visits.load(Ordering::Relaxed)
    }

    /// Whether one value serves all threads.
    #[inline]
    pub fn is_process_wide(&self) -> bool {
        self.properties.scope() == Some(Scope::Process)
    }

    /// Whether it is nested, or is `region` or a kind of that: whether its values may close or replace another's.
    pub(crate) fn is_region(&self) -> bool {
        self.has(Properties::NESTED) || self.family.get().is_some()
    }

    /// If its values are in the tree and not hidden: which of a snapshot's `Tips` they lie under.
    #[inline]
    pub(crate) fn tip_position(&self) -> usize {
        2 * usize::from(self.is_process_wide()) + usize::from(self.has(Properties::UNALIGNED))
    }

    /// A value from a snapshot as it is written: ticks become time.
    #[inline]
    pub fn finished<'v>(&self, value: Value<'v>, rate: &Rate) -> Value<'v> {
        match (value, self.time_unit) {
            (Value::Uint(ticks), Some(unit)) => rate.convert(ticks, unit),
            _ => value,
        }
    }

    /// The reverse: a value that the program gives as buffers hold it.
    #[inline]
    pub(crate) fn buffered<'v>(&self, value: Value<'v>, clock: &Clock) -> Value<'v> {
        match self.time_unit.and_then(|unit| Some((unit, value.converted(Type::Double)?))) {
            Some((unit, Value::Double(time))) => Value::Uint(clock.rate().to_ticks(time, unit)),
            _ => value,
        }
    }

    /// Whether asking for this attribute finds values of `other`: `region` finds those of its classic kinds.
    pub fn includes(&self, other: &Attribute) -> bool {
        self.index == other.index || other.family.get() == Some(&self.index)
    }

    /// Whether ending this attribute can close a value of `other`. All kinds of `region` close each other.
    pub(crate) fn closes(&self, other: &Attribute) -> bool {
        self.family_index() == other.family_index()
    }

    /// The index of the attribute that this is a kind of, or else its own.
    pub(crate) fn family_index(&self) -> u32 {
        self.family.get().copied().unwrap_or(self.index)
    }

    /// The value that the attribute's metadata gives to `key`.
    pub fn described(&self, key: &Attribute) -> Option<Value<'static>> {
        self.node.branch().find(|node| node.attribute == key.id()).map(|node| node.value)
    }
}

/// The ways of marking a region. The numbers are those of the C headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum RegionKind {
    /// Any stretch of code.
    Annotation,
    /// A function's body.
    Function,
    /// One statement.
    Statement,
    /// A loop.
    Loop,
    /// A large part of the program. It has level 4.
    Phase,
    /// Communication. It has level 1.
    Communication,
}

impl RegionKind {
    /// The kind with this number.
    #[inline(always)]
    pub const fn from_number(number: u32) -> Option<RegionKind> {
        Some(match number {
            0 => Self::Annotation,
            1 => Self::Function,
            2 => Self::Statement,
            3 => Self::Loop,
            4 => Self::Phase,
            5 => Self::Communication,
            _ => return None,
        })
    }
}

/// The attributes whose [`Attribute::index`] is the same in every run, so that C can have it as a constant. Under the
/// current names, the last three indexes lead to `region`.
pub const FIXED_ATTRIBUTES: [&str; 15] = [
    "cali.attribute.name",
    "cali.attribute.type",
    "cali.attribute.prop",
    "class.aggregatable",
    "class.symboladdress",
    "class.memoryaddress",
    "class.iteration",
    "subscription_event",
    "loop",
    "region",
    "phase",
    "comm.region",
    "annotation",
    "function",
    "statement",
];

/// The attributes that every run has.
#[derive(Debug)]
pub struct Builtin {
    /// By [`RegionKind`].
    pub regions: [&'static Attribute; 6],
    /// `region`, in either generation of names.
    pub region: &'static Attribute,
    /// `region.count`: 1 in the snapshot at each end.
    pub region_count: &'static Attribute,
    /// `region.unfinished`: 1 in the snapshot at an end that the program did not mark itself.
    pub unfinished: &'static Attribute,
    /// `class.iteration`, the metadata of loop iterations.
    pub iteration_class: &'static Attribute,
}

impl Builtin {
    /// `loop`.
    pub fn loops(&self) -> &'static Attribute {
        self.regions[RegionKind::Loop as usize]
    }

    /// Whether an attribute holds the iterations of a loop.
    pub fn is_iteration(&self, attribute: &Attribute) -> bool {
        attribute.described(self.iteration_class).is_some()
    }

    /// Each index that leads to an attribute.
    pub(crate) fn indexes_of(&self, attribute: &Attribute) -> impl Iterator<Item = u32> + use<> {
        let has_aliases = attribute.index == self.region.index && self.regions[0].index == self.region.index;
        let kinds = FIXED_ATTRIBUTES.len() as u32 - 3..FIXED_ATTRIBUTES.len() as u32;
        kinds.filter(move |_| has_aliases).chain([attribute.index])
    }

    pub(crate) fn new(tree: &SharedTree, generation: Generation) -> Builtin {
        let plain =
            |name: &str, value_type, properties| tree.create_attribute(name.as_bytes(), value_type, properties, &[]);
        let class = |name| plain(name, Type::Bool, Properties::SKIP_EVENTS);
        let [.., iteration_class, _] = [
            "class.aggregatable",
            "class.symboladdress",
            "class.memoryaddress",
            "class.iteration",
            "subscription_event",
        ]
        .map(class);
        let nested = |name, level| plain(name, Type::String, Properties::NESTED | Properties::at_level(level));
        let [loops, region, phase, communication] =
            [("loop", 0), ("region", 0), ("phase", 4), ("comm.region", 1)].map(|(name, level)| nested(name, level));
        region.family.get_or_init(|| region.index);
        let [annotation, function, statement] = [names::ANNOTATION, names::FUNCTION, names::STATEMENT].map(|renamed| {
            let kind = nested(renamed.name(generation), 0);
            kind.family.get_or_init(|| region.index);
            if generation == Generation::Current {
                tree.add_index_for(kind);
            }
            kind
        });
        let count =
            |name| plain(name, Type::Uint, Properties::AS_VALUE | Properties::SKIP_EVENTS | Properties::AGGREGATABLE);
        Builtin {
            regions: [annotation, function, statement, loops, phase, communication],
            region,
            region_count: count("region.count"),
            unfinished: count("region.unfinished"),
            iteration_class,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fixed_attributes_have_their_indexes_in_both_generations() {
        for generation in [Generation::Classic, Generation::Current] {
            let tree = SharedTree::new(Vec::new(), Properties::THREAD);
            Builtin::new(&tree, generation);
            for (index, name) in (0..).zip(FIXED_ATTRIBUTES) {
                let expected = if generation == Generation::Current && index >= 12 { "region" } else { name };
                assert_eq!(tree.attribute_at(index).unwrap().name, expected);
            }
        }
    }
}
