//! The tree format. Nothing here recurses, because paths can be deeper than the call stack.

use std::hash::BuildHasher;
use std::io::{self, Write};

use caliper_format::text::push_rounded;
use caliper_format::{Metadata, NodeId, Record, Tree, Value};
use foldhash::fast::FixedState;
use hashbrown::{HashMap, HashTable};

use super::columns::{Columns, Style};
use super::fields::Selection;
use super::grid;
use super::spec::{Ending, Format, FormatSpec, Formatter, Intake, Parameter, drain};
use crate::finder::{Finder, ValueLocation, Wanted};
use crate::order::Column;
use crate::{NO_REGION, OUTSIDE, PATH, Query};

pub(super) static SPEC: FormatSpec = FormatSpec {
    name: "tree",
    description: "Aligned columns beside the indented path",
    extension: "txt",
    options: &[
        ("path-attributes", Parameter::Attributes),
        ("column-width", Parameter::Width),
        ("print-globals", Parameter::Switch),
    ],
    create: Ok(create),
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Branch<'a> {
    parent: u32,
    depth: u32,
    attribute: NodeId,
    label: Value<'a>,
}

/// The regions that rows lie in. Number 0 is the root, which is not shown, and a parent comes before its children.
struct Outline<'a> {
    branches: Vec<Branch<'a>>,
    by_content: HashTable<u32>,
    /// Where a node of the context tree leads from a branch.
    by_node: HashMap<(u32, NodeId), u32>,
    finder: &'a Finder,
    metadata: &'a Metadata,
}

/// A list of numbers for each branch, all in one vector.
struct Lists {
    starts: Vec<usize>,
    items: Vec<usize>,
}

impl Lists {
    /// From each item with its branch. A list has its items in the opposite order.
    fn new(branches: usize, pairs: impl Iterator<Item = (usize, u32)> + Clone) -> Lists {
        let mut starts = vec![0; branches + 1];
        pairs.clone().for_each(|(_, branch)| starts[branch as usize] += 1);
        (1..=branches).for_each(|branch| starts[branch] += starts[branch - 1]);
        let mut items = vec![0; starts[branches]];
        for (item, branch) in pairs {
            starts[branch as usize] -= 1;
            items[starts[branch as usize]] = item;
        }
        Lists { starts, items }
    }

    fn of(&mut self, branch: usize) -> &mut [usize] {
        &mut self.items[self.starts[branch]..self.starts[branch + 1]]
    }
}

impl<'a> Outline<'a> {
    fn child(&mut self, parent: u32, attribute: NodeId, label: Value<'a>) -> u32 {
        let (branches, attribute) = (&mut self.branches, self.metadata.attribute(attribute).first);
        let branch = Branch { parent, depth: branches[parent as usize].depth + 1, attribute, label };
        let hash = |branch: Branch<'_>| FixedState::default().hash_one(branch);
        let is_it = |&number: &u32| branches[number as usize] == branch;
        let entry = self.by_content.entry(hash(branch), is_it, |&number| hash(branches[number as usize]));
        let add = || {
            branches.push(branch);
            branches.len() as u32 - 1
        };
        *entry.or_insert_with(add).get()
    }

