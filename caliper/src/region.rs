//! Regions and loops.

use std::marker::PhantomData;

use caliper_core::{Ending, QuickMarks, RegionKind, Target, Which};
use caliper_format::{NodeId, Value};

use crate::lifecycle::with_state;
use crate::mark::{keep_callers_frame, mark};
use crate::{Attribute, ValueGuard};

/// Begins a region. Prefer [`region!`](crate::region!) where the region is a block.
#[inline(always)]
pub fn begin(kind: RegionKind, name: impl AsRef<[u8]>) {
    begin_scope(kind, name);
}

/// For guards: begins a region, and returns the number that [`end_scope`] takes.
#[inline(always)]
pub fn begin_scope(kind: RegionKind, name: impl AsRef<[u8]>) -> u32 {
    let name = name.as_ref();
    mark!(|marks, kind: RegionKind, name: &[u8]| -> u32 {
        marks.begin(Which::Region(kind), Value::String(name)).map(|node| node.0),
        begin_slowly(kind, name).unwrap_or(NO_SCOPE)
    })
}

fn begin_slowly(kind: RegionKind, name: &[u8]) -> Option<u32> {
    with_state(|state| {
        let attribute = state.runtime().builtin.regions[kind as usize];
        state.begin(Target::Scope, attribute, Value::String(name));
        state.node_of_latest(attribute, name).0
    })
}

/// The number of a region that never began.
pub const NO_SCOPE: u32 = u32::MAX;

/// Ends the region that [`begin_scope`] began, and any that have been left open inside it.
#[inline(always)]
pub fn end_scope(scope: u32) {
    mark!(|marks, scope: u32| -> () { marks.end(Ending::Node(NodeId(scope))), end_scope_slowly(scope) })
}

fn end_scope_slowly(scope: u32) {
    with_state(|state| {
        let tree = state.runtime().tree;
        if let Some(node) = tree.try_get(NodeId(scope)) {
            state.end(Target::Scope, tree.attribute(node.attribute), Some(node.value));
        }
    });
}

/// Ends the loop with this name, or else the innermost, and an iteration that has been left open in it.
pub fn end_loop(name: Option<&[u8]>) {
    if QuickMarks::get().and_then(|marks| marks.end(Ending::Loop(name))).is_none() {
        with_state(caliper_core::State::close_iteration);
        end_slowly(RegionKind::Loop, name);
    }
}

#[inline(never)]
fn end_slowly(kind: RegionKind, name: Option<&[u8]>) {
    with_state(|state| {
        state.end(Target::Scope, state.runtime().builtin.regions[kind as usize], name.map(Value::String))
    });
}

/// Ends the region with this name. Any that are still open inside it are closed with a warning.
#[inline(always)]
pub fn end(kind: RegionKind, name: impl AsRef<[u8]>) {
    let name = name.as_ref();
    mark!(|marks, kind: RegionKind, name: &[u8]| -> () {
        marks.end(Ending::Value(Which::Region(kind), Some(name))),
        end_slowly(kind, Some(name))
    })
}

/// Ends the innermost region of this kind, whatever its name.
#[inline(always)]
pub fn end_innermost(kind: RegionKind) {
    mark!(|marks, kind: RegionKind| -> () {
        marks.end(Ending::Value(Which::Region(kind), None)),
        end_slowly(kind, None)
    })
}

/// The innermost open region of any kind. A NUL follows the bytes of a string, and they are never freed.
pub fn current_region() -> Option<Value<'static>> {
    with_state(|state| state.current_region()).flatten()
}

/// An open region, which ends when this is dropped. It belongs to the thread that began it.
#[derive(Debug)]
#[must_use = "the region ends as soon as this is dropped"]
pub struct Region {
    scope: u32,
    thread: PhantomData<*const ()>,
}

impl Region {
    /// Begins a region.
    #[inline]
    pub fn begin(kind: RegionKind, name: impl AsRef<[u8]>) -> Region {
        Region { scope: begin_scope(kind, name), thread: PhantomData }
    }
}

impl Drop for Region {
    #[inline]
    fn drop(&mut self) {
        end_scope(self.scope);
        keep_callers_frame();
    }
}

/// Begins a region, which ends when the result is dropped.
#[inline]
pub fn region(name: impl AsRef<[u8]>) -> Region {
    Region::begin(RegionKind::Annotation, name)
}

/// Begins a phase: a large region that is still measured under `level=phase`.
#[inline]
pub fn phase(name: impl AsRef<[u8]>) -> Region {
    Region::begin(RegionKind::Phase, name)
}

/// An open loop, which ends when this is dropped.
#[derive(Debug)]
#[must_use = "the loop ends as soon as this is dropped"]
pub struct Loop {
    iteration: Attribute,
    _region: Region,
}

impl Loop {
    /// Begins a loop.
    pub fn begin(name: impl AsRef<[u8]>) -> Loop {
        Loop { iteration: Attribute::loop_iteration(&name), _region: Region::begin(RegionKind::Loop, name) }
    }

    /// Begins an iteration, which ends when the result is dropped. Its number is the attribute `iteration#name`.
    #[inline]
    pub fn iteration(&self, number: impl TryInto<i64>) -> ValueGuard {
        self.iteration.enter(number.try_into().unwrap_or(i64::MAX))
    }
}

/// Marks the rest of the block as a region.
#[macro_export]
macro_rules! region {
    ($name:expr) => {
        let _region = $crate::region($name);
    };
}

/// Marks the rest of the function as a region with the function's name.
#[macro_export]
macro_rules! function {
    () => {
        let _region = {
            fn here() {}
            static NAME: ::std::sync::OnceLock<&str> = ::std::sync::OnceLock::new();
            let name = NAME.get_or_init(|| {
                let mut outward = ::std::any::type_name_of_val(&here).rsplit("::").skip(1);
                outward.find(|name| !name.starts_with('{')).unwrap_or_default()
            });
            $crate::Region::begin($crate::RegionKind::Function, name)
        };
    };
}
