//! Creates channels from settings and recipes, and activates them. The caller is starting the runtime, or in `control`.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use caliper_core::settings::{self, Settings, Sources};
use caliper_core::{Callback, Channel, ChannelSpec, log, process, warn};
use caliper_services::{mpi, status};

use super::process::Process;
use super::{callbacks, threads};
use crate::advice;
use crate::config::{self, Choice, Rules};

/// The settings that `sources` lead to. Each fault of a configuration file or a name is reported once.
pub(super) fn resolve(sources: &Sources) -> Settings {
    let (settings, problems) = sources.resolve();
    settings.configure_log();
    let problems = [problems, advice::on_names(&settings)].concat();
    problems.iter().filter(|problem| log::is_first(problem)).for_each(|problem| warn!("{problem}"));
    settings
}

/// `check_level` is the verbosity at which it is pointed out that there will be no output.
fn create(
    process: &Process,
    name: &str,
    settings: &Settings,
    check_level: u32,
    companion: Option<Arc<Channel>>,
) -> Arc<Channel> {
    if let Some(remark) = advice::on_services(settings).filter(|_| settings.flag(&settings::CONFIG_CHECK)) {
        log::write(check_level, format_args!("{name}: {remark}"));
    }
    let companion = companion.or_else(|| Some(create_recipe_channel(process, &config::timeseries_profile(settings)?)));
    let spec = ChannelSpec { name, settings, create_services: caliper_services::create, companion: companion.as_ref() };
    let channel = process.runtime.create_channel(spec);
    mpi::expect_trace(settings);
    if channel.hang_after.is_some() {
        status::prepare(process.runtime);
    }
    // From now on, the start and the end of MPI are seen.
    mpi::watch(Some(process.runtime), process.mpi_events);
    mpi::notice(Some(process.runtime));
    // Those of the environment's channels wait until the start has let go of its lock.
    if process.configured.get().is_some() {
        callbacks::register(&channel, &callbacks::added_services(&channel));
    }
    channel
}

/// An inactive channel with the program's own settings.
pub(crate) fn create_channel(process: &Process, name: &str, sources: &Sources) -> Arc<Channel> {
    // The program may mean to read the data itself, so a missing output service is only worth a remark.
    create(process, name, &resolve(sources), 1, None)
}

/// A recipe's channel, which is inactive.
pub(crate) fn create_recipe_channel(process: &Process, choice: &Choice) -> Arc<Channel> {
    let mut settings = resolve(&choice.sources(process.runtime.generation));
    settings.is_recipe = true;
    let companion = choice.companion.as_ref().map(|companion| create_recipe_channel(process, companion));
    let channel = create(process, &choice.recipe.name, &settings, 1, companion);
    let writes = channel.plan.writes() || channel.subscription(&[Callback::WriteOutput]).is_some();
    channel.flushes_on_exit.store(writes, Ordering::Relaxed);
    choice.for_each_global(|name, value| channel.describe(process.runtime, name, value));
    channel
}

/// The launcher's recipes for a process on another host. Its files get a name of their own, since the times of files
/// cannot tell there which are of this run.
fn far_recipes(settings: &Settings) -> Option<String> {
    let is_far = settings.is_set(&settings::RUN_FAR_CHANNELS) && process::is_far_from_launcher();
    is_far.then(|| {
        let (stem, unique) = (settings::FAR_PROCESS, RandomState::new().hash_one(process::load_time()));
        settings.text(&settings::RUN_FAR_CHANNELS).replace(&format!("/{stem}."), &format!("/{stem}-{unique:x}."))
    })
}

/// The channels that the environment configures, active. Nobody is there to mend `CALI_CONFIG`, so a part that is
/// wrong costs only itself.
pub(super) fn start_configured(process: &Process, settings: &Settings) -> Vec<Arc<Channel>> {
    let has_default = !settings.services().is_empty() || settings.seconds(&settings::HANG_AFTER).is_some();
    let mut channels = Vec::from_iter(has_default.then(|| create(process, "default", settings, 0, None)));
    for (text, is_launchers) in settings.config_strings() {
        let mut rules = Rules::built_in();
        if process.has_launcher && !is_launchers {
            rules.defaults.push((None, ("outside_regions".to_owned(), "true".to_owned())));
        }
        let far = is_launchers.then(|| far_recipes(settings)).flatten();
        let reading = rules.read(far.as_deref().unwrap_or(text), false, process.runtime.generation);
        let (errors, warnings) = ([&reading.remarks.errors[..], &reading.unknown].concat(), &reading.remarks.warnings);
        errors.iter().for_each(|error| warn!("CALI_CONFIG: error: {error}"));
        reading.print_warnings_and_help();
        if reading.choices.is_empty() && errors.is_empty() && warnings.is_empty() && reading.help.is_empty() {
            warn!("CALI_CONFIG names no recipe, such as runtime-report, so it measures nothing");
        }
        let choices = reading.choices.iter().filter(|choice| !choice.has_controller());
        channels.extend(choices.map(|choice| create_recipe_channel(process, choice)));
    }
    channels.iter().for_each(|channel| activate(process, channel));
    channels
}

pub(crate) fn activate(process: &Process, channel: &Arc<Channel>) {
    process.runtime.set_active(channel, true);
    channel.family().for_each(|member| threads::watch(process, member));
}
