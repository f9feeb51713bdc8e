//! Settings: `CALI_*` names with text values, and where they come from.
//!
//! From the weakest to the strongest: a setting's default, the program's presets, the `default` profile of the
//! configuration files, the profiles that `CALI_CONFIG_PROFILE` names, the environment, and what the program sets.

mod file;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use caliper_format::Properties;
use caliper_format::names::Generation;
use caliper_format::spelling::hint;
pub use caliper_format::text::parse_flag;
use file::Profiles;

use crate::{log, warn};

/// The declaration of a setting. Reading it, `--help` and the reference page all come from this.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// The variable.
    pub name: &'static str,
    /// Its value where none is given.
    pub default: &'static str,
    /// What it does.
    pub description: &'static str,
}

/// Declares settings as constants, and a list of them all.
#[macro_export]
macro_rules! settings {
    ($list_visibility:vis $list:ident: $($constant:ident = $name:literal, $default:expr, $description:literal;)*) => {
        $(
            #[doc = $description]
            $list_visibility const $constant: $crate::settings::Setting =
                $crate::settings::Setting { name: $name, default: $default, description: $description };
        )*
        /// The settings that are declared here.
        $list_visibility const $list: &[$crate::settings::Setting] = &[$($constant),*];
    };
}

const DEFAULT_NAMES: &str = match option_env!("CALIPER_DEFAULT_NAMES") {
    Some(names) => names,
    None => "classic",
};

settings! { pub OF_PROCESS:
    CONFIG = "CALI_CONFIG", "", "Recipes to run, with their options.";
    CONFIG_FILE = "CALI_CONFIG_FILE", "caliper.config", "Configuration files, separated by commas.";
    CONFIG_PROFILE = "CALI_CONFIG_PROFILE", "", "Profiles to take from those files or from the built-in ones.";
    NAMES = "CALI_NAMES", DEFAULT_NAMES, "The generation of built-in attribute names: classic or current.";
    VERBOSITY = "CALI_LOG_VERBOSITY", "0", "0 shows warnings; 1 also shows what the library does, and 2 the sizes of its tree and blackboards at the end.";
    LOG_FILE = "CALI_LOG_LOGFILE", "stderr", "Where messages go: stderr, stdout, none, or the end of a file.";
    ATTRIBUTE_PROPERTIES = "CALI_CALIPER_ATTRIBUTE_PROPERTIES", "",
        "Properties that replace those the program gives, as in region=process_scope:nested,step=asvalue.";
    DEFAULT_SCOPE = "CALI_CALIPER_ATTRIBUTE_DEFAULT_SCOPE", "thread",
        "The scope of attributes that are created without one: thread or process.";
    CLOCK = "CALI_CLOCK", "auto",
        "auto uses the CPU's counter where the kernel does; monotonic always asks clock_gettime.";
    STRICT = "CALI_STRICT", "false", "Makes the program exit with status 70 if any annotation was wrong.";
    RUN_METADATA = "CALI_RUN_METADATA", "true",
        "Adds the globals cmdline, executable, hostname, launchdate, jobid and omp_num_threads, unless the program sets them.";
    RUN = "CALI_RUN", "", "Set by the library, so that the processes which a program starts do not replace its files.";
    RUN_CONFIG = "CALI_RUN_CONFIG", "", "Set by cali-run: the recipes of --config, which run beside those of CALI_CONFIG.";
    RUN_CHANNELS = "CALI_RUN_CHANNELS", "", "Set by cali-run: the recipes whose output it reads itself.";
    RUN_FAR_CHANNELS = "CALI_RUN_FAR_CHANNELS", "", "Set by cali-run: the same for a rank on another host, which writes in a shared folder.";
    RUN_RECIPES = "CALI_RUN_RECIPES", "", "Set by cali-run: the same for a program with an earlier release of the library.";
    RUN_LAUNCHER = "CALI_RUN_LAUNCHER", "", "Set by cali-run to its process id, if children are to be measured only once they have run for a while.";
    RUN_LOG = "CALI_RUN_LOG", "", "Set by cali-run: the file in which each process says that it is measured, and when. Backups go beside it.";
    MEMORY_LIMIT = "CALI_MEMORY_LIMIT", "512",
        "The MiB for the names of regions, values and attributes: about 4 million. Beyond it, new ones are left out and counted.";
    SIGNAL_HANDLERS = "CALI_SIGNAL_HANDLERS", "true", "Writes the output when a signal ends the program.";
    SIGNAL_DEADLINE = "CALI_SIGNAL_DEADLINE", "20", "The seconds after which such a signal ends it regardless.";
}

