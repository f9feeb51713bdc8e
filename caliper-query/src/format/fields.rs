//! The fields that a record shows, and a cache for what formats make of them.
//!
//! Which fields there are depends only on a record's *shape*: its branches, and the attributes and types of its
//! immediate values. Traces have few shapes, so formats do their general work once for each.

use caliper_format::text::push_exact;
use caliper_format::{Attribute, Metadata, NodeId, Properties, Record, Tree, Value, names};
use hashbrown::HashMap;

use super::abridge::{Abridger, name_of};
use crate::finder::{Finder, ValueLocation, Wanted, scaled};
use crate::{PATH, Query, Selected};

/// Where a field's content is.
#[derive(Clone, Debug)]
pub(super) enum Content {
    /// Nodes of the record's branch with this position, outermost first.
    Levels {
        branch: usize,
        nodes: Vec<NodeId>,
    },
    Immediate {
        position: usize,
        factor: f64,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Field<'a> {
    /// The name that was asked for, or else the attribute's.
    pub name: &'a str,
    pub label: &'a str,
    /// For several levels, the innermost one's.
    pub attribute: &'a Attribute,
    /// The position in SELECT, if the field is named there.
    pub selected: Option<usize>,
    pub content: Content,
}

impl Content {
    /// The one value of a field that has no more.
    #[inline]
    pub fn single<'a>(&self, record: Record<'a>, metadata: &'a Metadata) -> Option<Value<'a>> {
        match *self {
            Content::Immediate { position, factor } => Some(scaled(record.value(position), factor)),
            Content::Levels { ref nodes, .. } => (nodes.len() == 1).then(|| metadata.node(nodes[0]).value),
        }
    }

    /// What it takes on the heap.
    pub fn bytes(&self) -> usize {
        if let Content::Levels { nodes, .. } = self { size_of_val(&nodes[..]) } else { 0 }
    }

    /// Appends the text, with `/` between levels.
    pub fn push(&self, record: Record<'_>, metadata: &Metadata, push: fn(&mut Vec<u8>, Value<'_>), out: &mut Vec<u8>) {
        match self {
            Content::Levels { nodes, .. } => push_levels(nodes, metadata, push, out),
            _ => self.single(record, metadata).into_iter().for_each(|value| push(out, value)),
        }
    }
}