    /// The branch that a row belongs to. What the record lists last is outermost.
    fn place(&mut self, row: Record<'a>) -> u32 {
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
}

/// Sorts each branch's rows, and its children by the row in their subtree that goes first.
fn sort(branches: &[Branch<'_>], children: &mut Lists, rows: &mut Lists, column: &Column) {
    let mut leaders = vec![None; branches.len()];
    for (number, branch) in branches.iter().enumerate().rev() {
        column.sort(rows.of(number), Some);
        column.sort(children.of(number), |child| leaders[child]);
        let own = rows.of(number).iter().copied().find(|&row| column.has_value(row));
        let (better, parent) =
            (|left, right| if column.precedes(right, left) { right } else { left }, branch.parent as usize);
        leaders[number] = own.into_iter().chain(leaders[number]).reduce(better);
        leaders[parent] = leaders[parent].into_iter().chain(leaders[number]).reduce(better);
    }
}

#[derive(Debug)]
struct Layout {
    /// Its one slot is what forms the path.
    finder: Finder,
    shows_outside: bool,
    width_limit: usize,
    prints_globals: bool,
}

#[derive(Debug)]
struct TreeFormatter(Layout, Columns);

fn create(format: &Format, query: &Query) -> Box<dyn Formatter> {
    let (path, mut finder) = (format.path().map_or(vec![PATH.to_owned()], <[_]>::to_vec), Finder::default());
    let named = query.selected.iter().filter(|selected| selected.name != PATH && !path.contains(&selected.name));
    let selection = Selection::new(query, named.cloned().collect(), query.selects_everything(), &path);
    let (shows_outside, width_limit) = (path.iter().any(|name| name == OUTSIDE), format.column_width().unwrap_or(48));
    finder.slot(Wanted::AnyOf(path));
    Box::new(TreeFormatter(
        Layout { finder, shows_outside, width_limit, prints_globals: format.is_on("print-globals") },
        Columns::new(selection, Style { is_tree: true, shows_incidental: query.select_all, width_limit }),
    ))
}

impl Formatter for TreeFormatter {
    fn intake(&self) -> Intake {
        Intake::UnsortedRows
    }

    fn catch_up(&mut self, metadata: &Metadata) {
        self.0.finder.catch_up(metadata);
        self.1.catch_up(metadata);
    }

    fn shows(&mut self, row: Record<'_>, metadata: &Metadata) -> bool {
        let mut place = [ValueLocation::Missing];
        self.0.finder.locate(row, metadata, &mut place);
        self.0.shows_outside || place[0] != ValueLocation::Missing
    }

    fn finish(mut self: Box<Self>, ending: Ending<'_>, out: &mut dyn Write) -> io::Result<()> {
        print(&self.0, &mut self.1, ending, out)
    }
}

/// The branches, and the number of each row that is shown with that of its branch.
fn outline<'a>(layout: &'a Layout, rows: &[Record<'a>], metadata: &'a Metadata) -> (Vec<Branch<'a>>, Vec<(u32, u32)>) {
    let branches = vec![Branch { parent: 0, depth: 0, attribute: NodeId::NAME, label: "".into() }];
    let mut outline =
        Outline { branches, by_content: HashTable::new(), by_node: HashMap::new(), finder: &layout.finder, metadata };
    let places = rows.iter().map(|&row| match outline.place(row) {
        0 if layout.shows_outside => outline.child(0, NodeId::NAME, NO_REGION.into()),
        branch => branch,
    });
    let shown = (0..).zip(places).filter(|&(_, branch)| branch > 0).collect();
    (outline.branches, shown)
}

fn print(layout: &Layout, columns: &mut Columns, ending: Ending<'_>, out: &mut dyn Write) -> io::Result<()> {
    let Ending { rows, metadata, .. } = ending;
    let (branches, shown) = outline(layout, rows, metadata);
    shown.iter().for_each(|&(row, _)| _ = columns.measure(rows[row as usize], metadata));
    let mut own_rows = Lists::new(branches.len(), shown.iter().rev().map(|&(row, branch)| (row as usize, branch)));
    // Without ORDER BY, Caliper shows the newest sibling first.
    let mut children = Lists::new(branches.len(), branches.iter().map(|branch| branch.parent).enumerate().skip(1));
    ending.sorter.columns(rows, metadata).for_each(|column| sort(&branches, &mut children, &mut own_rows, &column));

    let (mut text, mut label) = (Vec::new(), Vec::new());
    if layout.prints_globals {
        grid::push_globals(ending.merged_globals().view(), metadata, &mut text);
    }
    let widths = branches[1..].iter().map(|branch| {
        label.clear();
        push_rounded(&mut label, branch.label);
        2 * (branch.depth as usize - 1) + grid::width(&label)
    });
    let width = grid::column_width(widths.max().unwrap_or(0), layout.width_limit);
    grid::push_cell(&mut text, b"Path", width, false);
    columns.push_headings(&mut text);
    let mut waiting: Vec<_> = children.of(0).iter().rev().copied().collect();
    while let Some(number) = waiting.pop() {
        let (own, depth) = (&*own_rows.of(number), branches[number].depth as usize);
        label.clear();
        push_rounded(&mut label, branches[number].label);
        if grid::names_functions(branches[number].attribute, metadata) {
            grid::drop_arguments(&mut label, width.saturating_sub(2 * (depth - 1)));
        }
        push_label(&mut text, &label, depth, width);
        for &row in own {
            if own.len() > 1 {
                text.push(b'\n');
                push_label(&mut text, b" |-", depth, width);
            }
            columns.push_row(rows[row], metadata, &mut text);
            drain(&mut text, out)?;
        }
        text.push(b'\n');
        drain(&mut text, out)?;
        waiting.extend(children.of(number).iter().rev());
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
