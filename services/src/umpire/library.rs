//! The program's own Umpire, through its C++ functions. They are looked up in the symbol tables of the program's files,
//! since Umpire is mostly linked statically and without its C interface.
//!
//! Rule: no exception can reach us, and Umpire is not used once `exit` may have destroyed it. All functions are
//! `noexcept` but two: `getInstance` is called when the instance exists, and `getAllocator` for an id that does. A
//! handle is used only while Umpire lists its id, since the program can destroy an allocator. No id is used twice.
#![allow(unsafe_code, reason = "its interface is in C++")]

use std::collections::BTreeMap;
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
const TOO_LATE: &str = "its first snapshot with Umpire was taken during exit, when Umpire may be gone";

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
    handle: Handle,
    pub name: String,
    strategy: usize,
    /// The id of the allocator that it takes its memory from.
    parent: Option<c_int>,
    /// Whether it cuts its allocations out of larger ones. Otherwise each is also one of its parent's.
    pub is_pool: bool,
    /// As of the latest reading.
    pub statistics: Statistics,
}

/// The process's Umpire, as far as it has been found.
#[derive(Default)]
pub(super) struct Umpire {
    search: SymbolSearch,
    functions: Option<Result<Functions, String>>,
    instance: Option<usize>,
    /// Whether it was first seen when its destructor may have run.
    is_too_late: bool,
    /// Those that exist, by id, which is the order in which they were made.
    allocators: BTreeMap<c_int, Allocator>,
    /// For each name that an allocator has had, the greatest.
    pub high_water_marks: BTreeMap<String, u64>,
}

/// Whether an `AllocationStrategy` is a pool, by the name of its class. A `SlotPool` has a block for each allocation.
///
/// # Safety
/// The object exists.
unsafe fn is_pool(strategy: usize) -> bool {
    // SAFETY: the word before its virtual functions is null or its `type_info`, whose second word is the name.
    let class = unsafe { (*(strategy as *const *const *const [*const c_char; 2])).sub(1).read().as_ref() };
    // SAFETY: as above.
    let name = class.map(|&[_, name]| unsafe { CStr::from_ptr(name) }.to_string_lossy()).unwrap_or_default();
    name.contains("Pool") && !name.contains("SlotPool") || name.contains("Monotonic")
}

impl Umpire {
    /// Why there are no readings.
    pub fn failure(&self) -> Option<String> {
        match &self.functions {
            None => Some(NOT_FOUND.to_owned()),
            Some(Err(cause)) => Some(cause.clone()),
            Some(Ok(_)) => self.is_too_late.then(|| TOO_LATE.to_owned()),
        }
    }

    pub fn allocators(&self) -> impl Iterator<Item = &Allocator> {
        self.allocators.values()
    }

    /// The allocator that one takes its memory from. It is the older of the two.
    pub fn parent(&self, allocator: &Allocator) -> Option<&Allocator> {
        self.allocators.get(&allocator.parent?)
    }

    /// Brings the allocators up to date, unless Umpire is not there. `on_first_use` runs once it has been constructed.
    /// Nothing tells whether it has been destroyed since, so before that `may_be_gone` is asked.
    pub fn read(&mut self, may_be_gone: fn() -> bool, on_first_use: fn()) {
        if self.functions.is_none() {
            self.functions = self.search.next(&SYMBOLS).map(|(file, addresses)| Functions::new(&file, addresses));
        }
        let Some(Ok(call)) = &self.functions else { return };
        if call.guard.is_some_and(|guard| guard.load(Ordering::Acquire) == 0) {
            return;
        }
        self.is_too_late = self.is_too_late || self.instance.is_none() && may_be_gone();
        if self.is_too_late {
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
            ids.sort_unstable();
            self.allocators.retain(|id, _| ids.binary_search(id).is_ok());
            for id in ids {
                if !self.allocators.contains_key(&id) && (call.has_id)(instance, id) {
                    let handle = (call.allocator)(instance, id);
                    let name = CStr::from_ptr(*(call.name)(&handle)).to_string_lossy().into_owned();
                    let (strategy, parent) = ((call.strategy)(&handle), (call.parent)(&handle));
                    let parent = self.allocators.range(..id).find(|(_, older)| older.strategy == parent);
                    let (parent, is_pool) = (parent.map(|(&id, _)| id), is_pool(strategy));
                    let statistics = Statistics::default();
                    self.high_water_marks.entry(name.clone()).or_default();
                    self.allocators.insert(id, Allocator { handle, name, strategy, parent, is_pool, statistics });
                }
            }
            for allocator in self.allocators.values_mut() {
                let [current, actual, high_water_mark, count] = call.statistics.map(|get| get(&allocator.handle));
                allocator.statistics = Statistics { current, actual, high_water_mark, count };
                if let Some(greatest) = self.high_water_marks.get_mut(&allocator.name) {
                    *greatest = high_water_mark.max(*greatest);
                }
            }
        }
    }
}
