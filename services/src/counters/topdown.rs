//! The perf_topdown service: what the CPU's slots for instructions are spent on. Intel's have that from Ice Lake on.

use std::path::Path;
use std::sync::Arc;

use caliper_core::{Amender, Flush, Service, Setup, ThreadService, settings};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
use perf_event_open_sys::bindings::perf_event_attr;

use super::group::{Counter, Counting, Trial};
use crate::ServiceSpec;

settings! { SETTINGS:
    LEVEL = "CALI_PERF_TOPDOWN_LEVEL", "top", "top gives four shares. all divides each in two, on Sapphire Rapids and later.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "perf_topdown",
    description: "Adds topdown.slots and topdown.NAME.slots, and at a flush the percentage topdown.NAME, on Intel CPUs from Ice Lake on.",
    settings: SETTINGS,
    create,
    obstacle,
    measures: &["topdown."],
    reads_the_present: true,
    ..ServiceSpec::PLAIN
};

/// Each share with the kernel's name for it. The second four are parts of the first four.
const SHARES: [(&str, &str); 8] = [
    ("retiring", "topdown-retiring"),
    ("bad_spec", "topdown-bad-spec"),
    ("fe_bound", "topdown-fe-bound"),
    ("be_bound", "topdown-be-bound"),
    ("heavy_ops", "topdown-heavy-ops"),
    ("br_mispred", "topdown-br-mispredict"),
    ("fetch_lat", "topdown-fetch-lat"),
    ("mem_bound", "topdown-mem-bound"),
];
/// What those parts leave of the first four.
const RESTS: [&str; 4] = ["light_ops", "machine_clears", "fetch_bw", "core_bound"];

/// The `config` of an event that the kernel describes as `event=0x00,umask=0x80`.
fn config(description: &str) -> Option<u64> {
    let term = |term: &str| {
        let (name, number) = term.split_once("=0x")?;
        Some(
            u64::from_str_radix(number, 16).ok()?
                << (8 * ["event", "umask"].iter().position(|known| *known == name)?),
        )
    };
    description.trim().split(',').map(term).sum()
}

fn event(name: &str) -> Result<perf_event_attr, String> {
    let found = ["cpu", "cpu_core"].into_iter().find_map(|unit| {
        let read = |file: &str| {
            caliper_core::descriptors::read_to_string(Path::new("/sys/bus/event_source/devices").join(unit).join(file))
                .ok()
        };
        let mut event = perf_event_attr::default();
        (event.type_, event.config) = (read("type")?.trim().parse().ok()?, config(&read(&format!("events/{name}"))?)?);
        event.set_exclude_kernel(1);
        Some(event)
    });
    found.ok_or_else(|| format!("this CPU has no counter {name} (perf_topdown knows Intel's from Ice Lake on)"))
}

/// Why this machine cannot serve it, if it cannot.
fn obstacle() -> Option<String> {
    event(SHARES[0].1).and_then(|_| event("slots")).err()
}

struct Topdown(Arc<[Counter]>);

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    obstacle().map_or(Ok(()), Err)?;
    let (count, mut trial) = ([4, 8][setup.settings.choice(&LEVEL, &["top", "all"])], Trial::default());
    let shares = SHARES[..count].iter().map(|(share, name)| (format!("topdown.{share}.slots"), *name));
    for (attribute, name) in [("topdown.slots".to_owned(), "slots")].into_iter().chain(shares) {
        let id = setup.runtime.tree.create_measurement(&attribute, Type::Uint, Properties::AGGREGATABLE).id();
        let counter = Counter { name: attribute, event: event(name)?, attribute: Some(id) };
        trial.add(counter).map_err(|reason| format!("{name} cannot be counted, because {reason}"))?;
    }
    Ok(Box::new(Topdown(trial.finish())))
}

/// The shares and then the rests, from all slots and those of each share.
fn percentages(slots: &[f64]) -> impl Iterator<Item = f64> {
    let (all, shares) = slots.split_first().filter(|(all, _)| **all > 0.0).unwrap_or((&1.0, &[]));
    let rests = shares.iter().zip(shares.iter().skip(RESTS.len())).map(|(whole, part)| (whole - part).max(0.0));
    shares.iter().copied().chain(rests).map(move |slots| 100.0 * slots / all)
}

impl Service for Topdown {
    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Counting::new(&self.0)))
    }

    fn amender<'a>(&'a self, flush: &'a Flush<'_>) -> Option<Amender<'a>> {
        let tree = flush.runtime.tree;
        let names = SHARES[..self.0.len() - 1].iter().map(|(share, _)| *share).chain(RESTS);
        let results: Vec<NodeId> = names
            .map(|name| tree.create_measurement(&format!("topdown.{name}"), Type::Double, Properties::DEFAULT).id())
            .collect();
        Some(Box::new(move |record: &mut RecordBuf| {
            let slots_of = |counter: &Counter| {
                let is_it = |name: &str| name.strip_prefix("sum#").unwrap_or(name) == counter.name;
                record.view().values().find(|(id, _)| is_it(&tree.attribute(*id).name))?.1.as_double()
            };
            let slots: Vec<_> = self.0.iter().map(slots_of).collect::<Option<_>>().unwrap_or_default();
            results
                .iter()
                .zip(percentages(&slots))
                .for_each(|(&attribute, share)| record.push(attribute, Value::Double(share)));
        }))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn events_are_read_as_the_kernel_describes_them() {
        assert_eq!(super::config("event=0x00,umask=0x4\n"), Some(0x400));
        assert_eq!(super::config("event=0x3c,any=1"), None);
    }

    #[test]
    fn the_second_level_divides_each_share() {
        let shares: Vec<_> = super::percentages(&[200., 100., 20., 30., 50., 10., 16., 20., 40.]).collect();
        assert_eq!(shares, [50., 10., 15., 25., 5., 8., 10., 20., 45., 2., 5., 5.]);
        assert_eq!(super::percentages(&[0.; 5]).count(), 0);
    }
}
