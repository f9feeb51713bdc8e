//! A recipe that a config string has chosen, with the channel that it creates on first use.

use std::sync::OnceLock;

use crate::Channel;
use crate::config::Choice;
use crate::lifecycle::{self, control};

/// One recipe of a config string, with its options. If it was started and never flushed, it writes when it is dropped,
/// or when the program ends.
#[derive(Debug)]
pub struct Recipe {
    pub(crate) choice: Choice,
    channel: OnceLock<Channel>,
}

impl Recipe {
    pub(crate) fn new(choice: Choice) -> Recipe {
        Recipe { choice, channel: OnceLock::new() }
    }

    /// Its name, also where the string used another for it.
    pub fn name(&self) -> &str {
        &self.choice.recipe.name
    }

    /// Each option that has a value, with that. Switches are `true` or `false`.
    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.choice.values.iter().map(|(option, value)| (option.name.as_str(), value.as_str()))
    }

    /// The defaults and shared options that hold for it, though it has no option of their names.
    pub fn other_values(&self) -> &[(String, String)] {
        &self.choice.others
    }

    /// The options that are on.
    pub fn enabled_options(&self) -> impl Iterator<Item = &str> {
        self.choice.enabled().map(|(option, _)| option.name.as_str())
    }

    /// The globals that the string adds to the output: `opts:NAME` for each option, and those of `metadata(...)`.
    pub fn globals(&self) -> &[(String, String)] {
        &self.choice.globals
    }

    /// The settings of its spec alone.
    pub fn own_settings(&self) -> Vec<(String, String)> {
        self.choice.own_settings(lifecycle::generation())
    }

    /// The settings that its options add.
    pub fn option_settings(&self) -> Vec<(String, String)> {
        self.choice.option_settings()
    }

    /// The CalQL clauses that its options add at a level: `local` or `cross`.
    pub fn option_clauses(&self, level: &str) -> String {
        self.choice.option_clauses(level)
    }

    /// All settings of its channel.
    pub fn settings(&self) -> Vec<(String, String)> {
        let settings = self.choice.sources(lifecycle::generation()).as_set();
        settings.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// Its channel, once that has been created.
    pub fn channel(&self) -> Option<&Channel> {
        self.channel.get()
    }

    /// Its channel, which is created if need be, but not started.
    pub fn create(&self) -> Option<&Channel> {
        control(|process| self.channel.get_or_init(|| Channel(lifecycle::create_recipe_channel(process, &self.choice))))
    }

    /// Starts measuring, or goes on after [`Recipe::stop`].
    pub fn start(&self) {
        if let Some(channel) = self.create() {
            channel.start();
        }
    }

    /// Stops measuring. The data stays.
    pub fn stop(&self) {
        if let Some(channel) = self.channel() {
            channel.stop();
        }
    }

    /// Writes the output, and goes on measuring.
    pub fn flush(&self) {
        if let Some(channel) = self.channel() {
            channel.flush(false);
            channel.set_flush_on_exit(false);
        }
    }
}

impl Drop for Recipe {
    fn drop(&mut self) {
        if let Some(channel) = self.channel.take() {
            channel.close();
        }
    }
}
