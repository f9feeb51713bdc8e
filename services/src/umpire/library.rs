//! The program's own Umpire, through its C++ functions. They are looked up in the symbol tables of the program's files,
//! since Umpire is mostly linked statically and without its C interface.
//!
//! Rule: no exception can reach us, and Umpire is not used once `exit` may have destroyed it. All functions are
//! `noexcept` but two: `getInstance` is called when the instance exists, and `getAllocator` for an id that does.
#![allow(unsafe_code, reason = "its interface is in C++")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::{MaybeUninit, transmute};
use std::sync::atomic::{AtomicU8, Ordering};

use crate::code::{self, SymbolSearch};

/// `ResourceManager::getInstance` comes first, and the two that may be missing last.
const SYMBOLS: [&str; 14] = [
    "_ZN6umpire15ResourceManager11getInstanceEv",
    "_ZNK6umpire15ResourceManager15getAllocatorIdsEv",
    "_ZN6umpire15ResourceManager11isAllocatorEi",
    "_ZN6umpire15ResourceManager12getAllocatorEi",
    "_ZNK6umpire9Allocator7getNameB5cxx11Ev",
    "_ZN6umpire9Allocator21getAllocationStrategyEv",
    "_ZNK6umpire9Allocator9getParentEv",
    "_ZNK6umpire9Allocator14getCurrentSizeEv",
    "_ZNK6umpire9Allocator13getActualSizeEv",
    "_ZNK6umpire9Allocator16getHighWatermarkEv",
    "_ZNK6umpire9Allocator18getAllocationCountEv",
    "_ZNK6umpire8strategy18AllocationStrategy9isTrackedEv",
    DELETE,
    "_ZGVZN6umpire15ResourceManager11getInstanceEvE16resource_manager",
];
/// `operator delete`.
const DELETE: &str = "_ZdlPv";

const NOT_FOUND: &str = "no Umpire was found in the program. A program that links it statically must not be stripped";

/// `std::vector<int>`.
#[repr(C)]
struct Ids {
    first: *mut c_int,
    end: *const c_int,
    _end_of_room: *const c_int,
}

/// Room for an `umpire::Allocator`, which is a handle of a few words with no destructor.
#[repr(C)]
struct Handle(MaybeUninit<[usize; 32]>);

type Getter<T> = unsafe extern "C" fn(&Handle) -> T;

struct Functions {
    instance: unsafe extern "C" fn() -> usize,
    ids: unsafe extern "C" fn(usize) -> Ids,
    has_id: unsafe extern "C" fn(usize, c_int) -> bool,
    allocator: unsafe extern "C" fn(usize, c_int) -> Handle,
    /// libstdc++'s string starts with a pointer to its text.
    name: Getter<*const *const c_char>,
    strategy: Getter<usize>,
    parent: Getter<usize>,
    statistics: [Getter<u64>; 4],
    delete: unsafe extern "C" fn(*mut c_void),
    /// The compiler's guard, which is set once the instance exists. A library that is stripped does not name it.
    guard: Option<&'static AtomicU8>,
}

impl Functions {
    fn new(file: &str, mut addresses: [Option<usize>; SYMBOLS.len()]) -> Result<Functions, String> {
        let [.., delete, guard] = &mut addresses;
        *delete = delete.or_else(|| Some(code::definition(DELETE)?.0));
        // SAFETY: the guard's first byte says whether the variable has been made, and its object stays loaded.
        let guard = guard.map(|address| unsafe { AtomicU8::from_ptr(address as *mut u8) });
        let address = |position: usize| {
            addresses[position].ok_or_else(|| {
                format!(
                    "the Umpire in {file} lacks {}. It must be release 6 or later, built with libstdc++, and either a \
                     shared library or linked without --gc-sections and -flto",
                    code::symbols::demangled(SYMBOLS[position])
                )
            })
        };
        // Before release 6, which brought this function, an `Allocator` was small enough to be returned in a register.
        address(11)?;
        // SAFETY: each function has the type that its mangled name and Umpire's headers give it.
        #[allow(clippy::missing_transmute_annotations, reason = "the fields have the types")]
        unsafe {
            Ok(Functions {
                instance: transmute(address(0)?),
                ids: transmute(address(1)?),
                has_id: transmute(address(2)?),
                allocator: transmute(address(3)?),
                name: transmute(address(4)?),
                strategy: transmute(address(5)?),
                parent: transmute(address(6)?),
                statistics: transmute([address(7)?, address(8)?, address(9)?, address(10)?]),
                delete: transmute(address(12)?),
                guard,
            })
        }
    }
}

/// What an allocator has, in bytes but for the count.
#[derive(Clone, Copy, Default)]
pub(super) struct Statistics {
    pub current: u64,
    pub actual: u64,
    pub high_water_mark: u64,
    pub count: u64,
}

pub(super) struct Allocator {
    id: c_int,
    handle: Handle,
    pub name: String,
    strategy: usize,
    /// The position of the allocator that it takes its memory from.
    pub parent: Option<usize>,
    /// As of the latest reading.
    pub statistics: Statistics,
}

/// The process's Umpire, as far as it has been found.
#[derive(Default)]
pub(super) struct Umpire {
    search: SymbolSearch,
    functions: Option<Result<Functions, String>>,
    instance: Option<usize>,
    /// In the order in which they were made. Umpire never drops one.
    pub allocators: Vec<Allocator>,
}

impl Umpire {
    /// Why there are no readings.
    pub fn failure(&self) -> Option<String> {
        match &self.functions {
            None => Some(NOT_FOUND.to_owned()),
            Some(Err(cause)) => Some(cause.clone()),
            Some(Ok(_)) => None,
        }
    }

    /// Brings the allocators up to date, unless Umpire is not there. `on_first_use` runs once it has been constructed.
    pub fn read(&mut self, on_first_use: fn()) {
        if self.functions.is_none() {
            self.functions = self.search.next(&SYMBOLS).map(|(file, addresses)| Functions::new(&file, addresses));
        }
        let Some(Ok(call)) = &self.functions else { return };
        if call.guard.is_some_and(|guard| guard.load(Ordering::Acquire) == 0) {
            return;
        }
        // SAFETY: see the module. The vector's block is ours to delete.
        unsafe {
            let instance = *self.instance.get_or_insert_with(|| {
                let instance = (call.instance)();
                on_first_use();
                instance
            });
            let listed = (call.ids)(instance);
            let mut ids = Vec::new();
            if !listed.first.is_null() {
                ids.extend(std::slice::from_raw_parts(listed.first, listed.end.offset_from_unsigned(listed.first)));
                (call.delete)(listed.first.cast());
            }
            if ids.len() != self.allocators.len() {
                ids.sort_unstable();
                for id in ids {
                    if self.allocators.iter().all(|known| known.id != id) && (call.has_id)(instance, id) {
                        let handle = (call.allocator)(instance, id);
                        let name = CStr::from_ptr(*(call.name)(&handle)).to_string_lossy().into_owned();
                        let (strategy, parent) = ((call.strategy)(&handle), (call.parent)(&handle));
                        let parent = self.allocators.iter().position(|known| known.strategy == parent);
                        let statistics = Statistics::default();
                        self.allocators.push(Allocator { id, handle, name, strategy, parent, statistics });
                    }
                }
            }
            for allocator in &mut self.allocators {
                let [current, actual, high_water_mark, count] = call.statistics.map(|get| get(&allocator.handle));
                allocator.statistics = Statistics { current, actual, high_water_mark, count };
            }
        }
    }
}
