//! The event service: a snapshot at each begin, set and end.

mod filter;

use std::sync::Arc;

use caliper_core::settings::{Setting, split_list};
use caliper_core::{Attribute, Declaration, EventTrigger, Field, Service, Setup, settings};
use caliper_format::{Properties, Value, names};
pub use filter::RegionFilter;

use crate::ServiceSpec;
use crate::{SERVICES, mpi};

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
    measures: &["region.count"],
    create,
    ..ServiceSpec::PLAIN
};

struct Rules {
    /// The attributes of services that the channel lacks.
    foreign: Vec<&'static str>,
    mpi_functions: mpi::Choice,
    triggers: Vec<String>,
    level: u32,
    include: Option<RegionFilter>,
    exclude: Option<RegionFilter>,
}

struct EventService {
    rules: Arc<Rules>,
    branches: Option<Arc<RegionFilter>>,
    marks: bool,
    count: &'static Attribute,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let settings = setup.settings;
    let filter = |setting: &Setting| RegionFilter::of_setting(setup, setting);
    let level = |text: &str| {
        if text.eq_ignore_ascii_case("phase") { Some(4) } else { text.parse().ok().filter(|level| *level < 8) }
    };
    let listed = settings.text(&TRIGGER);
    let rules = Rules {
        foreign: (SERVICES.iter().filter(|owner| !owner.is_in(setup)))
            .flat_map(|owner| owner.own_events.iter().copied())
            .chain(crate::gpu::foreign_attributes(setup))
            .collect(),
        mpi_functions: mpi::Choice::new(settings),
        // A colon separates names, but can also be part of one.
        triggers: split_list(listed, &[',']).chain(split_list(listed, &[',', ':'])).map(str::to_owned).collect(),
        level: settings.parsed(&LEVEL, "0 to 7, or phase", level),
        include: filter(&INCLUDE),
        exclude: filter(&EXCLUDE),
    };
    Ok(Box::new(EventService {
        rules: Arc::new(rules),
        branches: filter(&BRANCHES).map(Arc::new),
        marks: settings.flag(&SNAPSHOT_INFO),
        count: setup.runtime.builtin.region_count,
    }))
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
    fn declare(&self) -> Declaration {
        let (rules, branches) = (self.rules.clone(), self.branches.clone());
        let trigger = EventTrigger {
            passes: Box::new(move |attribute, value| {
                rules.admits_attribute(attribute) && rules.admits_value(attribute, value)
            }),
            branches: branches.map(|filter| Box::new(move |name: &[u8]| filter.matches(name)) as _),
        };
        let fields = self.marks.then_some(Field::Event).into_iter().chain([Field::Visit(self.count)]).collect();
        Declaration { events: Some(trigger), fields, ..Declaration::default() }
    }
}
