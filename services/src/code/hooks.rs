//! Hooks: calls that one object makes to a function of another, led through a function of ours.
//!
//! A hook changes the slots in each object's table of addresses (JUMP_SLOT and GLOB_DAT), and only those that lead to
//! the function which the hook goes on to call. It is never taken out, and passes calls on once nobody needs it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering, fence};

use caliper_core::cpu::{self, Frame, Next};
use hashbrown::{HashMap, HashSet};

use super::memory;
use super::object::{Object, SlotIndex, Tables, is_of_mpi};

/// What is called in place of a function.
#[derive(Clone, Copy, Debug)]
pub enum Replacement {
    /// For a function with up to six whole numbers and pointers. See [`hook!`].
    Function(Function),
    /// For any other: the handler of a trampoline, and how many words the function's fixed arguments are.
    Trampoline(Handler, usize),
    /// For the hook that is named [`MPI_FAMILY`]: chooses the hooks for an object's slots with names of MPI. Those have
    /// thousands of spellings, so a hook is made only once a slot needs it.
    Family(Chooser),
}

pub type Chooser = for<'a> fn(&Caller<'a>, &[&'a [u8]]) -> Vec<Option<&'static Hook>>;

/// The name of the hook that stands for all functions of MPI. A new one takes the place of the old, and chooses afresh.
pub const MPI_FAMILY: &str = "MPI_";

pub type Handler = fn(&'static Hook, &mut Frame) -> Next;

/// A function, and what is called in its place.
#[derive(Debug)]
pub struct Hook {
    pub name: &'static str,
    replacement: Replacement,
    /// For a function with variable arguments: the one that is called in its place, with a `va_list`.
    counterpart: Option<&'static Hook>,
    /// Which objects get it.
    pub is_for: fn(&Caller<'_>) -> bool,
    /// What a handler of many functions has to know of this one.
    pub number: usize,
    /// 0 until an object that defines the function is loaded.
    original: AtomicUsize,
    /// 0 until it is needed.
    trampoline: AtomicUsize,
}

impl Hook {
    pub const fn new(name: &'static str, replacement: Replacement) -> Hook {
        let (original, trampoline) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Hook { name, replacement, counterpart: None, is_for: |_| true, number: 0, original, trampoline }
    }

    /// The same for some objects only.
    pub const fn only_for(self, is_for: fn(&Caller<'_>) -> bool) -> Hook {
        Hook { is_for, ..self }
    }

    /// For a function like `fprintf`, whose counterpart takes a `va_list` after the same `fixed` arguments.
    pub const fn variadic(name: &'static str, fixed: usize, counterpart: &'static Hook) -> Hook {
        fn with_list(hook: &'static Hook, frame: &mut Frame) -> Next {
            let Some(Replacement::Function(function)) = hook.counterpart.map(|other| other.replacement) else {
                return Next::jump(hook.original());
            };
            Next::give(frame.with_list(hook.number, |list| {
                let [a, b, c, d, e, f] = std::array::from_fn(|at| if at == hook.number { list } else { frame[at] });
                // SAFETY: it takes those arguments.
                unsafe { function(a, b, c, d, e, f) }
            }))
        }
        let hook = Hook::new(name, Replacement::Trampoline(with_list, fixed));
        Hook { counterpart: Some(counterpart), number: fixed, ..hook }
    }

    /// The function that it stands in for. Only a call that has come through the hook may ask.
    #[inline(always)]
    pub fn original(&self) -> usize {
        let address = self.original.load(Ordering::Relaxed);
        if address != 0 {
            return address;
        }
        // The caller has read its slot with a plain load, which a CPU may have run after this one.
        cpu::cold_path();
        fence(Ordering::SeqCst);
        self.original.load(Ordering::Relaxed)
    }

    /// Lets a call that its trampoline has caught go on, as [`Caught::proceed`] does.
    #[inline(always)]
    pub fn proceed(&self, frame: &mut Frame) -> usize {
        // SAFETY: these are the program's arguments for that function.
        unsafe { frame.call(self.original()) }
    }

    /// What a slot gets. Only the holder of the dynamic linker's lock asks.
    fn entry(&'static self) -> Option<usize> {
        match (self.replacement, self.trampoline.load(Ordering::Relaxed)) {
            (Replacement::Function(function), _) => Some(function as usize),
            (Replacement::Family(_), _) => None,
            // SAFETY: the hook has the function's arity.
            (Replacement::Trampoline(handler, arity), 0) => unsafe { cpu::trampoline(handler, self, arity) }
                .inspect(|&address| self.trampoline.store(address, Ordering::Relaxed))
                .inspect(|&address| _ = TRAMPOLINES.push((address, self))),
            (_, address) => Some(address),
        }
    }
}

/// The address of each trampoline, with its hook.
static TRAMPOLINES: boxcar::Vec<(usize, &'static Hook)> = boxcar::Vec::new();

/// The function that the trampoline at an address stands in for, if there is one.
pub(super) fn behind_trampoline(address: usize) -> Option<usize> {
    TRAMPOLINES.iter().find(|(_, (own, _))| *own == address).map(|(_, (_, hook))| hook.original())
}

/// An object that calls a function.
pub struct Caller<'a> {
    /// The name of its file, without the folder.
    pub file: &'a [u8],
    object: Object<'a>,
    tables: Tables<'a>,
    /// All objects, in the order of search.
    all: &'a [(Object<'a>, Tables<'a>)],
}

impl<'a> Caller<'a> {
    pub fn defines(&self, function: impl AsRef<[u8]>) -> bool {
        self.tables.function(function.as_ref()).is_some()
    }

    pub fn is_executable(&self) -> bool {
        self.object.name.is_empty()
    }

    /// The addresses that it takes up.
    pub fn range(&self) -> std::ops::Range<usize> {
        self.object.range()
    }

    /// The names and addresses of the functions that it exports with names like those of MPI.
    pub fn mpi_functions(&self) -> impl Iterator<Item = (&'a [u8], usize)> {
        let tables = self.tables;
        let names = tables.exported().filter(|name| is_of_mpi(name));
        names.filter_map(move |name| Some((name, tables.function(name)?)))
    }

    /// The object that its calls of a function lead to.
    pub fn callee(&self, function: &[u8]) -> Option<Caller<'a>> {
        let &(object, tables) = self.all.iter().find(|(_, tables)| tables.function(function).is_some())?;
        Some(Caller { file: object.file(), object, tables, all: self.all })
    }
}

/// The function of a hook, with the registers that hold whole numbers and pointers. Others do not matter to it.
pub type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> usize;

/// A call that a hook has caught.
#[derive(Clone, Copy, Debug)]
pub struct Caught {
    pub hook: &'static Hook,
    pub arguments: [usize; 6],
}

impl Caught {
    /// Lets the call go on. It may never return, or be unwound by `pthread_cancel`, so nothing may wait to be dropped.
    #[inline(always)]
    pub fn proceed(self) -> usize {
        let [a, b, c, d, e, f] = self.arguments;
        // Some are variadic, such as `open`. Our CPUs' ABIs let any other function be called in that way too.
        type Variadic = unsafe extern "C-unwind" fn(usize, ...) -> usize;
        // SAFETY: a slot leads to the hook only once the original is known, and these are the program's arguments.
        unsafe { std::mem::transmute::<usize, Variadic>(self.hook.original())(a, b, c, d, e, f) }
    }
}

/// A hook that gives each call to a `fn(Caught) -> usize`. A third argument is its [`Hook::is_for`].
macro_rules! hook {
    ($name:expr, $handler:expr $(, $is_for:expr)?) => {{
        use $crate::code::hooks::{Caught, Hook, Replacement};
        unsafe extern "C-unwind" fn entry(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
            let handler: fn(Caught) -> usize = $handler;
            handler(Caught { hook: &HOOK, arguments: [a, b, c, d, e, f] })
        }
        static HOOK: Hook = Hook::new($name, Replacement::Function(entry))$(.only_for($is_for))?;
        &HOOK
    }};
}

/// A list of hooks, from lines of `"name" | "other name" => handler;`. Before them, `for is_for;` chooses objects.
macro_rules! hooks {
    (for $is_for:expr; $($($name:literal)|+ => $handler:expr;)*) => {
        &[$($($crate::code::hooks::hook!($name, $handler, $is_for)),+),*]
    };
    ($($($name:literal)|+ => $handler:expr;)*) => { &[$($($crate::code::hooks::hook!($name, $handler)),+),*] };
}

/// A list of hooks with trampolines, from lines of `"name" arity | "other name" arity => handler;`.
macro_rules! trampolines {
    ($($($name:literal $arity:literal)|+ => $handler:expr;)*) => { &[$($({
        use $crate::code::hooks::{Hook, Replacement};
        static HOOK: Hook = Hook::new($name, Replacement::Trampoline($handler, $arity));
        &HOOK
    }),+),*] };
}

pub(crate) use {hook, hooks, trampolines};

/// Counts the services that need some hooks, so that these cost next to nothing once the last has gone.
#[derive(Debug, Default)]
pub struct Demand(AtomicUsize);

/// One service's part in a [`Demand`].
#[derive(Debug)]
pub struct Share(&'static Demand);

impl Demand {
    pub const fn new() -> Demand {
        Demand(AtomicUsize::new(0))
    }

    /// Puts the hooks in place, if they are not, and counts one more service.
    pub fn join(
        &'static self,
        runtime: &'static caliper_core::Runtime,
        hooks: &[&'static Hook],
    ) -> Result<Share, String> {
        super::watch(Some(runtime), hooks)?;
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(Share(self))
    }

    /// Uses the calling thread's state, if anybody needs that and the call is the program's.
    #[inline]
    pub fn observe<R>(&self, act: impl FnOnce(&mut caliper_core::State) -> R) -> Option<R> {
        self.exists().then(|| super::watch::observe(caliper_core::CallContext::Hook, act))?
    }

    #[inline]
    pub fn exists(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 0
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Why no call to the C library can be hooked in this process.
pub fn obstacle() -> Option<String> {
    let cause = "the program is linked statically, so its calls to the C library cannot be seen";
    cpu::obstacle().or_else(|| super::definition("write").is_none().then(|| cause.to_owned()))
}

static INCLUDES_POINTERS: AtomicBool = AtomicBool::new(false);

/// Has hooks go into tables of functions too, through which SQLite makes its system calls. It holds from the next new
/// hook on. A large C++ library has very many such pointers, so only a service that must see every call asks for it.
pub fn include_pointers() {
    INCLUDES_POINTERS.store(true, Ordering::Relaxed);
}

/// Hooks by the names of their functions.
pub(super) type Hooks = HashMap<&'static [u8], &'static Hook>;

/// The hooks, and the objects in which to find their functions.
pub(super) struct Bindings<'a> {
    hooks: &'a Hooks,
    /// Those of the hooks' names, as a [`SlotIndex`] has them.
    hashes: HashSet<u32>,
    tables: Vec<(Object<'a>, Tables<'a>)>,
}

impl<'a> Bindings<'a> {
    pub fn new(hooks: &'a Hooks, objects: &[Object<'a>]) -> Self {
        let hashes = hooks.keys().map(|name| SlotIndex::hash(name)).collect();
        Bindings {
            hooks,
            hashes,
            tables: objects.iter().filter_map(|&object| Some((object, object.tables()?))).collect(),
        }
    }

    /// Finds a hook's function where the dynamic linker would: in the first object that has it. Returns whether a
    /// second has one too.
    fn bind(&self, hook: &'static Hook) -> Option<bool> {
        let definitions = |hook: &'static Hook| {
            (0..)
                .zip(&self.tables)
                .filter_map(|(object, (_, tables))| Some((object, tables.function(hook.name.as_bytes())?)))
        };
        let mut found = definitions(hook);
        let (object, address): (usize, _) = found.next()?;
        // A program's own `fprintf` must not become the C library's `vfprintf`.
        if let Some(counterpart) = hook.counterpart {
            let (_, address) = definitions(counterpart).next().filter(|(other, _)| *other == object)?;
            counterpart.original.store(address, Ordering::SeqCst);
        }
        hook.original.store(address, Ordering::SeqCst);
        Some(found.next().is_some())
    }

    fn choose_for_mpi<'b>(
        &self,
        caller: &Caller<'b>,
        names: impl Iterator<Item = &'b [u8]>,
    ) -> HashMap<&'b [u8], &'static Hook> {
        let names = Vec::from_iter(names.filter(|name| is_of_mpi(name)));
        let chosen = match self.hooks.get(MPI_FAMILY.as_bytes()).map(|hook| hook.replacement) {
            Some(Replacement::Family(choose)) if !names.is_empty() => choose(caller, &names),
            _ => Vec::new(),
        };
        names.into_iter().zip(chosen).filter_map(|(name, hook)| Some((name, hook?))).collect()
    }

    /// Changes an object's slots. Fails if another thread is still loading it.
    ///
    /// A slot that is bound lazily does not tell what it will lead to. That is the first definition if there is no
    /// other, or if the object `is_ordinary`: known not to be loaded with `RTLD_DEEPBIND`.
    pub fn apply(&self, object: Object<'_>, index: &SlotIndex, is_ordinary: bool) -> Option<()> {
        let (range, protected) = (object.range(), object.protected_range());
        // The executable is never still being loaded, but another tool may have left its tables writable.
        if !protected.is_empty() && memory::is_writable(protected.start) && !object.name.is_empty() {
            return None;
        }
        let Some(caller) =
            object.tables().map(|tables| Caller { file: object.file(), object, tables, all: &self.tables })
        else {
            return Some(());
        };
        let pointers =
            INCLUDES_POINTERS.load(Ordering::Relaxed).then(|| caller.tables.pointers()).into_iter().flatten();
        // The program may have put anything in a pointer.
        let slots = Vec::from_iter(caller.tables.slots_among(index, &self.hashes));
        let of_mpi = self.choose_for_mpi(&caller, slots.iter().map(|slot| slot.name));
        for (slot, is_got) in slots.into_iter().map(|slot| (slot, true)).chain(pointers.map(|slot| (slot, false))) {
            let named = self.hooks.get(slot.name).filter(|hook| (hook.is_for)(&caller));
            let Some(&hook) = named.or_else(|| of_mpi.get(slot.name)) else { continue };
            let Some(is_ambiguous) = self.bind(hook) else { continue };
            // SAFETY: a slot is an aligned word of the object.
            let old = unsafe { AtomicUsize::from_ptr(slot.address as *mut usize) }.load(Ordering::Relaxed);
            // Large pages can leave nothing protected. Then a slot shows whether it has been relocated.
            if is_got && protected.is_empty() && old < range.len().min(range.start) && (old != 0 || !slot.is_weak) {
                return None;
            }
            let is_unbound = is_got && range.contains(&old) && caller.tables.function(slot.name) != Some(old);
            if old == hook.original.load(Ordering::Relaxed) || is_unbound && (is_ordinary || !is_ambiguous) {
                let is_protected = protected.contains(&slot.address) && !memory::is_writable(slot.address);
                let Some(entry) = hook.entry() else { continue };
                // SAFETY: the replacement calls what the slot leads to.
                unsafe { memory::replace_word(slot.address, old, entry, is_protected) };
            }
        }
        Some(())
    }
}
