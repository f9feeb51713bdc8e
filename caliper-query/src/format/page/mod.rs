//! The html format: one file with its data as JSON, and the scripts that draw it. Names never become markup.

use std::collections::BTreeMap;
use std::io::{self, Write};

use caliper_format::{Metadata, Properties, Record, Records, Tree};
use serde::Serialize;

use super::profile::Profile;

/// The values of each global, in the order in which they came, and each once.
#[derive(Debug, Default)]
pub struct Facts(pub BTreeMap<String, Vec<String>>);

impl Facts {
    /// Adds the globals of a stream.
    pub fn add(&mut self, globals: Record<'_>, metadata: &Metadata) {
        /// More would not be read.
        const MOST_VALUES: usize = 32;
        let in_tree =
            globals.nodes.iter().flat_map(|&tip| metadata.branch(tip)).map(|(_, node)| (node.attribute, node.value));
        for (attribute, value) in Vec::from_iter(in_tree).into_iter().rev().chain(globals.values()) {
            let (attribute, text) = (metadata.attribute(attribute), value.to_string());
            if !attribute.properties.has(Properties::HIDDEN) {
                let values = self.0.entry(attribute.name.clone()).or_default();
                values.extend((values.len() < MOST_VALUES && !values.contains(&text)).then_some(text));
            }
        }
    }
}

/// What a page shows. Each list of numbers has one for each region, with NaN for none. Region 0 is the whole.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    /// The heading.
    pub title: String,
    /// Lines below it.
    pub notes: Vec<String>,
    /// What the values are.
    pub metric: String,
    /// Whether they are seconds.
    pub is_time: bool,
    /// Of the regions.
    pub names: Vec<String>,
    /// Each comes before its children.
    pub parents: Vec<usize>,
    /// With the regions inside.
    pub total: Vec<f64>,
    /// Without them.
    pub own: Vec<f64>,
    /// The least and the greatest total of the ranks.
    pub spread: Option<[Vec<f64>; 2]>,
    /// For a comparison: the totals before, and whether each has changed by more than noise.
    pub base: Option<(Vec<f64>, Vec<bool>)>,
    /// More columns, with their titles.
    pub others: Vec<(String, Vec<f64>)>,
    /// A table of metadata. Its first row has the headings.
    pub facts: Vec<Vec<String>>,
}

impl Page {
    pub(super) fn of_run(profile: Profile, globals: &Records, metadata: &Metadata) -> Page {
        let mut facts = Facts::default();
        globals.iter().for_each(|record| facts.add(record, metadata));
        let fact = |name| facts.0.get(name).map(|values| values.join(", "));
        let about = [
            fact("mpi.world.size").map(|size| format!("{size} ranks")),
            fact("hostname").map(|host| format!("on {host}")),
        ];
        let rows = facts.0.iter().map(|(name, values)| vec![name.clone(), values.join(", ")]);
        let (parents, names) = profile.regions.into_iter().map(|region| (region.parent, region.name)).unzip();
        Page {
            title: fact("executable").unwrap_or("Profile".to_owned()),
            notes: vec![about.into_iter().flatten().collect::<Vec<_>>().join(" ")],
            metric: if profile.is_time { "Time".to_owned() } else { profile.metric.unwrap_or("Records".to_owned()) },
            is_time: profile.is_time,
            names,
            parents,
            total: profile.total,
            own: profile.own,
            spread: profile.spread,
            base: None,
            others: profile.others,
            facts: [vec!["Name".to_owned(), "Value".to_owned()]].into_iter().chain(rows).collect(),
        }
    }

    /// Writes the whole file.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        const SCRIPTS: [&str; 4] = [
            include_str!("../../../../caliper-profile/src/page/model.js"),
            include_str!("../../../../caliper-profile/src/page/table.js"),
            include_str!("../../../../caliper-profile/src/page/flame.js"),
            include_str!("../../../../caliper-profile/src/page/main.js"),
        ];
        let page = include_str!("../../../../caliper-profile/src/page/page.html")
            .replace("/*STYLE*/", include_str!("../../../../caliper-profile/src/page/page.css"))
            .replace("/*SCRIPTS*/", &SCRIPTS.concat());
        let (before, after) = page.split_once("/*DATA*/").expect("the page has a place for its data");
        // Nothing else can end the element that holds it.
        write!(out, "{before}{}{after}", serde_json::to_string(self)?.replace('<', "\\u003c"))
    }
}
