//! Finds what the names of a query mean in a record.
//!
//! A name means the attribute that has it. Failing that, it means one that is displayed under it, or its namesake in
//! the other generation of names. Each node's answers are derived once from its parent's, so the cost of a lookup
//! does not grow with the depth of the tree.

use caliper_format::{Attribute, Metadata, NodeId, Properties, Record, Tree, Value, names};

use crate::PATH;

/// What to look for.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    /// Whatever one of these names means.
    AnyOf(Vec<String>),
    /// Whatever none of them means.
    NoneOf(Vec<String>),
}

impl Wanted {
    /// Whatever this name means.
    pub fn name(name: &str) -> Wanted {
        Wanted::AnyOf(vec![name.to_owned()])
    }
}

/// How an attribute answers to a name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Match {
    /// It has this very name, which goes before any stand-in.
    pub is_own: bool,
    /// Converts its values to the unit that the name implies.
    pub factor: f64,
    /// It is `region` standing in for a classic name, which it does only where the branch has no classic name.
    pub yields: bool,
}

const OWN: Match = Match { is_own: true, factor: 1.0, yields: false };

/// `alias` and `unit` are from the attribute's metadata.
fn matching(name: &str, attribute: &Attribute, [alias, unit]: [Option<&[u8]>; 2]) -> Option<Match> {
    if name == attribute.name || name == PATH && attribute.properties.has(Properties::NESTED) {
        return Some(OWN);
    }
    if alias == Some(name.as_bytes()) {
        return Some(Match { is_own: false, ..OWN });
    }
    let factor = names::stand_in(name, &attribute.name, unit)?;
    Some(Match { is_own: false, factor, yields: names::is_classic_region(name) })
}

