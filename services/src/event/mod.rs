//! The event service: a snapshot at each begin, set and end.

mod filter;

use std::sync::Arc;

use caliper_core::settings::{Setting, split_list};
use caliper_core::{
    Attribute, EventKind, Moment, Node, Notice, Role, Service, ServiceSpec, Setup, ThreadService, Verdict, settings,
};
use caliper_format::{NodeId, Properties, RecordBuf, Value, names};
pub use filter::RegionFilter;
use hashbrown::HashMap;

use crate::mpi;
use crate::runtimes::ompt;

settings! { pub(crate) SETTINGS:
    TRIGGER = "CALI_EVENT_TRIGGER", "", "The attributes whose events trigger. Without any, all do.";
    LEVEL = "CALI_EVENT_REGION_LEVEL", "0", "The least level that triggers: 0 to 7, or phase.";
    SNAPSHOT_INFO = "CALI_EVENT_ENABLE_SNAPSHOT_INFO", "true", "Adds event.begin#, event.set# or event.end# to each snapshot.";
    INCLUDE = "CALI_EVENT_INCLUDE_REGIONS", "", "A filter: only these regions trigger.";
    EXCLUDE = "CALI_EVENT_EXCLUDE_REGIONS", "", "A filter: these regions do not trigger.";
    BRANCHES = "CALI_EVENT_INCLUDE_BRANCHES", "", "A filter: only these regions and all inside them trigger.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "event",
    description: "Takes a snapshot at each begin, set and end.",
    settings: SETTINGS,
    create,
};

/// Attributes whose events trigger only in a channel that has the service which sets them.
const OWNED: [(&[&str], &ServiceSpec); 3] =
    [(&[crate::pthread::ID], &crate::pthread::SPEC), (&[mpi::FUNCTION], &mpi::SPEC), (&ompt::EVENTS, &ompt::SPEC)];

struct Rules {
    foreign: Vec<&'static str>,
    mpi_functions: mpi::Choice,
    triggers: Vec<String>,
    level: u32,
    include: Option<RegionFilter>,
    exclude: Option<RegionFilter>,
    branches: Option<RegionFilter>,
}

struct EventService {
    rules: Arc<Rules>,
    marks: bool,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let settings = setup.settings;
    let filter = |setting: &Setting| {
        let parsed = settings.is_set(setting).then(|| settings.text(setting).parse()).transpose();
        parsed.unwrap_or_else(|cause| {
            caliper_core::warn!("{}: {} is not used: {cause}", setup.channel, setting.name);
            None
        })
    };
    let level = |text: &str| {
        if text.eq_ignore_ascii_case("phase") { Some(4) } else { text.parse().ok().filter(|level| *level < 8) }
    };
    let listed = settings.text(&TRIGGER);
    let rules = Rules {
        foreign: OWNED
            .into_iter()
            .filter(|(_, owner)| !setup.has(owner))
            .flat_map(|(names, _)| names.iter().copied())
            .chain(crate::gpu::foreign_attributes(setup))
            .collect(),
        mpi_functions: mpi::Choice::new(settings),
        // A colon separates names, but can also be part of one.
        triggers: split_list(listed, &[',']).chain(split_list(listed, &[',', ':'])).map(str::to_owned).collect(),
        level: settings.parsed(&LEVEL, "0 to 7, or phase", level),
        include: filter(&INCLUDE),
        exclude: filter(&EXCLUDE),
        branches: filter(&BRANCHES),
    };
    Ok(Box::new(EventService { rules: Arc::new(rules), marks: settings.flag(&SNAPSHOT_INFO) }))
}

impl Rules {
    fn admits_attribute(&self, attribute: &Attribute) -> bool {
        !attribute.has(Properties::SKIP_EVENTS)
            && !self.foreign.contains(&attribute.name.as_str())
            && attribute.properties.level() >= self.level
            && (self.triggers.is_empty() || self.triggers.iter().any(|name| names::means(name, &attribute.name)))
    }

    fn admits_value(&self, attribute: &Attribute, value: Option<Value<'_>>) -> bool {
        let Some(Value::String(name)) = value else { return true };
        (attribute.name != mpi::FUNCTION || self.mpi_functions.has_name(name))
            && self.include.as_ref().is_none_or(|filter| filter.matches(name))
            && !self.exclude.as_ref().is_some_and(|filter| filter.matches(name))
    }
}

impl Service for EventService {
    fn role(&self) -> Role {
        Role::Trigger { marks: self.marks }
    }

    fn verdict(&self, attribute: &Attribute, value: Option<Value<'_>>) -> Verdict {
        match self.rules.admits_attribute(attribute) && self.rules.admits_value(attribute, value) {
            false => Verdict::Ignore,
            true if self.rules.branches.is_some() => Verdict::Ask,
            true => Verdict::Trigger,
        }
    }

    fn measure(&self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        if self.marks {
            moment.push_marker(snapshot);
        }
        if moment.event.as_ref().is_some_and(|event| {
            event.kind == EventKind::End && !event.is_call && !event.is_clipped && event.attribute.has_visits()
        }) {
            snapshot.push(moment.runtime.builtin.region_count.id(), Value::Uint(1));
        }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Trigger { rules: self.rules.clone(), admitted: Vec::new(), in_branch: HashMap::new() }))
    }
}

struct Trigger {
    rules: Arc<Rules>,
    /// By the attribute's index.
    admitted: Vec<Option<bool>>,
    /// By region.
    in_branch: HashMap<NodeId, bool>,
}

impl ThreadService for Trigger {
    fn triggers(&mut self, notice: &mut Notice<'_>) -> bool {
        let (event, tree) = (&notice.event, &notice.runtime.tree);
        let (rules, index) = (&*self.rules, event.attribute.index as usize);
        if self.admitted.len() <= index {
            self.admitted.resize(index + 1, None);
        }
        if !*self.admitted[index].get_or_insert_with(|| rules.admits_attribute(event.attribute))
            || !rules.admits_value(event.attribute, Some(event.value))
        {
            return false;
        }
        let Some(branches) = &rules.branches else { return true };
        let starts_branch = |value| matches!(value, Value::String(name) if branches.matches(name));
        let is_inside = notice.region.into_iter().chain(notice.around.iter().map(|&id| tree.get(id))).any(|region| {
            let known = |node: &Node| {
                self.in_branch.get(&node.id).copied().or_else(|| starts_branch(node.value).then_some(true))
            };
            let is_inside = region.branch().find_map(known).unwrap_or(false);
            self.in_branch.insert(region.id, is_inside);
            is_inside
        });
        is_inside || starts_branch(event.value)
    }
}
