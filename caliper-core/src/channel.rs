//! A channel: one configuration of services, with its own data and output. Any thread may use one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use caliper_format::spelling::hint;
use caliper_format::{Properties, RecordBuf, Type, Value};

use crate::blackboard::Blackboard;
use crate::clock::Ticks;
use crate::lock::Lock;
use crate::settings::{self, Settings};
use crate::windows::Windows;
use crate::{
    Attribute, Moment, Needs, Role, Runtime, Service, ServiceSpec, Setup, ThreadService, Verdict, inform, warn,
};

/// How a channel's snapshots at annotations are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    /// As statistics in the thread's frames.
    Profile,
    /// As entries in the thread's journal.
    Trace,
    /// One by one, through every service.
    General,
}

/// The blackboards that a channel's snapshots show.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scopes {
    pub thread: bool,
    pub process: bool,
    pub channel: bool,
}

impl Scopes {
    fn parse(text: &str) -> Option<Scopes> {
        settings::split_list(&text.to_lowercase(), &[',', ':']).try_fold(Scopes::default(), |scopes, word| match word {
            "thread" => Some(Scopes { thread: true, ..scopes }),
            "process" => Some(Scopes { process: true, ..scopes }),
            "channel" => Some(Scopes { channel: true, ..scopes }),
            _ => None,
        })
    }
}

/// What a channel is created from.
#[derive(Clone, Copy, Debug)]
pub struct ChannelPlan<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its settings.
    pub settings: &'a Settings,
    /// The services that the settings choose from.
    pub registry: &'a [ServiceSpec],
    /// See [`Channel::companion`].
    pub companion: Option<&'a Arc<Channel>>,
}

/// See the module.
pub struct Channel {
    /// Its number, which no other channel of the process ever has.
    pub id: u64,
    /// Its name.
    pub name: String,
    /// How often it writes its files while the program runs.
    pub checkpoint_interval: Option<Duration>,
    /// Whether it is written when the program ends.
    pub flushes_on_exit: AtomicBool,
    /// A second channel that measures in another way for this one's output. It starts, stops and ends with this one.
    pub companion: Option<Arc<Channel>>,
    /// What its services ask for.
    pub needs: Needs,
    /// For each service that has ticks: its position, and how often they are due.
    pub ticks: Vec<(usize, Duration)>,
    pub(crate) scopes: Scopes,
    pub(crate) services: Vec<Box<dyn Service>>,
    /// The positions of those that may add to a snapshot.
    pub(crate) measuring: Vec<usize>,
    pub(crate) pace: Pace,
    /// The attributes that get the time since the previous snapshot.
    pub(crate) durations: Vec<&'static Attribute>,
    /// The time of offset 0.
    pub origin: Ticks,
    /// When it was created, since 1970.
    pub created: Duration,
    pub(crate) windows: Windows,
    pub(crate) is_started: AtomicBool,
    pub(crate) blackboard: Lock<Blackboard>,
    /// Since when it is inactive, or 0 while it is active.
    inactive_since: AtomicU64,
    /// How long it was inactive before that.
    pub(crate) paused: AtomicU64,
    /// How many snapshots its services have lost.
    pub(crate) dropped: AtomicU64,
    pub(crate) has_unfinished: AtomicBool,
    pub(crate) is_written: AtomicBool,
}

impl std::fmt::Debug for Channel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Channel").field("id", &self.id).field("name", &self.name).finish_non_exhaustive()
    }
}

fn create_services(setup: &Setup<'_>, registry: &[ServiceSpec]) -> Vec<Box<dyn Service>> {
    let (channel, wanted) = (setup.channel, setup.settings.services());
    for name in wanted.iter().filter(|name| !registry.iter().any(|spec| spec.name == **name)) {
        warn!(
            "{channel}: the service \"{name}\" is not available{}",
            hint(name, registry.iter().map(|spec| spec.name))
        );
    }
    let create = |spec: &ServiceSpec| {
        let created = (spec.create)(setup).inspect(|_| inform!("{channel}: Registered {} service", spec.name));
        created.inspect_err(|cause| warn!("{channel}: the {} service is off: {cause}", spec.name)).ok()
    };
    registry.iter().filter(|spec| wanted.iter().any(|name| name == spec.name)).filter_map(create).collect()
}

fn pace(roles: &[Role], scopes: Scopes) -> Pace {
    let any = |test: fn(&Role) -> bool| roles.iter().any(test);
    let differs_each_time =
        any(|role| matches!(role, Role::Trigger { marks: true } | Role::Timer { adds_metrics: true, .. }));
    match (any(|role| matches!(role, Role::Profile)), any(|role| matches!(role, Role::Trace))) {
        _ if any(|role| matches!(role, Role::Other)) || !scopes.thread => Pace::General,
        (true, false) if !differs_each_time => Pace::Profile,
        (false, true) if scopes.process && !scopes.channel => Pace::Trace,
        _ => Pace::General,
    }
}

