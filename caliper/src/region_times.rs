//! The times of regions as numbers, for a program that reports or acts on them itself.

use std::collections::BTreeMap;

use caliper_core::{Cause, Flush, Node};
use caliper_format::{Properties, names};

use crate::Channel;
use crate::lifecycle::control;

/// Seconds, summed over all threads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RegionTimes {
    /// For each name, wherever in the tree it is. Time in a recursive region counts once.
    pub by_name: BTreeMap<String, f64>,
    /// In any of these regions.
    pub in_regions: f64,
    /// In all, while the channel was active.
    pub total: f64,
}

impl RegionTimes {
    /// The settings of a channel that measures them and writes nothing.
    pub const SETTINGS: [(&str, &str); 4] = [
        ("CALI_SERVICES_ENABLE", "event,timer,aggregate"),
        ("CALI_EVENT_ENABLE_SNAPSHOT_INFO", "false"),
        ("CALI_CHANNEL_FLUSH_ON_EXIT", "false"),
        ("CALI_CHANNEL_CONFIG_CHECK", "false"),
    ];

    fn of(flush: &Flush<'_>, attribute: Option<&str>, is_inclusive: bool) -> RegionTimes {
        let (tree, mut times, mut seen) = (flush.runtime.tree, RegionTimes::default(), Vec::new());
        let is_nested = |node: &Node| tree.attribute(node.attribute).has(Properties::NESTED);
        let is_wanted = |node: &Node| {
            attribute.map_or(is_nested(node), |name| names::means(name, &tree.attribute(node.attribute).name))
        };
        flush.records(&mut 0, &mut |record| {
            let time = record.values().find(|(id, _)| tree.attribute(*id).name == "sum#time.duration.ns");
            let seconds = time.and_then(|(_, time)| time.as_double()).unwrap_or(0.0) / 1e9;
            for &tip in record.nodes {
                let regions = tree.get(tip).branch().filter(|node| is_nested(node) || is_wanted(node));
                let charged = regions.take(if is_inclusive { usize::MAX } else { 1 }).filter(|node| is_wanted(node));
                seen.extend(charged.map(|node| node.value.to_string()));
            }
            seen.sort_unstable();
            seen.dedup();
            times.total += seconds;
            times.in_regions += if seen.is_empty() { 0.0 } else { seconds };
            seen.drain(..).for_each(|name| *times.by_name.entry(name).or_default() += seconds);
        });
        times
    }
}

impl Channel {
    /// The time in each region so far: with that of the regions inside it if `is_inclusive`. With an `attribute`, such
    /// as `loop`, only its regions count. The channel needs the services of [`RegionTimes::SETTINGS`].
    ///
    /// ```
    /// use caliper::{Channel, ChannelOptions, RegionTimes};
    ///
    /// let channel = Channel::create("times", RegionTimes::SETTINGS, ChannelOptions::default()).unwrap();
    /// drop(caliper::region("solve"));
    /// assert!(channel.region_times(None, true).by_name["solve"] > 0.0);
    /// ```
    pub fn region_times(&self, attribute: Option<&str>, is_inclusive: bool) -> RegionTimes {
        let read = |flush: &Flush<'_>| RegionTimes::of(flush, attribute, is_inclusive);
        control(|process| process.runtime.collect(&self.0, Cause::Request, false, read)).unwrap_or_default()
    }
}
