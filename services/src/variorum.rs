//! The variorum service: the power that the host draws.
//!
//! On Intel's CPUs a reading is the energy since the one before, divided by the time. So the first has no value, and
//! one that follows too soon is noise. The process therefore shares its readings, and uses each for a while.
#![allow(unsafe_code, reason = "its interface is in C")]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use caliper_core::lock::Lock;
use caliper_core::settings::split_list;
use caliper_core::{Service, Setup, descriptors, settings, warn};
use caliper_format::measure::{Combining, Measure};
use caliper_format::{NodeId, Type, Value};
use serde_json::Value as Json;

use crate::ServiceSpec;
use crate::library::{Library, functions};
use crate::meter::guest::Guest;
use crate::meter::{Meter, Readings, Source, create_metric};

settings! { SETTINGS:
    DOMAINS = "CALI_VARIORUM_DOMAINS", "",
        "What to read, separated by commas: power_node_watts, power_cpu_watts, power_mem_watts or power_gpu_watts. The last three may end in _socket_N.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "variorum",
    description: "Adds variorum.val.DOMAIN, the watts that Variorum reads, and variorum.DOMAIN, the mean of that and the reading before.",
    settings: SETTINGS,
    create,
    measures: &["variorum."],
    reads_the_present: true,
    ..ServiceSpec::PLAIN
};

/// RAPL's counters change once a millisecond.
const LEAST_INTERVAL: Duration = Duration::from_millis(20);

functions! {
    /// From release 0.8 on.
    extern "C-unwind" struct Current {
        power = c"variorum_get_power_json": fn(&mut *mut c_char) -> c_int;
    }
}

functions! {
    extern "C-unwind" struct Earlier {
        power = c"variorum_get_node_power_json": fn(&mut *mut c_char) -> c_int;
    }
}

/// By domain.
type Watts = BTreeMap<String, f64>;

/// Adds the powers in Variorum's JSON, which has objects for hosts, sockets and GPUs from release 0.8 on. A negative
/// one is not known.
fn collect(json: &Json, domain: Option<&str>, socket: Option<&str>, watts: &mut Watts) {
    if let Some(members) = json.as_object() {
        for (key, inner) in members {
            let (name, own_socket) =
                key.split_once("socket_").map_or((&key[..], socket), |(name, number)| (name, Some(number)));
            let own_domain = Some(name.trim_end_matches('_')).filter(|name| name.ends_with("_watts"));
            collect(inner, own_domain.or(domain), own_socket, watts);
        }
    } else if let Some((power, domain)) = json.as_f64().filter(|power| *power >= 0.0).zip(domain) {
        for name in socket.map(|socket| format!("{domain}_socket_{socket}")).into_iter().chain([domain.to_owned()]) {
            *watts.entry(name).or_default() += power;
        }
    }
}

struct Variorum {
    power: unsafe extern "C-unwind" fn(&mut *mut c_char) -> c_int,
    guest: Guest,
    /// When it was last asked, and its answer unless that was the first.
    latest: Lock<(Instant, Option<Watts>)>,
}

impl Variorum {
    /// With the domains that it has.
    fn load() -> Result<(Variorum, Vec<String>), String> {
        Guest::can_be_contained()?;
        let library = Library::with(c"variorum_print_power").or_else(|| Library::open(["libvariorum.so"]));
        let library = library.ok_or("libvariorum.so was not found: add its folder to LD_LIBRARY_PATH")?;
        // Before release 0.6, which brought that function, the earlier name took another argument.
        let earlier = || library.address(c"variorum_get_current_version").and(Earlier::load(library));
        let power = Current::load(library).map(|call| call.power).or_else(|| Some(earlier()?.power));
        let power = power.ok_or("Variorum is older than release 0.6")?;
        let (guest, latest) = (Guest::new("Variorum", power as usize), Lock::new((Instant::now(), None)));
        let variorum = Variorum { power, guest, latest };
        // The first call loads hwloc's plugins, which the file thread must not do.
        let domains = variorum.ask()?.into_keys().collect();
        variorum.latest.lock().0 = Instant::now();
        Ok((variorum, domains))
    }