fn push_levels(nodes: &[NodeId], metadata: &Metadata, push: fn(&mut Vec<u8>, Value<'_>), out: &mut Vec<u8>) {
    for (level, &id) in nodes.iter().enumerate() {
        if level > 0 {
            out.push(b'/');
        }
        push(out, metadata.node(id).value);
    }
}

/// The exact text of several levels.
pub(super) fn joined(nodes: &[NodeId], metadata: &Metadata) -> String {
    let mut text = Vec::new();
    push_levels(nodes, metadata, push_exact, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// The columns of a query.
#[derive(Debug)]
pub(super) struct Selection {
    pub named: Vec<Selected>,
    slots: Vec<usize>,
    /// The slot of what `*` stands for.
    pub rest: Option<usize>,
    pub finder: Finder,
    shows_globals: bool,
    /// For finding out whether a row has any field.
    abridger: Abridger,
}

impl Selection {
    /// `*` stands for whatever `query` does not exclude and `apart` does not name.
    pub fn new(query: &Query, named: Vec<Selected>, everything: bool, apart: &[String]) -> Selection {
        let mut finder = Finder::default();
        let slots = named.iter().map(|selected| finder.slot(Wanted::name(&selected.name))).collect();
        let rest = everything.then(|| finder.slot(Wanted::NoneOf([&query.excluded[..], apart].concat())));
        Selection { named, slots, rest, finder, shows_globals: query.shows_globals, abridger: Abridger::keeping(1) }
    }

    /// What SELECT says.
    pub fn of(query: &Query) -> Selection {
        Selection::new(query, query.selected.clone(), query.selects_everything(), &[])
    }

    pub fn has_field(&mut self, record: Record<'_>, metadata: &Metadata, counts_incidental: bool) -> bool {
        let mut abridger = std::mem::take(&mut self.abridger);
        let fields = self.abridged_fields(record, metadata, &mut abridger);
        let has_any = fields.iter().any(|field| counts_incidental || !self.is_incidental(field));
        self.abridger = abridger;
        has_any
    }

    pub fn has_everything(&self) -> bool {
        self.rest.is_some()
    }

    /// Whether a field is of the kind that most formats show only when it is named.
    pub fn is_incidental(&self, field: &Field<'_>) -> bool {
        field.selected.is_none() && self.hides(field.attribute)
    }

    fn hides(&self, Attribute { properties, .. }: &Attribute) -> bool {
        properties.has(Properties::HIDDEN) || properties.has(Properties::GLOBAL) && !self.shows_globals
    }

    /// Whether `*` gives a field that is not incidental for an attribute that it stands for.
    pub fn adds(&self, attribute: &Attribute) -> bool {
        !self.hides(attribute) && !self.is_named(attribute)
    }

    /// The record's fields: its leading values, its branches (each from the inside out), and its other values.
    pub fn fields<'a>(&'a self, record: Record<'_>, metadata: &'a Metadata) -> Vec<Field<'a>> {
        self.abridged_fields(record, metadata, &mut Abridger::default())
    }

    /// The same, with the levels that `abridger` keeps. It must not serve another selection.
    pub fn abridged_fields<'a>(
        &'a self,
        record: Record<'_>,
        metadata: &'a Metadata,
        abridger: &mut Abridger,
    ) -> Vec<Field<'a>> {
        let mut fields = self.unnamed_fields(record, metadata, abridger);
        let mut places = vec![ValueLocation::Missing; self.finder.slot_count()];
        self.finder.locate(record, metadata, &mut places);
        let attributes: Vec<_> = record.value_types().map(|(attribute, _)| attribute).collect();
        for (number, (selected, &slot)) in self.named.iter().zip(&self.slots).enumerate() {
            let field = |attribute, content| Field {
                name: &selected.name,
                label: selected.label(),
                attribute: metadata.attribute(attribute),
                selected: Some(number),
                content,
            };
            if let ValueLocation::Immediate { position, factor } = places[slot] {
                fields.push(field(attributes[position], Content::Immediate { position, factor }));
                continue;
            }
            let levels =
                record.nodes.iter().map(|&id| abridger.levels((&self.finder, slot), id, |_| NodeId::NAME, metadata));
            let mut found: Vec<_> = levels.enumerate().filter(|(_, nodes)| !nodes.is_empty()).collect();
            if selected.name == PATH && found.len() > 1 {
                found = vec![(found[0].0, found.iter().rev().flat_map(|(_, nodes)| nodes).copied().collect())];
            }
            for (branch, nodes) in found {
                fields.push(field(metadata.node(nodes[nodes.len() - 1]).attribute, Content::Levels { branch, nodes }));
            }
        }
        fields.sort_by_key(|field| match field.content {
            Content::Immediate { position, .. } => (if position < record.leading { 0 } else { 2 }, position, 0),
            Content::Levels { branch, ref nodes } => (1, branch, u32::MAX - nodes[nodes.len() - 1].0),
        });
        fields
    }

    fn unnamed_fields<'a>(
        &'a self,
        record: Record<'_>,
        metadata: &'a Metadata,
        abridger: &mut Abridger,
    ) -> Vec<Field<'a>> {
        let Some(rest) = self.rest else { return Vec::new() };
        let field = |attribute, content| {
            let attribute = metadata.attribute(attribute);
            (!self.is_named(attribute)).then(|| Field {
                name: &attribute.name,
                label: &attribute.name,
                attribute,
                selected: None,
                content,
            })
        };
        let mut fields = Vec::new();
        for (branch, &id) in record.nodes.iter().enumerate() {
            let name_of = |id: &NodeId| name_of(*id, metadata);
            let levels = abridger.levels((&self.finder, rest), id, name_of, metadata);
            for nodes in levels.chunk_by(|left, right| name_of(left) == name_of(right)) {
                let attribute = metadata.node(nodes[nodes.len() - 1]).attribute;
                fields.extend(field(attribute, Content::Levels { branch, nodes: nodes.to_vec() }));
            }
        }
        for (position, (attribute, _)) in record.value_types().enumerate() {
            if self.finder.answers(attribute, metadata).iter().any(|(slot, _)| *slot == rest) {
                fields.extend(field(attribute, Content::Immediate { position, factor: 1.0 }));
            }
        }
        fields
    }

    /// Whether SELECT has this attribute's very name, so that `*` leaves it out.
    fn is_named(&self, attribute: &Attribute) -> bool {
        self.named.iter().any(|selected| selected.name == attribute.name)
    }

    /// The slot in which a field was found.
    pub fn slot_of(&self, field: &Field<'_>) -> usize {
        field.selected.map(|number| self.slots[number]).or(self.rest).expect("a field is named, or comes from *")
    }

    /// Whether SELECT names this attribute, in either generation.
    pub fn names(&self, attribute: &Attribute) -> bool {
        self.named.iter().any(|selected| names::means(&selected.name, &attribute.name))
    }
}

