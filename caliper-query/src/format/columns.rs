//! The columns of a table or tree: which there are, how wide, and what each row has in them.

use caliper_format::text::push_rounded;
use caliper_format::{Metadata, NodeId, Record, Type};
use hashbrown::HashMap;

use super::fields::{Content, Field, Selection, Shapes};
use super::grid;

/// How the table and tree formats differ in their columns.
#[derive(Clone, Copy)]
pub(super) struct Style {
    /// The tree's way: only an attribute's innermost value, addresses to the right, and columns in the order in
    /// which their attributes were defined, not as they come.
    pub is_tree: bool,
    pub shows_incidental: bool,
    pub width_limit: usize,
}

struct Column {
    title: String,
    widest: usize,
    /// The attribute of its first value.
    attribute: Option<NodeId>,
}

pub(super) struct Columns<'a> {
    selection: &'a Selection,
    metadata: &'a Metadata,
    style: Style,
    columns: Vec<Column>,
    by_name: HashMap<(Option<usize>, &'a str), usize>,
    /// The columns from left to right.
    order: Vec<usize>,
    /// Each column's content, for each shape. Columns that a later shape adds are missing at the end.
    shapes: Shapes<Vec<Option<Content>>>,
    text: Vec<u8>,
}

impl<'a> Columns<'a> {
    pub fn new(selection: &'a Selection, metadata: &'a Metadata, style: Style) -> Self {
        let mut columns = Columns {
            selection,
            metadata,
            style,
            columns: Vec::new(),
            by_name: HashMap::new(),
            order: Vec::new(),
            shapes: Shapes::default(),
            text: Vec::new(),
        };
        for (number, selected) in selection.named.iter().enumerate().filter(|_| !selection.has_everything()) {
            columns.by_name.insert((Some(number), &selected.name), number);
            columns.columns.push(Column { title: selected.label().to_owned(), widest: 0, attribute: None });
        }
        columns
    }

    fn column_of(&mut self, field: &Field<'a>) -> usize {
        let number = *self.by_name.entry((field.selected, field.name)).or_insert(self.columns.len());
        if number == self.columns.len() {
            self.columns.push(Column { title: field.label.to_owned(), widest: 0, attribute: None });
        }
        let column = &mut self.columns[number];
        if column.attribute.is_none() {
            column.attribute = Some(field.attribute.first);
            let takes_alias =
                column.title == field.attribute.name && (self.style.is_tree || self.selection.has_everything());
            if let Some(alias) = self.metadata.described(field.attribute.id, Metadata::ALIAS).filter(|_| takes_alias) {
                column.title = alias.to_string();
            }
        }
        number
    }

    fn contents(&mut self, row: Record<'_>) -> Vec<Option<Content>> {
        let mut contents = Vec::new();
        for mut field in self.selection.fields(row, self.metadata) {
            if self.style.shows_incidental || !self.selection.is_incidental(&field) {
                let column = self.column_of(&field);
                if let (true, Content::Levels { nodes, .. }) = (self.style.is_tree, &mut field.content) {
                    nodes.drain(..nodes.len() - 1);
                }
                contents.resize(contents.len().max(column + 1), None);
                contents[column].get_or_insert(field.content);
            }
        }
        contents
    }

    /// Adds the columns that a row has.
    pub fn notice(&mut self, row: Record<'_>) {
        let mut shapes = std::mem::take(&mut self.shapes);
        shapes.get(row, || self.contents(row));
        self.shapes = shapes;
    }

    /// Makes room for a row, and says whether it has anything to show.
    pub fn measure(&mut self, row: Record<'_>) -> bool {
        let (mut shapes, mut has_text) = (std::mem::take(&mut self.shapes), false);
        for (column, content) in shapes.get(row, || self.contents(row)).iter().enumerate() {
            self.text.clear();
            content.iter().for_each(|content| content.push(row, self.metadata, push_rounded, &mut self.text));
            self.columns[column].widest = self.columns[column].widest.max(grid::width(&self.text));
            has_text |= !self.text.is_empty();
        }
        self.shapes = shapes;
        has_text
    }

    /// Appends the headings. All rows must have been measured.
    pub fn push_headings(&mut self, out: &mut Vec<u8>) {
        self.order = (0..self.columns.len()).collect();
        if self.style.is_tree && self.selection.has_everything() {
            self.order.sort_by_key(|&column| self.columns[column].attribute);
        }
        for column in &mut self.columns {
            let widest = column.widest.max(grid::width(column.title.as_bytes()));
            column.widest = grid::column_width(widest, self.style.width_limit);
        }
        for column in self.order.iter().map(|&column| &self.columns[column]) {
            grid::push_cell(out, column.title.as_bytes(), column.widest, false);
        }
        out.push(b'\n');
    }

    pub fn push_row(&mut self, row: Record<'_>, out: &mut Vec<u8>) {
        let mut shapes = std::mem::take(&mut self.shapes);
        let contents = shapes.get(row, || self.contents(row));
        for &column in &self.order {
            self.text.clear();
            let content = contents.get(column).and_then(Option::as_ref);
            content.iter().for_each(|content| content.push(row, self.metadata, push_rounded, &mut self.text));
            let value_type = content.and_then(|content| match content.single(row, self.metadata) {
                Some(value) => Some(value.value_type()),
                None => self.columns[column].attribute.map(|id| self.metadata.attribute(id).value_type),
            });
            let is_number =
                value_type.is_some_and(|found| found.is_number() || found == Type::Addr && self.style.is_tree);
            grid::push_cell(out, &self.text, self.columns[column].widest, is_number);
        }
        self.shapes = shapes;
    }
}
