//! The loop_monitor service: a snapshot for each stretch of a loop's iterations. Each thread has its own loop.

use std::sync::Arc;

use caliper_core::settings::split_list;
use caliper_core::{
    Attribute, EventKind, Node, Notice, Role, Runtime, Service, ServiceSpec, Setup, ThreadService, Verdict, clock,
    settings,
};
use caliper_format::{NodeId, Properties, Type, Value};

settings! { SETTINGS:
    ITERATIONS = "CALI_LOOP_MONITOR_ITERATION_INTERVAL", "0", "Takes a snapshot after so many iterations. 0 is never.";
    TIME = "CALI_LOOP_MONITOR_TIME_INTERVAL", "0",
        "Takes a snapshot after the first iteration that ends so many seconds after the last snapshot. 0 is never.";
    TARGETS = "CALI_LOOP_MONITOR_TARGET_LOOPS", "",
        "The loops to watch, by the start of their names. Without any, each outermost loop.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "loop_monitor",
    description: "Takes snapshots with loop.iterations and loop.start_iteration at a loop's begin, its end and in between.",
    settings: SETTINGS,
    create,
};

pub(crate) const COUNT: &str = "loop.iterations";
pub(crate) const START: &str = "loop.start_iteration";

struct Rules {
    runtime: &'static Runtime,
    iterations: u64,
    nanoseconds: Option<u64>,
    targets: Vec<String>,
    count: NodeId,
    start: NodeId,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (settings, tree) = (setup.settings, &setup.runtime.tree);
    Ok(Box::new(LoopMonitor(Arc::new(Rules {
        runtime: setup.runtime,
        iterations: settings.number(&ITERATIONS),
        nanoseconds: settings.seconds(&TIME).map(|time| time.as_nanos() as u64),
        targets: split_list(settings.text(&TARGETS), &[',']).map(str::to_owned).collect(),
        count: tree.create_measurement(COUNT, Type::Int, Properties::AGGREGATABLE).id(),
        start: tree.create_measurement(START, Type::Int, Properties::DEFAULT).id(),
    }))))
}

/// The verdict of a service that has to hear of all loops and iterations.
pub(crate) fn verdict_on_loops(runtime: &Runtime, attribute: &Attribute) -> Verdict {
    let is_wanted = attribute.index == runtime.builtin.loops().index || runtime.builtin.is_iteration(attribute);
    if is_wanted { Verdict::Ask } else { Verdict::Ignore }
}

/// The innermost loop around an event.
pub(crate) fn enclosing_loop(notice: &Notice<'_>) -> Option<&'static Node> {
    notice.region?.branch().find(|node| node.attribute == notice.runtime.builtin.loops().id())
}

struct LoopMonitor(Arc<Rules>);

impl Service for LoopMonitor {
    fn role(&self) -> Role {
        Role::Aside
    }

    fn verdict(&self, attribute: &Attribute, _: Option<Value<'_>>) -> Verdict {
        verdict_on_loops(self.0.runtime, attribute)
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Watch { rules: self.0.clone(), target: None, count: 0, first: None, since: 0 }))
    }
}

struct Watch {
    rules: Arc<Rules>,
    target: Option<NodeId>,
    /// The iterations since the last snapshot, the number of the first of them, and the time of that snapshot.
    count: u64,
    first: Option<i64>,
    since: u64,
}

impl Watch {
    fn snapshot(&mut self, notice: &mut Notice<'_>) {
        let values = notice.snapshot();
        values.push(self.rules.count, Value::Int(std::mem::take(&mut self.count) as i64));
        self.first.take().into_iter().for_each(|first| values.push(self.rules.start, Value::Int(first)));
        self.since = clock::monotonic();
    }

    fn is_wanted(&self, name: Value<'_>) -> bool {
        let targets = &self.rules.targets;
        targets.is_empty() || targets.iter().any(|start| name.parts().2.starts_with(start.as_bytes()))
    }

    fn hear_of_loop(&mut self, notice: &mut Notice<'_>) {
        let (event, around) = (notice.event, notice.region.into_iter().flat_map(Node::branch));
        match event.kind {
            // A target that is no longer open has ended while the channel was stopped.
            EventKind::Begin
                if self.is_wanted(event.value) && around.map(|node| node.id).all(|id| Some(id) != self.target) =>
            {
                (self.target, self.count, self.first) = (event.tip.map(|node| node.id), 0, None);
                self.snapshot(notice);
            }
            EventKind::End if self.target.is_some() && enclosing_loop(notice).map(|node| node.id) == self.target => {
                self.snapshot(notice);
                self.target = None;
            }
            _ => {}
        }
    }

    fn hear_of_iteration(&mut self, notice: &mut Notice<'_>) {
        let Some(around) = enclosing_loop(notice) else { return };
        let is_begin = notice.event.kind == EventKind::Begin;
        if self.target.is_none() && is_begin && self.is_wanted(around.value) {
            // The loop began before the channel did.
            (self.target, self.since) = (Some(around.id), clock::monotonic());
            notice.restart();
        }
        if self.target != Some(around.id) {
            return;
        }
        let Rules { iterations, nanoseconds, .. } = *self.rules;
        if is_begin {
            self.count += u64::from(!notice.event.is_clipped);
            self.first = self.first.or(notice.event.value.as_integer().map(|number| number as i64));
        } else if self.count > 0
            && (self.count == iterations
                || nanoseconds.is_some_and(|interval| clock::monotonic() - self.since > interval))
        {
            self.snapshot(notice);
        }
    }
}

impl ThreadService for Watch {
    fn triggers(&mut self, notice: &mut Notice<'_>) -> bool {
        let (builtin, attribute) = (&notice.runtime.builtin, notice.event.attribute);
        if attribute.index == builtin.loops().index {
            self.hear_of_loop(notice);
        } else if builtin.is_iteration(attribute) {
            self.hear_of_iteration(notice);
        }
        false
    }
}
