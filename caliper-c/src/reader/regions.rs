//! The four region profiles: the sum of one metric for each region. C++ lets one thread use one at a time.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};

use caliper::{guarded, on_own_stack};
use caliper_format::{Metadata, NodeId, Properties, RecordBuf, Tree, names};
use hashbrown::HashMap;

use super::NEEDS_KEYS;
use super::import::Importer;
use crate::convert::{array, text};
use crate::node::Entry;

#[derive(Debug, Default)]
pub struct Regions {
    metric: String,
    /// The attribute of the regions. Without one, all that nest count.
    attribute: Option<String>,
    metadata: Metadata,
    importer: Importer,
    record: RecordBuf,
    /// By attribute: what turns its values into the metric, if they are that.
    factors: Vec<Option<f64>>,
    /// By a record's branches, in the order in which they came.
    sums: HashMap<Vec<NodeId>, (usize, f64)>,
}

impl Regions {
    fn add(&mut self) {
        let Regions { metric, metadata, record, factors, sums, .. } = self;
        for attribute in &metadata.attributes()[factors.len()..] {
            let unit = metadata.described(attribute.id, "time.unit").map(|unit| unit.parts().2);
            factors.push(if attribute.name == *metric {
                Some(1.0)
            } else {
                names::stand_in(metric, &attribute.name, unit)
            });
        }
        let tips = record.nodes.iter().map(|&id| metadata.node(id)).map(|tip| (tip.attribute, tip.value));
        let mut values = record.view().values().chain(tips);
        if let Some(value) =
            values.find_map(|(id, value)| Some(factors[metadata.attribute(id).index]? * value.as_double()?))
        {
            let turn = sums.len();
            sums.entry_ref(&record.nodes[..]).or_insert((turn, 0.0)).1 += value;
        }
    }

    /// The names that a branch is charged to: its own regions, or their paths. Exclusive sums look only at its tip.
    fn charged(&self, tip: NodeId, is_inclusive: bool, is_nested: bool) -> Vec<Vec<u8>> {
        let nests = |id| self.metadata.attribute(id).properties.has(Properties::NESTED);
        let is_wanted = |id| {
            self.attribute.as_ref().map_or(nests(id), |name| names::means(name, &self.metadata.attribute(id).name))
        };
        if !is_inclusive && !is_wanted(self.metadata.node(tip).attribute) {
            return Vec::new();
        }
        let regions = self.metadata.branch(tip).map(|(_, node)| node);
        let name = |node: caliper_format::Node<'_>| match node.value {
            caliper_format::Value::String(bytes) => bytes.to_vec(),
            value => value.to_string().into(),
        };
        let mut names: Vec<_> = regions.filter(|node| is_wanted(node.attribute)).map(name).collect();
        names.reverse();
        let first = if is_inclusive { 0 } else { names.len() - 1 };
        (first..names.len()).map(|last| names[if is_nested { 0 } else { last }..=last].join(&b'/')).collect()
    }

    /// The sums by name, in any region, and in all. A region that is inside itself counts once.
    fn totals(&self, is_inclusive: bool, is_nested: bool) -> (BTreeMap<Vec<u8>, f64>, [f64; 2]) {
        let (mut by_name, mut totals, mut sums) = (BTreeMap::new(), [0.0; 2], Vec::from_iter(&self.sums));
        sums.sort_by_key(|(_, (turn, _))| turn);
        for (tips, (_, sum)) in sums {
            let branches =
                tips.iter().map(|&tip| self.charged(tip, is_inclusive, is_nested)).filter(|names| !names.is_empty());
            let mut names: Vec<_> =
                branches.take(if is_inclusive && !is_nested { usize::MAX } else { 1 }).flatten().collect();
            names.sort_unstable();
            names.dedup();
            totals = [totals[0] + if names.is_empty() { 0.0 } else { *sum }, totals[1] + sum];
            names.into_iter().for_each(|name| *by_name.entry(name).or_default() += sum);
        }
        (by_name, totals)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_regions_new(
    metric: *const c_char,
    attribute: *const c_char,
) -> Option<Box<Regions>> {
    guarded(|| {
        // SAFETY: the caller has two C strings.
        let [metric, attribute] = [metric, attribute].map(|name| unsafe { text(name) }.into_owned());
        Box::new(Regions { metric, attribute: Some(attribute).filter(|name| !name.is_empty()), ..Regions::default() })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_regions_delete(regions: Option<Box<Regions>>) {
    guarded(|| drop(regions));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_regions_add(regions: &mut Regions, entries: *const Entry, count: usize) -> c_int {
    let add = || {
        // SAFETY: the caller has these entries.
        let is_whole =
            unsafe { regions.importer.record(array(entries, count), &mut regions.metadata, &mut regions.record) };
        is_whole.then(|| regions.add()).map_or(NEEDS_KEYS, |()| 0)
    };
    guarded(add).unwrap_or(0)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_regions_result(
    regions: &Regions,
    is_inclusive: bool,
    is_nested: bool,
    visit: unsafe extern "C" fn(context: *mut c_void, name: *const c_char, length: usize, sum: f64),
    context: *mut c_void,
    totals: &mut [f64; 2],
) {
    let (by_name, sums) = on_own_stack(|| regions.totals(is_inclusive, is_nested)).unwrap_or_default();
    // SAFETY: the caller's function takes its context.
    by_name.iter().for_each(|(name, sum)| unsafe { visit(context, name.as_ptr().cast(), name.len(), *sum) });
    *totals = sums;
    guarded(|| drop(by_name));
}
