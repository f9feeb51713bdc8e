//! A recipe that a config string has chosen.

use std::sync::OnceLock;

use caliper_core::settings::Settings;

use super::choice::Choice;
use crate::Channel;
use crate::lifecycle::{self, control};

/// One recipe of a config string, with its options. If it was started and never flushed, it writes when it is dropped,
/// or when the program ends.
#[derive(Debug)]
pub struct Recipe {
    choice: Choice,
    channel: OnceLock<Channel>,
}

impl Recipe {
    pub(super) fn new(choice: Choice) -> Recipe {
        Recipe { choice, channel: OnceLock::new() }
    }

    pub(super) fn choice(&self) -> &Choice {
        &self.choice
    }

    /// Its name, also where the string used another for it.
    pub fn name(&self) -> &str {
        &self.choice.recipe.name
    }

    /// Each option that has a value, with that. Switches are `true` or `false`.
    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.choice.values.iter().map(|(option, value)| (option.name.as_str(), value.as_str()))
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
        self.channel_settings()[0].1.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// The name and the settings of its channel, and of any second one that measures for it.
    pub(crate) fn channel_settings(&self) -> Vec<(&str, Settings)> {
        let choices = [&self.choice].into_iter().chain(self.choice.companion.as_deref());
        choices.map(|choice| (choice.recipe.name.as_str(), choice.sources(lifecycle::generation()).as_set())).collect()
    }

    pub(super) fn meets_ranks(&self) -> bool {
        caliper_services::meets_ranks(&self.choice.sources(lifecycle::generation()).as_set())
    }

    /// Its channel, once that has been created.
    pub fn channel(&self) -> Option<&Channel> {
        self.channel.get()
    }

    /// Its channel, which is created if need be, but not started.
    pub fn create(&self) -> Option<&Channel> {
        control(|process| self.channel.get_or_init(|| self.choice.channel(process)))
    }

    /// Starts measuring, or goes on after [`Recipe::stop`].
    pub fn start(&self) {
        self.create().into_iter().for_each(Channel::start);
    }

    /// Stops measuring. The data stays.
    pub fn stop(&self) {
        self.channel().into_iter().for_each(Channel::stop);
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
        self.channel.take().into_iter().for_each(Channel::close);
    }
}
