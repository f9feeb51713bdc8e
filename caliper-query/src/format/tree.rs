//! The tree format. Nothing here recurses, because paths can be deeper than the call stack.

use std::io::{self, Write};

use caliper_format::text::push_rounded;
use caliper_format::{Metadata, NodeId, Record, Tree, Value};
use hashbrown::HashMap;

use super::columns::Columns;
use super::grid;
use crate::finder::{Finder, Wanted};
use crate::order::Column;
use crate::{OUTSIDE, Order};

#[derive(Default)]
struct Branch {
    label: Vec<u8>,
    depth: usize,
    parent: usize,
    children: Vec<usize>,
    rows: Vec<usize>,
}

/// The regions that rows lie in. Number 0 is the root, which is not shown, and a parent comes before its children.
struct Outline<'a> {
    branches: Vec<Branch>,
    by_label: HashMap<(usize, NodeId, Value<'a>), usize>,
    /// Where a node of the context tree leads from a branch.
    by_node: HashMap<(usize, NodeId), usize>,
    finder: Finder,
    metadata: &'a Metadata,
}

impl<'a> Outline<'a> {
    fn child(&mut self, parent: usize, attribute: NodeId, value: Value<'a>) -> usize {
        *self.by_label.entry((parent, self.metadata.attribute(attribute).first, value)).or_insert_with(|| {
            let mut branch = Branch { depth: self.branches[parent].depth + 1, parent, ..Branch::default() };
            push_rounded(&mut branch.label, value);
            let number = self.branches.len();
            self.branches[parent].children.push(number);
            self.branches.push(branch);
            number
        })
    }

    /// The branch that a row belongs to. What the record lists last is outermost.
    fn place(&mut self, row: Record<'a>) -> usize {
        let in_path: Vec<_> =
            row.values().filter(|(id, _)| !self.finder.answers(*id, self.metadata).is_empty()).collect();
        let mut branch =
            in_path.into_iter().rfold(0, |parent, (attribute, value)| self.child(parent, attribute, value));
        for &id in row.nodes.iter().rev() {
            let (start, mut new, mut next) = (branch, Vec::new(), self.finder.innermost(id, 0));
            while let Some(level) = next {
                if let Some(&known) = self.by_node.get(&(start, level)) {
                    branch = known;
                    break;
                }
                new.push(level);
                next = self.finder.outer(level, 0, self.metadata);
            }
            for level in new.into_iter().rev() {
                let node = self.metadata.node(level);
                branch = self.child(branch, node.attribute, node.value);
                self.by_node.insert((start, level), branch);
            }
        }
        branch
    }

    /// Sorts each branch's rows, and its children by the row in their subtree that goes first.
    fn sort(&mut self, column: &Column) {
        let mut leaders = vec![None; self.branches.len()];
        for (number, branch) in self.branches.iter_mut().enumerate().rev() {
            column.sort(&mut branch.rows, Some);
            column.sort(&mut branch.children, |child| leaders[child]);
            let own = branch.rows.iter().copied().find(|&row| column.has_value(row));
            let better = |left, right| if column.precedes(right, left) { right } else { left };
            leaders[number] = own.into_iter().chain(leaders[number]).reduce(better);
            leaders[branch.parent] = leaders[branch.parent].into_iter().chain(leaders[number]).reduce(better);
        }
    }
}

pub(super) struct Layout<'a> {
    pub path: &'a [String],
    pub order: &'a [Order],
    pub width_limit: usize,
    /// How many rows to show. If there is a limit, the rows must be in their order already.
    pub limit: usize,
}

pub(super) fn print<'a>(
    layout: &Layout<'_>,
    mut columns: Columns<'_>,
    rows: &[Record<'a>],
    metadata: &'a Metadata,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut finder = Finder::default();
    finder.slot(Wanted::AnyOf(layout.path.to_vec()));
    finder.catch_up(metadata);
    let mut outline = Outline {
        branches: vec![Branch::default()],
        by_label: HashMap::new(),
        by_node: HashMap::new(),
        finder,
        metadata,
    };
    let mut room = layout.limit;
    let shows_outside = layout.path.iter().any(|name| name == OUTSIDE);
    for (number, &row) in rows.iter().enumerate() {
        if room > 0
            && let branch @ 1.. = match outline.place(row) {
                0 if shows_outside => outline.child(0, NodeId::NAME, "(no region)".into()),
                branch => branch,
            }
        {
            outline.branches[branch].rows.push(number);
            columns.measure(row);
            room -= 1;
        }
    }
    // Without ORDER BY, Caliper shows the newest sibling first.
    outline.branches.iter_mut().for_each(|branch| branch.children.reverse());
    layout.order.iter().for_each(|order| outline.sort(&Column::new(order, rows, metadata)));

    let widest = outline.branches[1..].iter().map(|branch| 2 * (branch.depth - 1) + grid::width(&branch.label)).max();
    let width = grid::column_width(widest.unwrap_or(0), layout.width_limit);
    let mut text = Vec::new();
    grid::push_cell(&mut text, b"Path", width, false);
    columns.push_headings(&mut text);
    let mut waiting: Vec<_> = outline.branches[0].children.iter().rev().collect();
    while let Some(branch) = waiting.pop().map(|&number| &outline.branches[number]) {
        push_label(&mut text, &branch.label, branch.depth, width);
        for &row in &branch.rows {
            if branch.rows.len() > 1 {
                text.push(b'\n');
                push_label(&mut text, b" |-", branch.depth, width);
            }
            columns.push_row(rows[row], &mut text);
            super::drain(&mut text, out)?;
        }
        text.push(b'\n');
        waiting.extend(branch.children.iter().rev());
    }
    out.write_all(&text)
}

fn push_label(out: &mut Vec<u8>, label: &[u8], depth: usize, width: usize) {
    let indent = 2 * (depth - 1);
    let (indent, label) = if indent < width {
        (indent.min(width - 2), grid::shortened(label, width - indent))
    } else {
        (width - 2, b"..".into())
    };
    out.resize(out.len() + indent, b' ');
    grid::push_cell(out, &label, width - indent, false);
}