/// The stem of the files in [`RUN_FAR_CHANNELS`].
pub const FAR_PROCESS: &str = "far-process";

/// A file of this name beside that of [`RUN_LOG`] asks the launcher to make its results from the checkpoints so far.
pub const RUN_REQUEST: &str = "request";

impl Settings {
    /// The config strings that are given, each with whether `cali-run` reads its output.
    pub fn config_strings(&self) -> impl Iterator<Item = (&str, bool)> {
        let of_launcher = if self.is_set(&RUN_CHANNELS) { RUN_CHANNELS } else { RUN_RECIPES };
        let all = [(CONFIG, false), (RUN_CONFIG, false), (of_launcher, true)].into_iter();
        all.filter(|(setting, _)| self.is_set(setting))
            .map(|(setting, is_launchers)| (self.text(&setting), is_launchers))
    }
}

settings! { pub OF_CHANNEL:
    SERVICES = "CALI_SERVICES_ENABLE", "", "The channel's services, separated by commas or colons.";
    FLUSH_ON_EXIT = "CALI_CHANNEL_FLUSH_ON_EXIT", "true", "Writes the channel's output when the program exits.";
    CONFIG_CHECK = "CALI_CHANNEL_CONFIG_CHECK", "true", "Warns if the services cannot produce any output together.";
    CHECKPOINT = "CALI_CHANNEL_CHECKPOINT", "0", "Writes the channel's files every so many seconds. 0 is never.";
    HANG_AFTER = "CALI_HANG_AFTER", "0",
        "Prints where each thread is, and writes a checkpoint, after so many seconds without a mark or the end of an MPI call. 0 is never.";
    COLLECTION_PERIOD = "CALI_COLLECTION_PERIOD", "",
        "Collects only in these periods, each DELAY:DURATION:REPEAT. In the environment it is for every channel.";
    COLLECTION_PERIOD_UNIT = "CALI_COLLECTION_PERIOD_UNIT", "sec", "Their unit: hour, min, sec, msec, usec or nsec.";
    SELECTED_REGIONS = "CALI_SELECTED_REGIONS", "false",
        "Collects nothing until the program calls cali_resume. In the environment it is for every channel.";
    OUTSIDE = "CALI_CHANNEL_OUTSIDE_REGIONS", "false",
        "A profile of events also gets what comes before the first mark, and after each thread's last.";
    WHOLE_PROCESS = "CALI_CHANNEL_WHOLE_PROCESS", "true",
        "The run begins with the process. If false it is from the channel's first start to its stop, as in pycaliper.profile.";
    SCOPES = "CALI_CHANNEL_SNAPSHOT_SCOPES", "thread,process",
        "The blackboards whose values are in each snapshot: any of thread, process and channel.";
}

/// What a program says about settings.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    presets: BTreeMap<String, String>,
    overrides: BTreeMap<String, String>,
    /// Whether `CALI_*` variables are left unread.
    pub ignores_environment: bool,
}

fn normal(name: &str) -> String {
    name.trim().to_ascii_uppercase()
}

/// The items of a list, without the space around them.
pub fn split_list<'a>(text: &'a str, separators: &'a [char]) -> impl Iterator<Item = &'a str> {
    text.split(separators).map(|item| item.trim().trim_matches('"')).filter(|item| !item.is_empty())
}

impl Sources {
    /// No setting, with the environment read.
    pub const fn new() -> Sources {
        Sources { presets: BTreeMap::new(), overrides: BTreeMap::new(), ignores_environment: false }
    }

    /// Gives a value that the user can change.
    pub fn preset(&mut self, name: &str, value: &str) {
        self.presets.insert(normal(name), value.to_owned());
    }

    /// Gives a value that the user cannot change.
    pub fn set(&mut self, name: &str, value: &str) {
        self.overrides.insert(normal(name), value.to_owned());
    }

    /// Only what the program has set, with no file read.
    pub fn as_set(&self) -> Settings {
        Settings { values: self.overrides.clone(), is_recipe: false }
    }

