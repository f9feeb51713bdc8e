//! The timer and timestamp services. They differ only in their names and units, and only under the classic names.

use caliper_core::clock::TimeUnit;
use caliper_core::settings::Setting;
use caliper_core::{Attribute, Declaration, Field, Service, Setup, Start, settings, warn};
use caliper_format::Properties;
use caliper_format::names::{self, Generation};

use crate::ServiceSpec;

settings! { SETTINGS:
    INCLUSIVE = "CALI_TIMER_INCLUSIVE_DURATION", "false",
        "Adds the time since the begin to each end. For the classic timestamp it is on, as long as events are marked.";
    UNIX_TIME = "CALI_TIMER_TIMESTAMP", "false", "Adds time.timestamp, the seconds since 1970.";
    DURATION = "CALI_TIMER_SNAPSHOT_DURATION", "true", "Classic timestamp only: adds time.duration.";
    OFFSET = "CALI_TIMER_OFFSET", "false", "Classic timestamp only: adds time.offset, in microseconds.";
    UNIT = "CALI_TIMER_UNIT", "sec", "Classic timestamp only: the unit of its durations, sec or usec.";
}

pub(crate) const TIMER: ServiceSpec = ServiceSpec {
    name: "timer",
    description: "Adds time.offset.ns and time.duration.ns, the time since the thread's previous snapshot.",
    settings: SETTINGS.split_at(2).0,
    create: |setup| Ok(Box::new(current(setup))),
    ..ServiceSpec::PLAIN
};

pub(crate) const TIMESTAMP: ServiceSpec = ServiceSpec {
    name: "timestamp",
    description: "With classic names, adds time.duration and time.inclusive.duration. With current names, it is timer.",
    settings: SETTINGS,
    create: |setup| {
        Ok(Box::new(match setup.runtime.generation {
            Generation::Classic => classic(setup),
            Generation::Current if TIMER.is_in(setup) => Timer::default(),
            Generation::Current => current(setup),
        }))
    },
    ..ServiceSpec::PLAIN
};

#[derive(Default)]
struct Timer {
    offset: Option<&'static Attribute>,
    duration: Option<&'static Attribute>,
    inclusive: Option<&'static Attribute>,
    unix_time: Option<&'static Attribute>,
    /// Whether a set also ends the value that it replaces.
    times_sets: bool,
    /// Whether values that have no visits get an inclusive time too. A profile would add it to the region around them.
    is_trace: bool,
}

fn unix_time(setup: &Setup<'_>) -> Option<&'static Attribute> {
    let create =
        || setup.runtime.tree.create_time_attribute("time.timestamp", TimeUnit::UnixSeconds, Properties::DEFAULT);
    setup.settings.flag(&UNIX_TIME).then(create)
}

fn current(setup: &Setup<'_>) -> Timer {
    let settings = setup.settings;
    let has_classic = setup.runtime.generation == Generation::Classic && TIMESTAMP.is_in(setup);
    let is_off = |setting: &Setting| settings.is_set(setting) && !settings.flag(setting);
    for (setting, conflicts) in
        [(DURATION, is_off(&DURATION)), (OFFSET, is_off(&OFFSET)), (UNIT, settings.is_set(&UNIT))]
    {
        if conflicts && !has_classic && !settings.is_recipe {
            warn!(
                "{}: {} is not used: timer always writes time.offset.ns and time.duration.ns",
                setup.channel, setting.name
            );
        }
    }
    let attribute =
        |name, properties| setup.runtime.tree.create_time_attribute(name, TimeUnit::Nanoseconds, properties);
    Timer {
        offset: Some(attribute(names::OFFSET.current, Properties::DEFAULT)),
        duration: Some(attribute(names::DURATION.current, Properties::AGGREGATABLE)),
        inclusive: settings
            .flag(&INCLUSIVE)
            .then(|| attribute(names::INCLUSIVE_DURATION.current, Properties::AGGREGATABLE)),
        unix_time: unix_time(setup).filter(|_| !has_classic),
        times_sets: false,
        is_trace: crate::trace::SPEC.is_in(setup),
    }
}

fn classic(setup: &Setup<'_>) -> Timer {
    let (settings, tree) = (setup.settings, setup.runtime.tree);
    let unit = [TimeUnit::Seconds, TimeUnit::Microseconds][settings.choice(&UNIT, &["sec", "usec"])];
    let duration = |name| tree.create_time_attribute(name, unit, Properties::AGGREGATABLE);
    let offset = || tree.create_time_attribute(names::OFFSET.classic, TimeUnit::WholeMicroseconds, Properties::DEFAULT);
    // A report of the user's own says so itself, but a recipe's has no warnings about absent attributes.
    if settings.is_recipe && !settings.is_set(&OFFSET) && !TIMER.is_in(setup) {
        let mut inputs = crate::report::first_queries(setup).into_iter().flat_map(|query| query.inputs());
        if let Some(name) = inputs.find(|name| names::means(name, names::OFFSET.classic)) {
            warn!("{}: no record will have {name}: {}", setup.channel, names::WHY_NO_OFFSET);
        }
    }
    let is_inclusive =
        settings.flag(if settings.is_set(&INCLUSIVE) { &INCLUSIVE } else { &crate::event::SNAPSHOT_INFO });
    Timer {
        offset: settings.flag(&OFFSET).then(offset),
        duration: settings.flag(&DURATION).then(|| duration(names::DURATION.classic)),
        inclusive: is_inclusive.then(|| duration(names::INCLUSIVE_DURATION.classic)),
        unix_time: unix_time(setup),
        times_sets: true,
        is_trace: crate::trace::SPEC.is_in(setup),
    }
}

impl Service for Timer {
    fn declare(&self) -> Declaration {
        let times = [
            (self.offset, Start::Channel),
            (self.duration, Start::Previous),
            (self.inclusive, Start::Begin { of_sets: self.times_sets, of_visits_only: !self.is_trace }),
            (self.unix_time, Start::Clock),
        ];
        let fields = times.into_iter().filter_map(|(attribute, start)| Some(Field::Time(attribute?, start)));
        Declaration { fields: fields.collect(), ..Declaration::default() }
    }
}
