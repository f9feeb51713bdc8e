//! Channels that a program sets up from services and their settings, and snapshots that it takes itself.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use caliper_core::settings::Sources;
use caliper_core::{Arguments, Callback, Cause, Results, Runtime, State, Subscription, Target, log, warn};
use caliper_format::{NodeId, RecordBuf, Type, Value};
use caliper_services::mpi;

use crate::lifecycle::{self, Process, control, guarded, with_state};
use crate::{Attribute, ConfigError, Snapshot};

/// How [`Channel::create`] goes about it.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChannelOptions {
    /// Leaves the channel stopped.
    pub leave_inactive: bool,
    /// Takes the settings that are not given from `CALI_*` variables.
    pub read_environment: bool,
}

/// One configuration of services, with its own data and output. It lives until it is deleted or the program ends.
///
/// ```
/// use caliper::{Channel, ChannelOptions};
///
/// let settings = [("CALI_SERVICES_ENABLE", "event,aggregate")];
/// let channel = Channel::create("visits", settings, ChannelOptions::default()).unwrap();
/// drop(caliper::region("solve"));
///
/// let mut report = Vec::new();
/// channel.write_report("select path,sum(region.count) where path group by path format expand", false, &mut report)?;
/// assert_eq!(report, b"path=solve,sum#region.count=1\n");
/// # Ok::<(), caliper::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Channel(pub(crate) Arc<caliper_core::Channel>);

impl Channel {
    /// Creates a channel from settings such as `("CALI_SERVICES_ENABLE", "event,trace,recorder")`.
    ///
    /// It fails only in a signal handler that has interrupted the library.
    pub fn create<K: AsRef<str>, V: AsRef<str>>(
        name: &str,
        settings: impl IntoIterator<Item = (K, V)>,
        options: ChannelOptions,
    ) -> Option<Channel> {
        let channel = control(|process| {
            let mut sources = Sources::new();
            sources.ignores_environment = !options.read_environment;
            settings.into_iter().for_each(|(name, value)| sources.set(name.as_ref(), value.as_ref()));
            Channel(lifecycle::create_channel(process, name, &sources))
        })?;
        if !options.leave_inactive {
            channel.start();
        }
        Some(channel)
    }

    /// The channel with this [`Channel::id`], unless it has been deleted.
    pub fn find(id: u64) -> Option<Channel> {
        with_state(|state| state.channel(id)).flatten().map(Channel)
    }

    /// The channels that have not been deleted, oldest first.
    pub fn all() -> Vec<Channel> {
        control(|process| process.runtime.channels().into_iter().map(Channel).collect()).unwrap_or_default()
    }

    /// Its number, which no other channel of the process ever has.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether it has been started and not stopped. It takes snapshots unless collection is [paused](crate::pause).
    pub fn is_active(&self) -> bool {
        self.0.is_started()
    }

    /// Starts taking snapshots.
    pub fn start(&self) {
        control(|process| lifecycle::activate(process, &self.0));
        // The calling thread's counters start now, and not at its next annotation.
        lifecycle::init();
    }

    /// Stops taking snapshots. The time until the next start is charged to no region.
    pub fn stop(&self) {
        control(|process| process.runtime.set_active(&self.0, false));
    }

    /// Writes its output, and goes on measuring. With `clear` its buffers start again, and later output gets a new file.
    pub fn flush(&self, clear: bool) {
        control(|process| lifecycle::flush_channels(process, [&*self.0], clear));
    }

    /// Under MPI, says which communicator the report will be flushed with, or that this is not known yet. Unless it has
    /// all ranks, the channel then takes no part when MPI is finalized. Returns whether that is so.
    ///
    /// # Safety
    /// The number is an `MPI_Comm` of C that is valid.
    #[allow(unsafe_code, reason = "MPI trusts its handles")]
    pub unsafe fn leave_world(&self, communicator: Option<usize>) -> bool {
        control(|_| mpi::leave_world(&self.0, communicator)) == Some(true)
    }

    /// Makes the report with the ranks of a communicator, which must all call this. With `wants_text`, the first of them
    /// gets it in place of the channel's output.
    ///
    /// # Safety
    /// As for [`Channel::leave_world`].
    #[allow(unsafe_code, reason = "MPI trusts its handles")]
    pub unsafe fn flush_among(&self, communicator: usize, wants_text: bool) -> Vec<u8> {
        let flush = |process: &Process| {
            mpi::notice(Some(process.runtime));
            self.set_flush_on_exit(false);
            mpi::flush_among(process.runtime, &self.0, communicator, wants_text)
        };
        control(flush).unwrap_or_default()
    }

    /// Empties its buffers without writing them.
    pub fn clear(&self) {
        control(|process| process.runtime.clear(&self.0, Cause::Request));
    }

    /// Writes the result of a CalQL query over its records to `out`.
    pub fn write_report(&self, query: &str, clear: bool, out: &mut dyn Write) -> Result<(), ConfigError> {
        // `out` may itself be annotated, so it is used only after the flush has let go of the runtime.
        let report = control(|process| {
            let (query, mut text) = (caliper_services::parse_query(query).map_err(io::Error::other)?, Vec::new());
            let run = |flush: &caliper_core::Flush<'_>| caliper_services::run_query(flush, &query, &mut text);
            let notes = process.runtime.collect(&self.0, Cause::Request, clear, run)?;
            notes
                .errors
                .iter()
                .chain(&notes.warnings)
                .filter(|note| log::is_first(note))
                .for_each(|note| warn!("{}: {note}", self.name()));
            Ok(text)
        });
        report
            .unwrap_or(Ok(Vec::new()))
            .and_then(|text| out.write_all(&text))
            .map_err(|error| ConfigError(error.to_string()))
    }

