//! The globals of an output. Each name has one source: the first that offers it.

use std::collections::HashSet;

use caliper_format::{Properties, RecordBuf, Type, Value};

use super::{Channel, Runtime};
use crate::process;
use crate::tree::{Attribute, Node};

/// The facts about a run, as they are gathered.
#[derive(Debug)]
pub struct Description {
    runtime: &'static Runtime,
    names: HashSet<&'static [u8], foldhash::fast::FixedState>,
    tip: Option<&'static Node>,
    values: RecordBuf,
}

impl Description {
    /// It starts with the globals of a channel, and then those of the process.
    pub(super) fn new(runtime: &'static Runtime, channel: Option<&Channel>) -> Description {
        let mut description =
            Description { runtime, names: HashSet::default(), tip: None, values: RecordBuf::default() };
        if let Some(channel) = channel {
            description.add_blackboard(|all| channel.capture(all));
        }
        description.add_blackboard(|all| runtime.capture(all));
        description
    }

    fn push(&mut self, attribute: &'static Attribute, value: Value<'_>) {
        self.names.insert(attribute.node.value.parts().2);
        if attribute.has(Properties::AS_VALUE) {
            self.values.push(attribute.id(), value);
        } else {
            self.tip = Some(self.runtime.tree.child(self.tip, attribute.id(), value));
        }
    }

    fn add_blackboard(&mut self, capture: impl FnOnce(&mut RecordBuf)) {
        let (tree, mut all) = (self.runtime.tree, RecordBuf::default());
        capture(&mut all);
        let in_tree = all.nodes.iter().flat_map(|&id| tree.get(id).branch()).map(|node| (node.attribute, node.value));
        let is_new = |attribute: &Attribute| !self.names.contains(attribute.node.value.parts().2);
        let innermost_first: Vec<_> = (in_tree.chain(all.view().values()))
            .map(|(id, value)| (tree.attribute(id), value))
            .filter(|(attribute, _)| attribute.has(Properties::GLOBAL) && is_new(attribute))
            .collect();
        innermost_first.into_iter().rev().for_each(|(attribute, value)| self.push(attribute, value));
    }

    /// Adds a fact, with values that describe its attribute, unless the name has been given.
    pub fn add(&mut self, name: impl AsRef<[u8]>, value: Value<'_>, metadata: &[(&str, Value<'_>)]) {
        let (tree, name) = (self.runtime.tree, name.as_ref());
        if !self.names.contains(name) {
            let key = |name: &str, value: Value<'_>| {
                tree.create_attribute(name.as_bytes(), value.value_type(), Properties::SKIP_EVENTS, &[])
            };
            let metadata: Vec<_> = metadata.iter().map(|&(name, value)| (key(name, value), value)).collect();
            self.push(tree.create_unlisted_global(name, value.value_type(), &metadata), value);
        }
    }

    /// Adds a fact that differs from flush to flush. It is a value of the record's own, so that the tree does not grow.
    pub fn add_changing(&mut self, name: &str, value: Value<'_>) {
        if !self.names.contains(name.as_bytes()) {
            self.push(self.runtime.tree.create_unlisted_value(name.as_bytes(), value.value_type()), value);
        }
    }

    /// Adds what every run knows of itself, in the form that Adiak gives it, which Spot and Thicket know.
    pub(super) fn add_run(&mut self) {
        if !self.runtime.describes_run {
            return;
        }
        let command = [&b"["[..], &process::arguments().join(&b','), b"]"].concat();
        let (executable, system) = (crate::mappings::program(), process::System::now());
        let job = process::job();
        let threads = std::env::var_os("OMP_NUM_THREADS").filter(|threads| !threads.is_empty());
        let facts = [
            ("cmdline", "set of string", Some(Value::String(&command))),
            ("executable", "string", executable.file_name().map(|name| Value::String(name.as_encoded_bytes()))),
            ("hostname", "string", Some(system.host.as_str().into())),
            ("launchdate", "date", process::launch_date().map(Value::Uint)),
            ("jobid", "string", job.as_ref().map(|job| Value::String(job.as_encoded_bytes()))),
            ("omp_num_threads", "string", threads.as_ref().map(|threads| Value::String(threads.as_encoded_bytes()))),
        ];
        for (name, adiak_type, value) in facts {
            // A reader would take a program's own attribute of this name for the same.
            let own = self.runtime.tree.find_attribute(name.as_bytes());
            let agrees =
                |value_type: Type| own.is_none_or(|own| own.has(Properties::GLOBAL) && own.value_type == value_type);
            if let Some(value) = value.filter(|value| agrees(value.value_type())) {
                self.add(name, value, &[("adiak.type", adiak_type.into())]);
            }
        }
    }

    pub(super) fn finish(mut self) -> RecordBuf {
        self.values.nodes.extend(self.tip.map(|tip| tip.id));
        self.values
    }
}
