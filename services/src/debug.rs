//! The debug service: a message for everything that happens in a channel.

use std::sync::Arc;

use caliper_core::{
    Attribute, Declaration, EventKind, Flush, Keeping, Node, Notice, Runtime, Service, ThreadService, warn,
};
use caliper_format::{Properties, Record};

use crate::ServiceSpec;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "debug",
    description: "Prints a message for each new attribute, thread, event, snapshot and flush.",
    create: |setup| {
        let known = (0..).map_while(|index| setup.runtime.tree.attribute_at(index)).count() as u32;
        Ok(Box::new(Debug { runtime: setup.runtime, channel: setup.channel.into(), known: Arc::new(known.into()) }))
    },
    ..ServiceSpec::PLAIN
};

#[derive(Clone)]
struct Debug {
    runtime: &'static Runtime,
    channel: Arc<str>,
    /// How many attributes have been reported, or were there before the channel.
    known: Arc<std::sync::atomic::AtomicU32>,
}

impl Service for Debug {
    fn declare(&self) -> Declaration {
        Declaration { keeps: Keeping::Each, ..Declaration::default() }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        warn!("{}: Event: create_thread", self.channel);
        Some(Box::new(self.clone()))
    }

    fn write(&self, _: &Flush<'_>) {
        warn!("{}: Event: flush", self.channel);
    }
}

impl ThreadService for Debug {
    fn listens_to(&self, _: &Attribute, _: Option<&'static Node>) -> bool {
        true
    }

    fn on_event(&mut self, notice: &mut Notice<'_>) {
        let (event, channel) = (notice.event, &self.channel);
        let reported = self.known.fetch_max(event.attribute.index + 1, std::sync::atomic::Ordering::Relaxed);
        for attribute in (reported..=event.attribute.index).filter_map(|index| self.runtime.tree.attribute_at(index)) {
            warn!("{channel}: Event: create_attribute ({}, {})", attribute.name, attribute.value_type.name());
        }
        let verb = match event.kind {
            EventKind::Begin => "begin",
            EventKind::Set => "set",
            EventKind::End => "end",
        };
        warn!("{channel}: Event: pre_{verb} ({}={})", event.attribute.name, event.value);
    }

    fn keep(&mut self, snapshot: Record<'_>) {
        let (tree, rate) = (self.runtime.tree, self.runtime.clock.rate());
        let tips = snapshot.nodes.iter().map(|&id| tree.get(id)).map(|node| (node.attribute, node.value));
        let entries: Vec<_> = (tips.chain(snapshot.values()))
            .map(|(id, value)| (tree.attribute(id), value))
            .filter(|(attribute, _)| !attribute.has(Properties::GLOBAL))
            .map(|(attribute, value)| format!("{}: {}", attribute.name, attribute.finished(value, &rate)))
            .collect();
        warn!("{}: Event: process_snapshot: {{ {} }}", self.channel, entries.join(", "));
    }
}