impl Channel {
    /// An inactive channel.
    pub(crate) fn new(runtime: &'static Runtime, id: u64, plan: ChannelPlan<'_>) -> Channel {
        let ChannelPlan { name, settings, registry, companion } = plan;
        inform!("Creating channel {name}");
        let services = create_services(&Setup { runtime, id, channel: name, settings, companion }, registry);
        let scopes = settings.parsed(&settings::SCOPES, "thread, process or channel", Scopes::parse);
        let roles: Vec<_> = services.iter().map(|service| service.role()).collect();
        let durations =
            roles.iter().filter_map(|role| if let Role::Timer { duration, .. } = role { *duration } else { None });
        let (origin, started) = (runtime.clock.now(), SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        let channel = Channel {
            id,
            name: name.to_owned(),
            checkpoint_interval: settings.seconds(&settings::CHECKPOINT),
            flushes_on_exit: settings.flag(&settings::FLUSH_ON_EXIT).into(),
            measuring: (0..roles.len())
                .filter(|&position| matches!(roles[position], Role::Trigger { .. } | Role::Timer { .. } | Role::Other))
                .collect(),
            pace: pace(&roles, scopes),
            companion: companion.cloned(),
            needs: services.iter().fold(Needs::default(), |needs, service| needs.with(service.needs())),
            ticks: (0..)
                .zip(&services)
                .filter_map(|(position, service)| Some((position, service.tick_interval()?)))
                .collect(),
            scopes,
            durations: durations.collect(),
            services,
            origin,
            created: started,
            windows: Windows::new(&runtime.switch, settings),
            is_started: false.into(),
            blackboard: Lock::default(),
            inactive_since: origin.into(),
            paused: 0.into(),
            dropped: 0.into(),
            has_unfinished: false.into(),
            is_written: false.into(),
        };
        channel.set_global(runtime, "cali.channel", name.into());
        channel.set_global(runtime, "starttime.sec", started.as_secs().into());
        channel.set_global(runtime, "starttime.nsec", started.subsec_nanos().into());
        channel
    }

    /// Sets a global that only this channel's output has. The program's own attribute of that name is not affected.
    pub fn describe(&self, runtime: &Runtime, name: &str, value: Value<'_>) {
        self.set_quietly(runtime, runtime.tree.create_unlisted_global(name.as_bytes(), value.value_type(), &[]), value);
    }

    fn set_global(&self, runtime: &Runtime, name: &str, value: Value<'_>) {
        let properties = Properties::GLOBAL | Properties::SKIP_EVENTS;
        let attribute = runtime.tree.create_attribute(name.as_bytes(), value.value_type(), properties, &[]);
        let text = value.to_string();
        let value = if attribute.value_type == Type::String { text.as_str().into() } else { value };
        self.set_quietly(runtime, attribute, value);
    }

    /// Sets a value on its own blackboard, without an event.
    pub fn set_quietly(&self, runtime: &Runtime, attribute: &'static Attribute, value: Value<'_>) {
        if let Some(mut blackboard) = self.blackboard.unless_abandoned() {
            blackboard.set(&runtime.tree, attribute, value, 0);
        }
        if self.scopes.channel {
            runtime.mark_threads_stale();
        }
    }

    /// Ways into its buffers for records that are of no thread. Use them inside [`Runtime::feed`].
    pub fn buffers(&self) -> Vec<Box<dyn ThreadService>> {
        self.services.iter().filter(|service| service.is_buffer()).filter_map(|service| service.for_thread()).collect()
    }

    /// It and its companion.
    pub fn family(&self) -> impl Iterator<Item = &Channel> {
        std::iter::once(self).chain(self.companion.as_deref())
    }

    /// Whether it has been started, and not stopped.
    pub fn is_started(&self) -> bool {
        self.is_started.load(Ordering::Relaxed)
    }

    /// Whether it takes snapshots: it has been started, and is in a [window](crate::windows).
    pub fn is_active(&self) -> bool {
        self.inactive_since.load(Ordering::Relaxed) == 0
    }

    /// Whether it has not been stopped since before this time.
    pub(crate) fn was_active_at(&self, time: Ticks) -> bool {
        self.is_active() || time <= self.inactive_since.load(Ordering::Relaxed)
    }

    /// How long it was stopped before its latest start.
    pub fn paused(&self) -> Ticks {
        self.paused.load(Ordering::Relaxed)
    }

    /// Whether it has been flushed, other than by a checkpoint, since its last checkpoint.
    pub fn is_written(&self) -> bool {
        self.is_written.load(Ordering::Relaxed)
    }

    /// Whether it has a service that writes output.
    pub fn has_output(&self) -> bool {
        self.services.iter().any(|service| matches!(service.role(), Role::Output))
    }

    /// Whether the program's asynchronous events become snapshots in it.
    pub fn takes_async_events(&self) -> bool {
        self.services.iter().any(|service| service.takes_async_events())
    }

    /// Whether its records only ever grow in number, so that a flush can go on where an earlier one stopped.
    pub fn only_appends(&self) -> bool {
        !self.services.iter().any(|service| service.revises_records())
    }

    pub(crate) fn set_active(&self, active: bool, now: Ticks) {
        match self.inactive_since.load(Ordering::Relaxed) {
            0 if !active => self.inactive_since.store(now, Ordering::Relaxed),
            since if active && since != 0 => {
                self.paused.fetch_add(now.saturating_sub(since), Ordering::Relaxed);
                self.inactive_since.store(0, Ordering::Relaxed);
            }
            _ => return,
        }
        self.windows.note_edge(now);
    }

    pub(crate) fn stop(&self, now: Ticks) {
        self.is_started.store(false, Ordering::Relaxed);
        self.set_active(false, now);
    }

    #[inline]
    pub(crate) fn measure(&self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        self.measuring.iter().for_each(|&position| self.services[position].measure(moment, snapshot));
    }

    pub(crate) fn verdict(&self, attribute: &Attribute, value: Option<Value<'_>>) -> Verdict {
        self.services.iter().map(|service| service.verdict(attribute, value)).max().unwrap_or(Verdict::Ignore)
    }
}
