//! `cali-stat`: how many records and nodes `.cali` input has, and how well its tree is reused.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use caliper_format::text::printable;
use caliper_format::{Metadata, NodeId, Record, Tree, Type};
use clap::CommandFactory;

use crate::command::{Common, refuse_page};
use crate::input::{self, Consumer, Source};

/// Prints statistics about the records and nodes of Caliper's .cali files.
#[derive(Debug, clap::Parser)]
#[command(name = "cali-stat", version = caliper::VERSION)]
pub struct Arguments {
    /// Also print how often each attribute's nodes are used
    #[arg(short, long = "reuse-statistics", alias = "reuse")]
    reuse: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(Debug, Default)]
struct Counts {
    snapshots: u64,
    references: u64,
    values: u64,
    /// The least and the most elements of a snapshot. A reference is one, and an immediate value two.
    elements: Option<(u64, u64)>,
    /// By node: how many lines define it, and how many snapshots refer to it.
    definitions: HashMap<NodeId, u64>,
    referrers: HashMap<NodeId, u64>,
}

impl Counts {
    fn widen(&mut self, (least, most): (u64, u64)) {
        self.elements = Some(
            self.elements.map_or((least, most), |(old_least, old_most)| (old_least.min(least), old_most.max(most))),
        );
    }
}

impl Consumer for Counts {
    type Batch<'a> = Counts;
    type Part = Counts;

    fn node(&mut self, id: NodeId) {
        *self.definitions.entry(id).or_default() += 1;
    }

    fn batch(&self, _: &Metadata) -> Counts {
        Counts::default()
    }

    fn add(counts: &mut Counts, record: Record<'_>, _: Option<usize>) {
        let (references, values) = (record.nodes.len() as u64, record.values().len() as u64);
        (counts.snapshots, counts.references, counts.values) =
            (counts.snapshots + 1, counts.references + references, counts.values + values);
        counts.widen((references + 2 * values, references + 2 * values));
        record.nodes.iter().for_each(|&id| *counts.referrers.entry(id).or_default() += 1);
    }

    fn finish(counts: Counts) -> Counts {
        counts
    }

    fn absorb(&mut self, part: Counts, _: &mut Metadata) -> Result<()> {
        (self.snapshots, self.references, self.values) =
            (self.snapshots + part.snapshots, self.references + part.references, self.values + part.values);
        if let Some(range) = part.elements {
            self.widen(range);
        }
        part.referrers.into_iter().for_each(|(id, count)| *self.referrers.entry(id).or_default() += count);
        Ok(())
    }
}

/// Six significant digits.
fn brief(number: f64) -> String {
    let rounded: f64 = format!("{number:.5e}").parse().unwrap_or(number);
    rounded.to_string()
}

fn size(bytes: u64) -> String {
    let power = (0..3).take_while(|power| bytes > 1 << (10 * (power + 1))).count();
    brief(bytes as f64 / f64::from(1 << (10 * power))) + ["", "KiB", "MiB", "GiB"][power]
}

fn section<const N: usize>(title: &str, columns: [(&str, String); N]) -> String {
    let headings: String = columns.iter().map(|(heading, _)| format!("{heading:15}")).collect();
    let cells: String = columns.iter().map(|(_, cell)| format!("{cell:15}")).collect();
    format!("{title}\n{}\n{cells}\n", headings.trim_end())
}

impl Counts {
    /// By node: how many snapshots have it on a branch.
    fn uses(&self, metadata: &Metadata) -> Vec<u64> {
        let mut uses = vec![0; metadata.node_count()];
        for id in (0..metadata.node_count() as u32).rev().map(NodeId) {
            uses[id.index()] += self.referrers.get(&id).unwrap_or(&0);
            if let Some(parent) = metadata.node(id).parent {
                uses[parent.index()] += uses[id.index()];
            }
        }
        uses
    }

