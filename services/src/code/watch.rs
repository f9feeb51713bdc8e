//! Keeps up with the libraries that come and go.
//!
//! What `dlopen` and `dlsym` find depends on who calls them. So their hooks only take note, and then jump to them with
//! the program's own return address. A new library gets its hooks at the next `dlsym`, or at the loading thread's next
//! annotation or hooked call.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use caliper_core::cpu::{self, Frame, Next};
use caliper_core::lock::Lock;
use caliper_core::os::{self, HeldSignals};
use caliper_core::{CallContext, Runtime, State, Thread, tls};
use hashbrown::HashMap;

use super::hooks::{Bindings, Caught, Hook, Hooks, MPI_FAMILY, hooks, trampolines};
use super::modules;
use super::object::{self, Object, SlotIndex, Tables};

static RUNTIME: OnceLock<&'static Runtime> = OnceLock::new();
/// It is locked only under the dynamic linker's lock.
static WATCH: Lock<Option<Watch>> = Lock::new(None);
static HAS_DEEP_BINDING: AtomicBool = AtomicBool::new(false);
static KEEPS_ADDRESSES: AtomicBool = AtomicBool::new(false);

struct Seen {
    /// See [`Bindings::apply`].
    is_ordinary: bool,
    is_hooked: bool,
    index: Option<SlotIndex>,
}

#[derive(Default)]
struct Watch {
    hooks: Hooks,
    /// The count of loads and unloads, as of when all objects had all hooks.
    changes: Option<u64>,
    /// That count at the last update, and how many objects there were.
    looked: u64,
    count: usize,
    /// By address and name.
    seen: HashMap<(usize, Vec<u8>), Seen>,
}

impl Watch {
    fn update(&mut self, changes: u64, objects: &[Object<'_>]) {
        let linker = object::linker_bias();
        // The libraries that a program starts with are not all before the dynamic linker, but no others are.
        let first_ones = objects.iter().position(|object| object.bias == linker && linker != 0).unwrap_or(1);
        let is_watched = !self.seen.is_empty() && !HAS_DEEP_BINDING.load(Ordering::Relaxed);
        let others: Vec<_> = objects.iter().copied().filter(|object| object.bias != linker || linker == 0).collect();
        let (bindings, mut earlier) = (Bindings::new(&self.hooks, &others), std::mem::take(&mut self.seen));
        // After both an unload and a load, a library with the same address and name may have been loaded afresh.
        let are_same = changes - self.looked == objects.len().abs_diff(self.count) as u64;
        let has_all_hooks = are_same && self.changes.is_some();
        if KEEPS_ADDRESSES.load(Ordering::Relaxed) {
            modules::update(objects, first_ones);
            super::python::own::notice(objects);
        }
        // ThreadSanitizer calls the C library on threads that it has not yet set up, where we must not call it.
        let spares_libc = caliper_core::sanitizer::has_thread_sanitizer();
        let is_spared = |object: Object<'_>| {
            let is_libc = || [&b"libc.so"[..], b"libpthread.so"].iter().any(|name| object.file().starts_with(name));
            modules::is_own(object) || spares_libc && is_libc()
        };
        for (position, &object) in others.iter().enumerate().filter(|(_, object)| !is_spared(**object)) {
            let key = (object.bias, object.owned_name());
            let new = Seen { is_ordinary: position < first_ones || is_watched, is_hooked: false, index: None };
            let mut seen = earlier.remove(&key).unwrap_or(new);
            seen.index.take_if(|_| !are_same && position >= first_ones);
            let index = seen.index.get_or_insert_with(|| object.tables().map(Tables::index).unwrap_or_default());
            seen.is_hooked =
                seen.is_hooked && has_all_hooks || bindings.apply(object, index, seen.is_ordinary).is_some();
            self.seen.insert(key, seen);
        }
        (self.looked, self.count) = (changes, objects.len());
        self.changes = self.seen.values().all(|seen| seen.is_hooked).then_some(changes);
    }
}

fn look(new_hooks: &[&'static Hook], is_forced: bool) {
    // The dynamic linker's lock is like one of ours.
    let _signals = HeldSignals::all();
    let mut has_changed = false;
    object::with_all(|changes, list| {
        let Some(mut watch) = WATCH.unless_abandoned() else { return };
        let watch = watch.get_or_insert_default();
        for &hook in new_hooks {
            let is_new = match hook.name {
                MPI_FAMILY => watch.hooks.insert(hook.name.as_bytes(), hook).is_none_or(|old| !std::ptr::eq(old, hook)),
                name => watch.hooks.try_insert(name.as_bytes(), hook).is_ok(),
            };
            if is_new {
                watch.changes = None;
            }
        }
        if is_forced || watch.changes != Some(changes) {
            os::on_own_stack(|| watch.update(changes, &list()));
            has_changed = true;
        }
    });
    if has_changed && KEEPS_ADDRESSES.load(Ordering::Relaxed) {
        os::on_own_stack(modules::hold_files);
    }
}

/// Puts hooks into all objects, and once there is a runtime into those that are loaded later too.
pub fn watch(runtime: Option<&'static Runtime>, hooks: &[&'static Hook]) -> Result<(), String> {
    cpu::obstacle().map_or(Ok(()), Err)?;
    if let Some(runtime) = runtime {
        _ = RUNTIME.set(runtime);
    }
    look(&[&OF_LOADER.concat(), hooks].concat(), false);
    Ok(())
}

/// From now on, keeps what is needed to unwind and to name any address of code, also after its library has gone.
pub fn keep_addresses_unique(runtime: &'static Runtime) -> Result<(), String> {
    watch(Some(runtime), &[])?;
    if !KEEPS_ADDRESSES.swap(true, Ordering::Relaxed) {
        look(&[], true);
    }
    Ok(())
}

/// Catches up with the libraries that have been loaded or unloaded, if any service cares.
pub fn notice_libraries() {
    if RUNTIME.get().is_some() {
        look(&[], false);
    }
}

/// [`Runtime::observe`], for a hook.
#[inline]
pub fn observe<R>(context: CallContext, act: impl FnOnce(&mut State) -> R) -> Option<R> {
    RUNTIME.get()?.observe(context, act)
}

fn catch_up() {
    observe(CallContext::Hook, |_| notice_libraries());
}

fn before_dlopen(hook: &'static Hook, frame: &mut Frame) -> Next {
    catch_up();
    object::Inherited::forget();
    HAS_DEEP_BINDING.fetch_or(frame[1] as libc::c_int & libc::RTLD_DEEPBIND != 0, Ordering::Relaxed);
    tls::thread().into_iter().for_each(Thread::wake);
    Next::jump(hook.original())
}

fn before_dlsym(hook: &'static Hook, _: &mut Frame) -> Next {
    catch_up();
    Next::jump(hook.original())
}

fn around_dlclose(call: Caught) -> usize {
    catch_up();
    object::Inherited::forget();
    let result = call.proceed();
    catch_up();
    result
}

static OF_LOADER: [&[&Hook]; 2] = [
    trampolines! { "dlopen" 2 => before_dlopen; "dlsym" 2 | "dlvsym" 3 => before_dlsym; },
    hooks! { "dlclose" => around_dlclose; },
];
