//! What the library knows of a service before it makes one.

use caliper_core::settings::{Setting, Settings};
use caliper_core::{Service, Setup};

use crate::output::Place;

/// Makes a service for a channel, or says why it cannot.
pub type Create = fn(&Setup<'_>) -> Result<Box<dyn Service>, String>;

/// A service's entry in [`crate::SERVICES`].
#[derive(Clone, Copy, Debug)]
pub struct ServiceSpec {
    /// Its name in `CALI_SERVICES_ENABLE`.
    pub name: &'static str,
    /// One sentence for the reference.
    pub description: &'static str,
    /// The settings that it reads.
    pub settings: &'static [Setting],
    /// Makes one.
    pub create: Create,
    /// Why it cannot work in this build or on this machine, where that is known without its settings.
    pub obstacle: fn() -> Option<String>,
    /// Does what it needs done before the program first uses another runtime, which may be before its first mark.
    pub start_early: fn(),
    /// Where it will write.
    pub place: fn(&Settings) -> Option<Place>,
    /// The attributes that it sets, whose events trigger only in a channel that has it.
    pub own_events: &'static [&'static str],
    /// The starts of the names of attributes that only it gives. Without it, a report says why their columns are empty.
    pub measures: &'static [&'static str],
    /// Whether it reads values that are not known for the time of a [sample](caliper_core::Moment::defers_readings).
    pub reads_the_present: bool,
}

impl ServiceSpec {
    /// What a spec has unless it says otherwise.
    pub const PLAIN: ServiceSpec = ServiceSpec {
        name: "",
        description: "",
        settings: &[],
        create: |_| Err("it has no function to create it".to_owned()),
        obstacle: || None,
        start_early: || (),
        place: |_| None,
        own_events: &[],
        measures: &[],
        reads_the_present: false,
    };

    /// Whether a channel's settings ask for it.
    pub fn is_in(&self, setup: &Setup<'_>) -> bool {
        setup.settings.services().iter().any(|name| name == self.name)
    }
}