    fn summary(&self, uses: &[u64], metadata: &Metadata) -> String {
        let (nodes, elements) = (self.definitions.values().sum::<u64>(), self.references + 2 * self.values);
        let node_size = |id| match metadata.node(id).value.parts() {
            (Type::String | Type::Usr, _, bytes) => 24 + bytes.len() as u64,
            _ => 32,
        };
        let (node_bytes, snapshot_bytes) =
            (self.definitions.iter().map(|(&id, lines)| lines * node_size(id)).sum(), 8 * self.references);
        let (attributes, all_elements) = (uses.iter().sum::<u64>() + self.values, elements + 4 * nodes);
        let counted = |pair: (&'static str, u64)| (pair.0, pair.1.to_string());
        let per = |count: u64, of: u64| brief(count as f64 / of as f64);
        let mut sections = vec![
            section(
                "Number of records",
                [("Total", nodes + self.snapshots), ("Nodes", nodes), ("Snapshots", self.snapshots)].map(counted),
            ),
            section(
                "Number of elements",
                [
                    ("Total", all_elements),
                    ("Nodes", 4 * nodes),
                    ("Tree refs", self.references),
                    ("Direct val", 2 * self.values),
                ]
                .map(counted),
            ),
            section(
                "Data size (est.)",
                [
                    ("Total", size(node_bytes + snapshot_bytes)),
                    ("Nodes", size(node_bytes)),
                    ("Snapshots", size(snapshot_bytes)),
                ],
            ),
        ];
        if let Some((least, most)) = self.elements {
            sections.push(section(
                "Elements/snapshot",
                [counted(("Min", least)), counted(("Max", most)), ("Average", per(elements, self.snapshots))],
            ));
            let columns = [
                counted(("Total", attributes)),
                ("Average", per(attributes, self.snapshots)),
                ("Refs/Elem", per(attributes, all_elements)),
            ];
            sections.push(section("Attributes referenced in snapshot records", columns));
        }
        sections.join("\n")
    }

    fn reuse(&self, uses: &[u64], metadata: &Metadata) -> String {
        let mut by_attribute = BTreeMap::<NodeId, (u64, HashSet<_>, u64)>::new();
        for (&id, &lines) in &self.definitions {
            let node = metadata.node(id);
            let (nodes, values, total) = by_attribute.entry(metadata.attribute(node.attribute).first).or_default();
            (*nodes, *total) = (*nodes + lines, *total + lines + uses[id.index()]);
            values.insert(node.value);
        }
        let rows = by_attribute.into_iter().map(|(attribute, (nodes, values, total))| {
            let (per_value, per_node) = (brief(total as f64 / values.len() as f64), brief(total as f64 / nodes as f64));
            format!(
                "{:31} {nodes:<12}{:<12}{total:<12}{per_value:12}{per_node:12}\n",
                printable(&metadata.attribute(attribute).name),
                values.len()
            )
        });
        let headings =
            format!("{:32}{:12}{:12}{:12}{:12}#uses/node", "Attribute", "#nodes", "#elem", "#uses", "#uses/elem");
        format!("\nReuse statistics:\n{headings}\n{}", rows.collect::<String>())
    }
}

impl Arguments {
    /// Does what the flags say. Returns whether all input was whole.
    pub fn run(self) -> Result<bool> {
        if self.common.documents.print(Self::command())? {
            return Ok(true);
        }
        refuse_page(self.common.output.as_deref())?;
        let sources = Source::list(&self.common.inputs)?;
        let output = self.common.open_output(sources.iter().map(Source::metadata))?;
        let (mut metadata, mut counts) = (Metadata::default(), Counts::default());
        let options = input::Options {
            tool: "cali-stat",
            threads: self.common.threads,
            is_verbose: false,
            allows_progress_bar: true,
        };
        let read = input::read_all(&sources, &options, &mut metadata, &mut counts)?;
        let uses = counts.uses(&metadata);
        let reuse = if self.reuse { counts.reuse(&uses, &metadata) } else { String::new() };
        output.finish((counts.summary(&uses, &metadata) + &reuse).as_bytes())?;
        Ok(!read.has_errors)
    }
}
