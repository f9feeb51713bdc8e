//! The mpit service: the performance variables of MPI_T, between `MPI_Init` and `MPI_Finalize`.
//!
//! The process has one session, which only threads that may call MPI use.

use std::ffi::{CStr, c_void};

use caliper_core::lock::Lock;
use caliper_core::settings::split_list;
use caliper_core::{Service, Setup, SharedTree, inform, settings, warn};
use caliper_format::measure::{Combining, Measure};
use caliper_format::spelling::hint;
use caliper_format::{NodeId, Properties, Type, Value};

use super::presence;
use super::shim::{Shim, ToolInterface, Variable};
use crate::ServiceSpec;
use crate::meter::{Count, Meter, Readings, Source, create_metric, plus};

settings! { SETTINGS:
    NAMES = "CALI_MPIT_PVARS", "", "The performance variables to read, separated by commas. Without any, all are read.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "mpit",
    description: "Adds mpit.NAME for the performance variables of MPI_T: the growth of a counter or timer, or a level.",
    settings: SETTINGS,
    create,
    measures: &["mpit."],
    reads_the_present: true,
    ..ServiceSpec::PLAIN
};

/// How the elements of a variable, such as those for each peer, become one number.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Growth,
    Total,
    Greatest,
    Least,
    /// They do not.
    Code,
}

/// In the shim's order.
const CLASSES: [(&str, Kind); 10] = [
    ("state", Kind::Code),
    ("level", Kind::Total),
    ("size", Kind::Total),
    ("percentage", Kind::Greatest),
    ("highwatermark", Kind::Greatest),
    ("lowwatermark", Kind::Least),
    ("counter", Kind::Growth),
    ("aggregate", Kind::Growth),
    ("timer", Kind::Growth),
    ("generic", Kind::Code),
];

/// The element at a position, by the shim's number for the type.
fn element(value_type: i32, words: &[u64], position: usize) -> Count {
    let narrow = || object::slice_from_all_bytes::<u32>(object::bytes_of_slice(words)).map_or(0, |all| all[position]);
    match value_type {
        0 => Count::I32(narrow().cast_signed()),
        1 => Count::U32(narrow()),
        2 => Count::I64(words[position].cast_signed()),
        3 | 4 => Count::U64(words[position]),
        _ => Count::F64(f64::from_bits(words[position])),
    }
}

#[derive(Clone, Copy)]
enum Session {
    NotOpened,
    /// With the number of variables.
    Open(i32),
    Closed,
}

/// It is held during each call to MPI_T.
static SESSION: Lock<Session> = Lock::new(Session::NotOpened);

/// While MPI is being finalized. Open MPI crashes if MPI_T ends after MPI.
pub(super) fn close() {
    if let Some(mut session) = SESSION.unless_abandoned()
        && let Session::Open(_) = std::mem::replace(&mut *session, Session::Closed)
        && let Some(tools) = presence::shim().and_then(|shim| shim.variables.as_ref())
    {
        // SAFETY: the session is open, and this thread may call MPI.
        unsafe { (tools.close)() };
    }
}

/// Open MPI offers the variables of PSM2 even if it has not started that transport, and then crashes when one is read.
fn is_dangling(shim: &Shim, name: &str) -> bool {
    let uses_psm2 = |pointer: usize| {
        // SAFETY: it is the address of a pointer, all zeros are a valid answer, and a name in that is a C string.
        unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(*(pointer as *const *const c_void), &mut found);
            !found.dli_sname.is_null() && CStr::from_ptr(found.dli_sname) == c"mca_mtl_psm2_component"
        }
    };
    name.starts_with("mtl_psm2_") && !shim.transport.is_some_and(uses_psm2)
}

struct Started {
    handle: usize,
    value_type: i32,
    kind: Kind,
    attribute: NodeId,
    /// A word for each element, now and at the previous reading.
    words: Vec<u64>,
    previous: Option<Vec<u64>>,
}

impl Started {
    fn read(&mut self, tools: &ToolInterface, readings: &mut Readings) {
        // SAFETY: the session is open, and there is room for each element.
        if unsafe { (tools.read)(self.handle, self.words.as_mut_ptr()) } == 0 {
            return;
        }
        let (value_type, positions) = (self.value_type, 0..self.words.len());
        let now = |position| element(value_type, &self.words, position);
        if self.kind == Kind::Growth {
            let growth = |position| now(position).growth_since(element(value_type, self.previous.as_ref()?, position));
            if let Some(sum) = positions.filter_map(growth).reduce(plus) {
                readings.add(self.attribute, sum);
            }
            return self.previous.get_or_insert_default().clone_from(&self.words);
        }
        let values = positions.map(|position| now(position).value());
        let level = match self.kind {
            Kind::Greatest => values.max_by(|one, other| one.compare(*other)),
            Kind::Least => values.min_by(|one, other| one.compare(*other)),
            _ => values.reduce(plus),
        };
        if let Some(level) = level {
            readings.set(self.attribute, level);
        }
    }
}

struct Variables {
    tree: &'static SharedTree,
    channel: String,
    wanted: Vec<String>,
    /// Once MPI has been found running.
    started: Option<Result<Vec<Started>, String>>,
}