/// A time in another unit. Nanoseconds are whole, and the larger units are not.
#[inline]
pub(crate) fn scaled(value: Value<'_>, factor: f64) -> Value<'_> {
    match value.as_double() {
        Some(number) if factor > 1.0 && number >= 0.0 => Value::Uint((number * factor).round() as u64),
        Some(number) if factor > 1.0 => Value::Double(number * factor),
        // Dividing by 1e9 gives the nearest double, which multiplying by 1e-9 does not.
        Some(number) if factor < 1.0 => Value::Double(number / factor.recip().round()),
        _ => value,
    }
}

/// Where a record has a value.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u64)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum ValueLocation {
    Missing,
    Immediate { position: usize, factor: f64 },
    Node(NodeId),
    Computed(Value<'static>),
}

impl ValueLocation {
    /// The value that is there.
    #[inline(always)]
    pub fn value<'a>(&self, record: Record<'a>, metadata: &'a Metadata) -> Option<Value<'a>> {
        match *self {
            ValueLocation::Immediate { position, factor: 1.0 } => Some(record.value(position)),
            ValueLocation::Missing => None,
            ValueLocation::Computed(value) => Some(value),
            _ => self.indirect_value(record, metadata),
        }
    }

    #[inline(never)]
    fn indirect_value<'a>(&self, record: Record<'a>, metadata: &'a Metadata) -> Option<Value<'a>> {
        match *self {
            ValueLocation::Immediate { position, factor } => Some(scaled(record.value(position), factor)),
            ValueLocation::Node(id) => Some(metadata.node(id).value),
            _ => None,
        }
    }
}

/// The answers for a list of things that are wanted. Each has a *slot*: its position in the list.
#[derive(Debug, Default)]
pub struct Finder {
    wanted: Vec<Wanted>,
    /// By attribute: the slots that it answers to, and whether it has a classic name of regions.
    attributes: Vec<(Vec<(usize, Match)>, bool)>,
    /// By slot and then node: the innermost answer in the node's branch. A slot with no answer in the tree has none.
    in_tree: Vec<Option<Vec<Option<NodeId>>>>,
    /// By node: whether its branch has a classic name of regions.
    classic: Vec<bool>,
    /// The slots that yield to classic names.
    yielding: Vec<bool>,
}

impl Finder {
    /// The slot of something that is wanted. All must be added before the first [`Finder::catch_up`].
    pub fn slot(&mut self, wanted: Wanted) -> usize {
        self.wanted.iter().position(|known| *known == wanted).unwrap_or_else(|| {
            self.wanted.push(wanted);
            self.in_tree.push(None);
            self.yielding.push(false);
            self.wanted.len() - 1
        })
    }

    /// How many slots there are.
    pub fn slot_count(&self) -> usize {
        self.wanted.len()
    }

    /// Learns the attributes and nodes that are new.
    pub fn catch_up(&mut self, metadata: &Metadata) {
        if self.wanted.is_empty() {
            return;
        }
        for attribute in &metadata.attributes()[self.attributes.len()..] {
            let described =
                [Metadata::ALIAS, "time.unit"].map(|key| Some(metadata.described(attribute.id, key)?.parts().2));
            let any_of = |listed: &[String]| {
                listed.iter().filter_map(|name| matching(name, attribute, described)).max_by_key(|found| found.is_own)
            };
            let answers = self.wanted.iter().enumerate().filter_map(|(slot, wanted)| match wanted {
                Wanted::AnyOf(listed) => Some((slot, any_of(listed)?)),
                Wanted::NoneOf(listed) => any_of(listed).is_none().then_some((slot, OWN)),
            });
            self.attributes.push((answers.collect(), names::is_classic_region(&attribute.name)));
        }
        for id in (self.classic.len()..metadata.node_count()).map(|index| NodeId(index as u32)) {
            self.learn_node(id, metadata);
        }
    }

    fn learn_node(&mut self, id: NodeId, metadata: &Metadata) {
        // The fixed nodes come before their own attributes, and no record refers to them.
        let parent = metadata.node(id).parent.filter(|parent| *parent < id);
        let (answers, is_classic) = &self.attributes[metadata.attribute(metadata.node(id).attribute).index];
        let was_classic = parent.is_some_and(|parent| self.classic[parent.index()]);
        self.classic.push(was_classic || *is_classic);
        for (column, yielding) in self.in_tree.iter_mut().zip(&self.yielding) {
            if let Some(column) = column {
                let is_reset = *yielding && *is_classic && !was_classic;
                column.push(parent.filter(|_| !is_reset).and_then(|parent| column[parent.index()]));
            }
        }
        for &(slot, found) in answers.iter().filter(|(_, found)| !(found.yields && was_classic)) {
            self.yielding[slot] |= found.yields;
            self.in_tree[slot].get_or_insert_with(|| vec![None; id.index() + 1])[id.index()] = Some(id);
        }
    }

    /// The slots that an attribute answers to.
    #[inline]
    pub fn answers(&self, attribute: NodeId, metadata: &Metadata) -> &[(usize, Match)] {
        self.attributes.get(metadata.attribute(attribute).index).map_or(&[], |(answers, _)| answers)
    }

    /// Whether this node is the first of its branch with a classic name of regions.
    pub fn turns_classic(&self, id: NodeId, metadata: &Metadata) -> bool {
        let is_classic = |id: NodeId| self.classic.get(id.index()) == Some(&true);
        is_classic(id) && !metadata.node(id).parent.is_some_and(is_classic)
    }

    /// The innermost node of a branch that answers to a slot.
    #[inline]
    pub fn innermost(&self, branch: NodeId, slot: usize) -> Option<NodeId> {
        self.in_tree[slot].as_ref()?[branch.index()]
    }

    /// Whether any node of a branch answers to any slot.
    #[inline]
    pub fn finds_any(&self, branch: NodeId) -> bool {
        self.in_tree.iter().flatten().any(|column| column[branch.index()].is_some())
    }

    /// The next node above `found` that answers to the same slot.
    pub fn outer(&self, found: NodeId, slot: usize, metadata: &Metadata) -> Option<NodeId> {
        let outer = self.innermost(metadata.node(found).parent?, slot)?;
        let has_yielded = self.yielding[slot] && self.classic[found.index()] && !self.classic[outer.index()];
        let is_own =
            || self.answers(metadata.node(outer).attribute, metadata).iter().any(|a| a.0 == slot && !a.1.yields);
        (!has_yielded || is_own()).then_some(outer)
    }

    /// The nodes of a branch that answer to a slot, innermost first.
    pub fn outward(&self, branch: NodeId, slot: usize, metadata: &Metadata) -> impl Iterator<Item = NodeId> {
        std::iter::successors(self.innermost(branch, slot), move |&found| self.outer(found, slot, metadata))
    }

    /// Fills in where the record has each slot's value. Of several values in the tree, that is the innermost, and
    /// of several outside it the first.
    #[inline]
    pub fn locate(&self, record: Record<'_>, metadata: &Metadata, places: &mut [ValueLocation]) {
        for (place, column) in places.iter_mut().zip(&self.in_tree) {
            let found =
                column.as_ref().and_then(|column| record.nodes.iter().find_map(|branch| column[branch.index()]));
            *place = found.map_or(ValueLocation::Missing, ValueLocation::Node);
        }
        for (position, (attribute, _)) in record.value_types().enumerate().rev() {
            for &(slot, found) in self.answers(attribute, metadata) {
                if found.is_own || matches!(places[slot], ValueLocation::Missing) {
                    places[slot] = ValueLocation::Immediate { position, factor: found.factor };
                }
            }
        }
    }
}