/// What a format has worked out for each shape. Each has a number, in the order in which they came.
#[derive(Debug)]
pub(super) struct Shapes<T> {
    numbers: HashMap<Vec<u32>, usize>,
    pub known: Vec<T>,
    shape: Vec<u32>,
    /// The shape before that, and its number.
    latest: (Vec<u32>, usize),
    /// What those from [`Shapes::get`] take.
    bytes: usize,
}

impl<T> Default for Shapes<T> {
    fn default() -> Self {
        Shapes { numbers: HashMap::new(), known: Vec::new(), shape: Vec::new(), latest: (Vec::new(), 0), bytes: 0 }
    }
}

impl<T> Shapes<T> {
    /// Notes a record's shape, in which all branches that are not `shown` count as the same.
    #[inline]
    pub fn look_at(&mut self, record: Record<'_>, is_shown: impl Fn(NodeId) -> bool) {
        self.shape.clear();
        self.shape.extend([record.leading as u32, record.nodes.len() as u32]);
        self.shape.extend(record.nodes.iter().map(|&id| if is_shown(id) { id.0 } else { u32::MAX }));
        self.shape.extend(record.value_types().map(|(attribute, _)| attribute.0));
        self.shape.extend(record.value_types().map(|(_, value_type)| value_type as u32));
    }

    fn number_of_noted(&mut self, make: impl FnOnce() -> T) -> usize {
        if self.shape != self.latest.0 {
            self.latest.1 = *self.numbers.entry_ref(&self.shape[..]).or_insert_with(|| {
                self.known.push(make());
                self.known.len() - 1
            });
            std::mem::swap(&mut self.shape, &mut self.latest.0);
        }
        self.latest.1
    }

    pub fn number(&mut self, record: Record<'_>, make: impl FnOnce() -> T) -> usize {
        self.look_at(record, |_| true);
        self.number_of_noted(make)
    }

    /// For callers that keep no numbers: old shapes are forgotten, so that memory stays bounded. `make` also says about
    /// how many bytes its result takes.
    #[inline]
    pub fn get(&mut self, record: Record<'_>, make: impl FnOnce() -> (T, usize)) -> &T {
        self.look_at(record, |_| true);
        self.get_noted(make)
    }

    /// The same, once after each [`Shapes::look_at`].
    #[inline]
    pub fn get_noted(&mut self, make: impl FnOnce() -> (T, usize)) -> &T {
        if self.known.len() == 4096 || self.bytes > 16 << 20 {
            self.clear();
        }
        let mut bytes = 0;
        let number = self.number_of_noted(|| {
            let (made, size) = make();
            bytes = size;
            made
        });
        self.bytes += bytes;
        &self.known[number]
    }

    pub fn clear(&mut self) {
        self.known.clear();
        self.numbers.clear();
        self.latest.0.clear();
        self.bytes = 0;
    }
}
