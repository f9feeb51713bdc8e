//! The calls to a vendor's runtime, as regions of the threads that make them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use caliper_core::{Attribute, CallContext, Ending, QuickMarks, Runtime, Target, Which, tls};
use caliper_format::{Properties, Type, Value};

/// A family of functions.
#[derive(Debug)]
pub(super) struct Api {
    /// That of its attribute.
    pub name: &'static str,
    attribute: OnceLock<(&'static Runtime, &'static Attribute)>,
    /// How many services want it.
    demand: AtomicUsize,
}

/// One service's wish for the calls of a family.
#[derive(Debug)]
pub(super) struct Subscription(&'static Api);

impl Api {
    pub(super) const fn new(name: &'static str) -> Api {
        Api { name, attribute: OnceLock::new(), demand: AtomicUsize::new(0) }
    }

    pub(super) fn subscribe(&'static self, runtime: &'static Runtime) -> Subscription {
        let properties = Properties::NESTED | Properties::THREAD;
        self.attribute.get_or_init(|| {
            (runtime, runtime.tree.create_attribute(self.name.as_bytes(), Type::String, properties, &[]))
        });
        self.demand.fetch_add(1, Ordering::Relaxed);
        Subscription(self)
    }

    /// Returns whether [`Api::end`] is due.
    #[inline]
    pub(super) fn begin<'a>(&self, function: impl FnOnce() -> &'a [u8]) -> bool {
        let is_wanted = self.demand.load(Ordering::Relaxed) > 0 && !tls::is_inside();
        let Some(&(runtime, attribute)) = self.attribute.get().filter(|_| is_wanted) else { return false };
        let name = function();
        let slowly =
            || runtime.observe(CallContext::Caller, |state| state.begin(Target::Scope, attribute, Value::String(name)));
        QuickMarks::get()
            .and_then(|marks| marks.begin(Which::Index(attribute.index), Value::String(name)))
            .map(drop)
            .or_else(slowly)
            .is_some()
    }

    #[inline]
    pub(super) fn end(&self) {
        if let Some(&(runtime, attribute)) = self.attribute.get()
            && QuickMarks::get()
                .and_then(|marks| marks.end(Ending::Value(Which::Index(attribute.index), None)))
                .is_none()
        {
            runtime.observe(CallContext::Caller, |state| state.end(Target::Scope, attribute, None));
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.0.demand.fetch_sub(1, Ordering::Relaxed);
    }
}