    /// Removes it, with the data that it has not written.
    pub fn delete(self) {
        control(|process| process.runtime.delete_channel(&self.0));
    }

    /// Removes it. If it would be written at exit and has never been written, it is written now.
    pub fn close(self) {
        control(|process| {
            process.runtime.set_active(&self.0, false);
            if self.0.flushes_on_exit.load(Ordering::Relaxed) && !self.0.is_written() && !process.is_idle_child() {
                lifecycle::flush_channels(process, [&*self.0], false);
            }
            process.runtime.delete_channel(&self.0);
        });
    }

    /// Adds a fact about the run to this channel's output alone.
    pub fn describe<'a>(&self, name: &str, value: impl Into<Value<'a>>) {
        control(|process| self.0.describe(process.runtime, name, value.into()));
    }

    /// The facts about the run that the program and this channel have set.
    pub fn globals(&self) -> Snapshot {
        with_state(|state| Snapshot::new(state.runtime().globals(Some(&self.0)).view(), state.runtime()))
            .unwrap_or_default()
    }

    /// Takes a snapshot with these extra values, if the channel is active.
    pub fn push_snapshot<'a>(&self, extra: impl IntoIterator<Item = (Attribute, Value<'a>)>) {
        with_state(|state| push(state, |channel| channel.id == self.id(), extra));
    }

    /// Takes a snapshot with the channel's measurements, and returns it instead of keeping it.
    pub fn pull_snapshot(&self) -> Snapshot {
        if let Some(subscription) = self.0.subscription(&[Callback::Snapshot]) {
            return guarded(|| self.pull_with_callbacks(subscription)).flatten().unwrap_or_default();
        }
        let pull = |state: &mut State| {
            let runtime = state.runtime();
            Snapshot::new(state.pull_snapshot(&self.0), runtime)
        };
        with_state(pull).unwrap_or_default()
    }

    fn pull_with_callbacks(&self, subscription: &Subscription) -> Option<Snapshot> {
        let (mut snapshot, mut added) = (RecordBuf::default(), Results::default());
        with_state(|state| snapshot.extend(state.pull_snapshot(&self.0)))?;
        let (record, results) = (snapshot.view(), Some(&mut added));
        subscription.call(Callback::Snapshot, Arguments { record, results, ..Arguments::default() });
        added.records.iter().for_each(|added| snapshot.extend(added));
        with_state(|state| Snapshot::new(snapshot.view(), state.runtime()))
    }

    /// Adds a value to the channel's own blackboard.
    pub fn begin<'a>(&self, attribute: Attribute, value: impl Into<Value<'a>>) {
        attribute.with(|state, attribute| state.begin(Target::Channel(&self.0), attribute, value.into()));
    }

    /// Removes a value from the channel's own blackboard.
    pub fn end(&self, attribute: Attribute) {
        attribute.with(|state, attribute| state.end(Target::Channel(&self.0), attribute, None));
    }

    /// Replaces a value on the channel's own blackboard. A global there is in this channel's output alone.
    pub fn set<'a>(&self, attribute: Attribute, value: impl Into<Value<'a>>) {
        attribute.with(|state, attribute| state.set(Target::Channel(&self.0), attribute, value.into()));
    }

    /// A value from the channel's own blackboard.
    pub fn get(&self, attribute: Attribute) -> Option<Value<'static>> {
        attribute.with(|state, attribute| state.get(Target::Channel(&self.0), attribute)).flatten()
    }

    pub(crate) fn set_flush_on_exit(&self, flushes: bool) {
        self.0.flushes_on_exit.store(flushes, Ordering::Relaxed);
    }
}

impl Snapshot {
    /// Each attribute and value. Those of one attribute come innermost first. A NUL follows the bytes of a string,
    /// and they are never freed.
    pub fn values(&self) -> Vec<(Attribute, Value<'static>)> {
        let read = |runtime: &Runtime| {
            let (tree, mut pairs) = (runtime.tree, Vec::new());
            let node = |id: u64| tree.try_get(NodeId(id.try_into().ok()?));
            for &[id, value_type, bits] in &self.0 {
                match (node(id)?, Type::from_number(value_type)) {
                    (tip, None) => pairs.extend(tip.branch().map(|node| (node.attribute, node.value))),
                    (attribute, Some(Type::String | Type::Usr)) => pairs.push((attribute.id, node(bits)?.value)),
                    (attribute, Some(value_type)) => {
                        pairs.push((attribute.id, Value::from_parts(value_type, bits, &[])))
                    }
                }
            }
            Some(
                pairs.into_iter().map(|(id, value)| (Attribute::from_index(tree.attribute(id).index), value)).collect(),
            )
        };
        with_state(|state| read(state.runtime())).flatten().unwrap_or_default()
    }
}

pub(crate) fn push<'a>(
    state: &mut State,
    is_wanted: impl Fn(&caliper_core::Channel) -> bool,
    extra: impl IntoIterator<Item = (Attribute, Value<'a>)>,
) {
    state.push_snapshot(is_wanted, extra.into_iter().map(|(attribute, value)| (attribute.index(), value)));
}

/// Takes a snapshot with these extra values in every active channel.
pub fn push_snapshot<'a>(extra: impl IntoIterator<Item = (Attribute, Value<'a>)>) {
    with_state(|state| push(state, |_| true, extra));
}

/// Writes the output of the channels that the environment configured. See [`Channel::flush`].
pub fn flush(clear: bool) {
    control(|process| lifecycle::flush_channels(process, process.configured_channels(), clear));
}
