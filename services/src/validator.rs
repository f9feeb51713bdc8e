//! The validator service: a verdict on the program's annotations.
//!
//! The runtime itself warns of ends that do not fit. This adds values of any attribute that begin and never end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use caliper_core::lock::Lock;
use caliper_core::{Attribute, Cause, Declaration, EventKind, Flush, Node, Notice, Service, ThreadService, warn};
use caliper_format::Properties;

use crate::ServiceSpec;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "validator",
    description: "Says at each flush whether all annotations paired up, and names those that are still open.",
    create: |_| Ok(Box::new(Validator::default())),
    ..ServiceSpec::PLAIN
};

/// For each `name=value`: its begins less its ends, where that is not 0.
type Balance = BTreeMap<String, i64>;

fn add(balance: &mut Balance, pair: String, change: i64) {
    let sum = balance.remove(&pair).unwrap_or(0) + change;
    balance.extend((sum != 0).then_some((pair, sum)));
}

#[derive(Default)]
struct Validator {
    balance: Arc<Lock<Balance>>,
    has_misuse: AtomicBool,
}

impl Service for Validator {
    fn declare(&self) -> Declaration {
        Declaration { writes: true, ..Declaration::default() }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Counter { shared: self.balance.clone(), own: Balance::new() }))
    }

    fn misuse(&self, _: &str) {
        self.has_misuse.store(true, Ordering::Relaxed);
    }

    fn write(&self, flush: &Flush<'_>) {
        let Some(balance) = self.balance.unless_abandoned().filter(|_| flush.cause != Cause::Checkpoint) else {
            return;
        };
        let open: Vec<_> = balance.iter().filter(|(_, sum)| **sum > 0).map(|(pair, _)| pair.as_str()).collect();
        if !open.is_empty() {
            warn!("validator: Regions not closed: {}", open.join(", "));
        }
        let is_clean = open.is_empty() && !self.has_misuse.load(Ordering::Relaxed);
        warn!("validator: {} nesting errors found", if is_clean { "No annotation" } else { "Annotation" });
    }

    fn forked(&self) {
        self.balance.lock().clear();
        self.has_misuse.store(false, Ordering::Relaxed);
    }
}

struct Counter {
    shared: Arc<Lock<Balance>>,
    own: Balance,
}

impl ThreadService for Counter {
    fn listens_to(&self, _: &Attribute, _: Option<&'static Node>) -> bool {
        true
    }

    fn on_event(&mut self, notice: &mut Notice<'_>) {
        let event = notice.event;
        if event.kind != EventKind::Set && !event.is_unfinished && !event.attribute.has(Properties::SKIP_EVENTS) {
            add(
                &mut self.own,
                format!("{}={}", event.attribute.name, event.value),
                if event.kind == EventKind::Begin { 1 } else { -1 },
            );
        }
    }

    fn hand_over(&mut self) {
        let mut shared = self.shared.lock();
        std::mem::take(&mut self.own).into_iter().for_each(|(pair, change)| add(&mut shared, pair, change));
    }
}
