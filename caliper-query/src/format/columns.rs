//! The columns of a table or tree: which there are, how wide, and what each row has in them.

use caliper_format::text::{printable, push_rounded};
use caliper_format::{Metadata, NodeId, Record, Type};
use hashbrown::HashMap;

use super::abridge::Abridger;
use super::fields::{Content, Field, Selection, Shapes};
use super::grid;

/// How the table and tree formats differ in their columns.
#[derive(Clone, Copy, Debug)]
pub(super) struct Style {
    /// The tree's way: only an attribute's innermost value, addresses to the right, and columns in the order in
    /// which their attributes were defined, not as they come.
    pub is_tree: bool,
    pub shows_incidental: bool,
    pub width_limit: usize,
}

#[derive(Debug)]
struct Column {
    title: String,
    widest: usize,
    /// The attribute of its first value.
    attribute: Option<NodeId>,
}

/// The columns so far, and what puts a row's fields into them.
#[derive(Debug)]
struct Known {
    selection: Selection,
    abridger: Abridger,
    style: Style,
    columns: Vec<Column>,
    by_name: HashMap<(Option<usize>, String), usize>,
}

/// Each column's content, for one shape. Columns that a later shape adds are missing at the end.
type Contents = Vec<Option<Content>>;

#[derive(Debug)]
pub(super) struct Columns {
    known: Known,
    /// The columns from left to right.
    order: Vec<usize>,
    shapes: Shapes<Contents>,
    text: Vec<u8>,
}

impl Known {
    /// The rows of a tree differ in their paths, which are in no column, so most have one shape.
    #[inline]
    fn cached<'a>(&mut self, row: Record<'_>, metadata: &Metadata, shapes: &'a mut Shapes<Contents>) -> &'a Contents {
        shapes.look_at(row, |branch| self.selection.finder.finds_any(branch));
        shapes.get_noted(|| self.contents(row, metadata))
    }

    fn contents(&mut self, row: Record<'_>, metadata: &Metadata) -> (Contents, usize) {
        let Known { selection, abridger, style, columns, by_name } = self;
        let mut column_of = |field: &Field<'_>| {
            let number = *by_name.entry((field.selected, field.name.to_owned())).or_insert(columns.len());
            if number == columns.len() {
                columns.push(Column { title: field.label.to_owned(), widest: 0, attribute: None });
            }
            let column = &mut columns[number];
            if column.attribute.is_none() {
                column.attribute = Some(field.attribute.first);
                let takes_alias = column.title == field.attribute.name && (style.is_tree || selection.has_everything());
                if let Some(alias) = metadata.described(field.attribute.id, Metadata::ALIAS).filter(|_| takes_alias) {
                    column.title = alias.to_string();
                }
            }
            number
        };
        let (mut contents, mut bytes) = (Vec::new(), 0);
        for mut field in selection.abridged_fields(row, metadata, abridger) {
            if style.shows_incidental || !selection.is_incidental(&field) {
                let column = column_of(&field);
                if let (true, Content::Levels { nodes, .. }) = (style.is_tree, &mut field.content) {
                    nodes.drain(..nodes.len() - 1);
                }
                bytes += field.content.bytes();
                contents.resize(contents.len().max(column + 1), None);
                contents[column].get_or_insert(field.content);
            }
        }
        bytes += size_of_val(&contents[..]);
        (contents, bytes)
    }
}

impl Columns {
    pub fn new(selection: Selection, style: Style) -> Self {
        let abridger = match style.width_limit {
            _ if style.is_tree => Abridger::keeping(1),
            0 => Abridger::default(),
            // Each level takes a cell at least, so the rest is among what a cell leaves out.
            width => Abridger::keeping(grid::column_width(width, 0) / 2 + 2),
        };
        let (mut columns, mut by_name) = (Vec::new(), HashMap::new());
        for (number, selected) in selection.named.iter().enumerate().filter(|_| !selection.has_everything()) {
            by_name.insert((Some(number), selected.name.clone()), number);
            columns.push(Column { title: selected.label().to_owned(), widest: 0, attribute: None });
        }
        let known = Known { selection, abridger, style, columns, by_name };
        Columns { known, order: Vec::new(), shapes: Shapes::default(), text: Vec::new() }
    }

    pub fn catch_up(&mut self, metadata: &Metadata) {
        self.known.selection.finder.catch_up(metadata);
    }

    /// Adds the columns that a row has, unless SELECT has settled which there are.
    pub fn notice(&mut self, row: Record<'_>, metadata: &Metadata) {
        if self.known.selection.has_everything() {
            self.known.cached(row, metadata, &mut self.shapes);
        }
    }

    /// Whether a row has anything to show.
    pub fn has_text(&mut self, row: Record<'_>, metadata: &Metadata) -> bool {
        self.known.cached(row, metadata, &mut self.shapes).iter().flatten().any(|content| {
            self.text.clear();
            content.push(row, metadata, push_rounded, &mut self.text);
            !self.text.is_empty()
        })
    }

    /// Makes room for a row, and says whether it has anything to show.
    pub fn measure(&mut self, row: Record<'_>, metadata: &Metadata) -> bool {
        let (contents, mut has_text) = (self.known.cached(row, metadata, &mut self.shapes), false);
        for (column, content) in self.known.columns.iter_mut().zip(contents) {
            self.text.clear();
            content.iter().for_each(|content| content.push(row, metadata, push_rounded, &mut self.text));
            column.widest = column.widest.max(grid::width(&self.text));
            has_text |= !self.text.is_empty();
        }
        has_text
    }

    /// Appends the headings. All rows must have been measured.
    pub fn push_headings(&mut self, out: &mut Vec<u8>) {
        let Known { selection, style, columns, .. } = &mut self.known;
        self.order = (0..columns.len()).collect();
        if style.is_tree && selection.has_everything() {
            self.order.sort_by_key(|&column| columns[column].attribute);
        }
        for &number in &self.order {
            let Column { title, widest, .. } = &mut columns[number];
            let title = printable(title);
            *widest = grid::column_width(grid::width(title.as_bytes()).max(*widest), style.width_limit);
            grid::push_cell(out, title.as_bytes(), *widest, false);
        }
        out.push(b'\n');
    }

    pub fn push_row(&mut self, row: Record<'_>, metadata: &Metadata, out: &mut Vec<u8>) {
        let contents = self.known.cached(row, metadata, &mut self.shapes);
        let Known { style, columns, .. } = &self.known;
        for &column in &self.order {
            self.text.clear();
            let content = contents.get(column).and_then(Option::as_ref);
            content.iter().for_each(|content| content.push(row, metadata, push_rounded, &mut self.text));
            let value_type = content.and_then(|content| match content.single(row, metadata) {
                Some(value) => Some(value.value_type()),
                None => columns[column].attribute.map(|id| metadata.attribute(id).value_type),
            });
            let is_number = value_type.is_some_and(|found| found.is_number() || found == Type::Addr && style.is_tree);
            if self.text.len() > columns[column].widest
                && columns[column].attribute.is_some_and(|id| grid::names_functions(id, metadata))
            {
                grid::drop_arguments(&mut self.text, columns[column].widest);
            }
            grid::push_cell(out, &self.text, columns[column].widest, is_number);
        }
    }
}