    fn ask(&self) -> Result<Watts, String> {
        self.guest.call(|| {
            let (mut text, mut watts) = (std::ptr::null_mut(), Watts::new());
            // SAFETY: the answer is a C string from `malloc`.
            let json = unsafe {
                let has_answered = (self.power)(&mut text) == 0 && !text.is_null();
                let json = has_answered.then(|| serde_json::from_slice(CStr::from_ptr(text).to_bytes()).ok());
                libc::free(text.cast());
                json.flatten()
            };
            collect(&json.unwrap_or_default(), None, None, &mut watts);
            if watts.is_empty() { Err("Variorum cannot read the power of this host".to_owned()) } else { Ok(watts) }
        })
    }

    fn watts(&self) -> Result<Option<Watts>, String> {
        let Some(mut latest) = self.latest.unless_abandoned() else { return Ok(None) };
        // It opens a device for each CPU.
        if latest.0.elapsed() >= LEAST_INTERVAL
            && let Some(watts) = descriptors::try_privately(|| self.ask())
        {
            *latest = (Instant::now(), Some(watts?));
        }
        Ok(latest.1.clone())
    }
}

struct Domain {
    name: String,
    /// `variorum.val.NAME` and `variorum.NAME`.
    attributes: [NodeId; 2],
    previous: Option<f64>,
}

struct Power {
    variorum: &'static Variorum,
    domains: Vec<Domain>,
    failure: Option<String>,
}

impl Source for Power {
    fn read(&mut self, readings: &mut Readings) {
        if self.failure.is_some() {
            return;
        }
        let watts =
            self.variorum.watts().map_err(|cause| self.failure = Some(cause)).ok().flatten().unwrap_or_default();
        for domain in &mut self.domains {
            let Some(&now) = watts.get(&domain.name) else { continue };
            let mean = domain.previous.replace(now).map_or(now, |previous| previous.midpoint(now));
            for (attribute, power) in domain.attributes.into_iter().zip([now, mean]) {
                readings.set(attribute, Value::Uint((power + 0.5) as u64));
            }
        }
    }

    fn failure(&self) -> Option<String> {
        let is_early = self.domains.iter().all(|domain| domain.previous.is_none());
        let early = || format!("its first reading takes {} ms", LEAST_INTERVAL.as_millis());
        self.failure.clone().or_else(|| is_early.then(early))
    }
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    static LOADED: OnceLock<Result<(Variorum, Vec<String>), String>> = OnceLock::new();
    let names = Vec::from_iter(split_list(setup.settings.text(&DOMAINS), &[',']).map(str::to_lowercase));
    if names.is_empty() {
        return Err(format!("{} names no domain, such as power_node_watts", DOMAINS.name));
    }
    let (variorum, offered) = LOADED.get_or_init(Variorum::load).as_ref().map_err(String::clone)?;
    let lacking = Vec::from_iter(names.iter().filter(|name| !offered.contains(name)).map(String::as_str));
    let cause = format!("this host has no {}. It has {}", lacking.join(" and no "), offered.join(", "));
    if lacking.len() == names.len() {
        return Err(cause);
    } else if !lacking.is_empty() {
        warn!("{}: variorum: A domain is left out, because {cause}", setup.channel);
    }
    let attribute = |name: String| {
        let measure = Measure { unit: Some(("W".to_owned(), 1.0)), ..Measure::new(&name, Combining::Level) };
        create_metric(setup.runtime.tree, Type::Uint, &measure)
    };
    let domains = offered.iter().filter(|name| names.contains(name)).map(|name| Domain {
        name: name.clone(),
        attributes: [format!("variorum.val.{name}"), format!("variorum.{name}")].map(attribute),
        previous: None,
    });
    Ok(Box::new(Meter::new(setup, &SPEC, Power { variorum, domains: domains.collect(), failure: None })))
}