impl Variables {
    fn attribute(&self, name: &str, variable: &Variable) -> NodeId {
        let ((class, kind), name) = (CLASSES[variable.class as usize], format!("mpit.{name}"));
        let value_type = match element(variable.value_type, &[0], 0).value() {
            Value::Int(_) if kind == Kind::Growth => Type::Uint,
            zero => zero.value_type(),
        };
        let combining = match kind {
            Kind::Code => return self.tree.create_measurement(&name, value_type, Properties::DEFAULT).id(),
            Kind::Growth => Combining::Increment,
            Kind::Least => Combining::Least,
            Kind::Total | Kind::Greatest => Combining::Level,
        };
        // The standard gives a timer a unit only if it is a double.
        let unit = (class == "timer" && value_type == Type::Double).then(|| (Measure::SECONDS.to_owned(), 1.0));
        create_metric(self.tree, value_type, &Measure { unit, ..Measure::new(&name, combining) })
    }

    fn start(&self, shim: &Shim, session: &mut Session) -> Result<Vec<Started>, String> {
        let tools = shim.variables.as_ref().ok_or("CALI_MPI_SHIM names a shim from before MPI_T: build it again")?;
        if let Session::NotOpened = session {
            // SAFETY: this thread may call MPI.
            *session =
                Some(unsafe { (tools.open)() }).filter(|count| *count >= 0).map_or(Session::Closed, Session::Open);
        }
        let Session::Open(count) = *session else { return Err("MPI_T cannot be started".to_owned()) };
        let (mut started, mut offered, mut taken) = (Vec::new(), Vec::new(), Vec::new());
        for index in 0..count {
            let (mut variable, mut handle) = (Variable { name: [0; 256], class: 0, value_type: 0 }, 0);
            // SAFETY: the session is open.
            if unsafe { (tools.describe)(index, &mut variable) } == 0 {
                continue;
            }
            let name = CStr::from_bytes_until_nul(&variable.name).unwrap_or_default().to_string_lossy().into_owned();
            offered.push(name.clone());
            let (name, (class, kind)) = (name.as_str(), CLASSES[variable.class as usize]);
            let is_wanted = self.wanted.is_empty() || self.wanted.iter().any(|own| own.eq_ignore_ascii_case(name));
            if !is_wanted || variable.value_type < 0 || is_dangling(shim, name) {
                continue;
            }
            // SAFETY: as above.
            let elements = unsafe { (tools.start)(index, &mut handle) }.max(0) as usize;
            if elements == 1 || elements > 1 && kind != Kind::Code {
                // Variables of different classes may have one name.
                let is_taken = taken.iter().any(|other| other == name);
                let attribute =
                    self.attribute(&if is_taken { format!("{name}.{class}") } else { name.to_owned() }, &variable);
                let (value_type, words) = (variable.value_type, vec![0; elements]);
                started.push(Started { handle, value_type, kind, attribute, words, previous: None });
                taken.push(name.to_owned());
            }
        }
        inform!("{}: mpit: Reading {}", self.channel, taken.join(", "));
        let is_among = |names: &[String], name: &str| names.iter().any(|own| own.eq_ignore_ascii_case(name));
        let cause = |name: &String| match is_among(&offered, name) {
            true => format!("{name} is not in use, or is no number of the process or of a communicator"),
            false => {
                format!("this MPI has no performance variable {name}{}", hint(name, offered.iter().map(String::as_str)))
            }
        };
        let causes = Vec::from_iter(self.wanted.iter().filter(|name| !is_among(&taken, name)).map(cause));
        if started.is_empty() {
            let is_general = causes.is_empty() || offered.is_empty();
            return Err(if is_general {
                "this MPI has no performance variables".to_owned()
            } else {
                causes.join("; ")
            });
        }
        // The other ranks would say the same.
        for cause in causes.iter().filter(|_| presence::world().is_some_and(|world| world.rank == 0)) {
            warn!("{}: mpit: A variable is left out, because {cause}", self.channel);
        }
        Ok(started)
    }
}

impl Source for Variables {
    fn read(&mut self, readings: &mut Readings) {
        // MPI_Finalize closes the session before it ends MPI, so the lock comes first.
        let Some(mut session) = SESSION.unless_abandoned() else { return };
        let Some(shim) = presence::shim() else { return };
        if self.started.is_none() {
            self.started = Some(self.start(shim, &mut session));
        }
        if let (Some(Ok(started)), Some(tools), Session::Open(_)) = (&mut self.started, &shim.variables, *session) {
            started.iter_mut().for_each(|variable| variable.read(tools, readings));
        }
    }

    fn failure(&self) -> Option<String> {
        match &self.started {
            Some(outcome) => outcome.as_ref().err().cloned(),
            None => Some("the program has not been seen to start MPI".to_owned()),
        }
    }
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let wanted = split_list(setup.settings.text(&NAMES), &[',']).map(str::to_owned).collect();
    let variables = Variables { tree: setup.runtime.tree, channel: setup.channel.to_owned(), wanted, started: None };
    Ok(Box::new(Meter::new(setup, &SPEC, variables)))
}