    /// Reads the environment and the configuration files. Their faults come back as messages.
    pub fn resolve(&self) -> (Settings, Vec<String>) {
        let variables = (!self.ignores_environment).then(std::env::vars_os).into_iter().flatten();
        let mut strongest: BTreeMap<_, _> = variables
            .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CALI_"))
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()))
            .collect();
        strongest.extend(self.overrides.clone());
        let with_strongest = |values: &BTreeMap<String, String>| Settings {
            values: values.clone().into_iter().chain(strongest.clone()).collect(),
            is_recipe: false,
        };
        let (mut values, mut problems) = (self.presets.clone(), Vec::new());
        let first = with_strongest(&values);
        let (files, wanted) = (first.text(&CONFIG_FILE), first.text(&CONFIG_PROFILE));
        let profiles = Profiles::read(files, first.is_set(&CONFIG_FILE), wanted, &mut problems);
        values.extend(profiles.get("default").into_iter().flatten().cloned());
        for name in split_list(with_strongest(&values).text(&CONFIG_PROFILE), &[',', ':']) {
            match profiles.get(name) {
                Some(profile) => values.extend(profile.iter().cloned()),
                None => problems
                    .push(format!("The config profile \"{name}\" is not defined{}", hint(name, profiles.names()))),
            }
        }
        (with_strongest(&values), problems)
    }
}

/// The values of the process's or a channel's settings. A value that makes no sense gets a warning and the default.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    values: BTreeMap<String, String>,
    /// Whether they come from a recipe, and not straight from the user.
    pub is_recipe: bool,
}

impl Settings {
    /// Each name that was given, with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Whether a value was given.
    pub fn is_set(&self, setting: &Setting) -> bool {
        self.values.get(setting.name).is_some_and(|value| !value.trim().is_empty())
    }

    /// The value, without the space around it.
    pub fn text(&self, setting: &Setting) -> &str {
        self.values
            .get(setting.name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
            .unwrap_or(setting.default)
    }

    /// The value as `parse` reads it. `expected` describes the values that it accepts.
    pub fn parsed<T: Default>(&self, setting: &Setting, expected: &str, parse: impl Fn(&str) -> Option<T>) -> T {
        let text = self.text(setting);
        parse(text).unwrap_or_else(|| {
            if log::is_first((setting.name, text)) {
                warn!(
                    "Invalid value \"{text}\" for {}: expected {expected}, so {} is used",
                    setting.name, setting.default
                );
            }
            parse(setting.default).unwrap_or_default()
        })
    }

    /// The value as true or false.
    pub fn flag(&self, setting: &Setting) -> bool {
        self.parsed(setting, "true or false", parse_flag)
    }

    /// The value as a number.
    pub fn number<T: FromStr + Default>(&self, setting: &Setting) -> T {
        self.parsed(setting, "a whole number", |text| text.parse().ok())
    }

    /// The value as a time, unless that is 0.
    pub fn seconds(&self, setting: &Setting) -> Option<Duration> {
        let parse = |text: &str| Duration::try_from_secs_f64(text.parse().ok().filter(|seconds| *seconds < 1e9)?).ok();
        Some(self.parsed(setting, "a number of seconds", parse)).filter(|time| !time.is_zero())
    }

    /// The position of the value in `words`, in any letter case.
    pub fn choice(&self, setting: &Setting, words: &[&str]) -> usize {
        self.parsed(setting, &words.join(" or "), |text| words.iter().position(|word| word.eq_ignore_ascii_case(text)))
    }

    /// The names of the enabled services, in lower case.
    pub fn services(&self) -> Vec<String> {
        split_list(self.text(&SERVICES), &[',', ':', ' ']).map(str::to_lowercase).collect()
    }

    /// The generation of built-in names that is asked for.
    pub fn generation(&self) -> Generation {
        [Generation::Classic, Generation::Current][self.choice(&NAMES, &["classic", "current"])]
    }

    /// Takes from them which messages are shown, and where. Only the first call counts.
    pub fn configure_log(&self) {
        log::configure(self.text(&LOG_FILE), || self.number(&VERBOSITY));
    }

    pub(crate) fn default_scope(&self) -> Properties {
        [Properties::THREAD, Properties::PROCESS][self.choice(&DEFAULT_SCOPE, &["thread", "process"])]
    }

    pub(crate) fn attribute_presets(&self) -> Vec<(String, Properties)> {
        let preset = |item: &str| {
            let (name, listed) = item.split_once('=')?;
            let properties = split_list(listed, &[':'])
                .try_fold(Properties::DEFAULT, |all, name| Some(all | Properties::from_name(name)?));
            Some((name.trim().to_owned(), properties?))
        };
        let presets = split_list(self.text(&ATTRIBUTE_PROPERTIES), &[',']).filter_map(|item| {
            preset(item).or_else(|| {
                warn!(
                    "Invalid value \"{item}\" for {}: expected, for example, step=asvalue:hidden",
                    ATTRIBUTE_PROPERTIES.name
                );
                None
            })
        });
        presets.collect()
    }
}
