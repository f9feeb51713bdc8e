//! Trampolines: entries that stand in for a function of any prototype, variadic ones too.
//!
//! Each saves all the registers that can hold arguments in a [`Frame`], and calls a handler. That may call the function
//! with them and return, or have the trampoline jump to it, which leaves the caller's return address as it was.

use std::mem::offset_of;
use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering, fence};

use super::Memory;
use super::native::{self, ARGUMENT_REGISTERS};

/// How many trampolines there are. A function of MPI takes one for each spelling and kind of caller.
pub(super) const COUNT: usize = 2048;

/// The arguments of a call. Indexing gives the whole numbers and pointers among them.
#[repr(C)]
#[derive(Debug)]
pub struct Frame {
    pub(super) words: [usize; ARGUMENT_REGISTERS],
    /// The first also holds a result with a fraction.
    pub(super) vectors: [[u64; 2]; 8],
    /// `rax`, which counts the vectors of a variadic call, or `x8`, which points to a large result.
    pub(super) extra: usize,
    pub(super) on_stack: *mut usize,
    /// No more of the caller's stack is read, since a fiber's can end right above the arguments.
    pub(super) stack_words: usize,
}

impl Frame {
    /// Says how many words the arguments are.
    ///
    /// # Safety
    /// The caller has passed at least so many, or they all fit in registers.
    #[inline(always)]
    pub unsafe fn set_arity(&mut self, words: usize) {
        self.stack_words = words.saturating_sub(ARGUMENT_REGISTERS);
    }

    /// Calls a function with the arguments. It may be unwound, by an exception or by `pthread_cancel`.
    ///
    /// # Safety
    /// The function takes them.
    #[inline(always)]
    pub unsafe fn call(&mut self, function: usize) -> usize {
        // SAFETY: as for the caller.
        unsafe { native::call(self, function) }
    }

    /// Where the call returns to.
    pub fn return_address(&self) -> usize {
        // SAFETY: the call, or else the trampoline, has put it right below the arguments on the stack.
        super::unsigned(unsafe { *self.on_stack.sub(1) } as u64) as usize
    }

    /// [`Frame::return_address`] and the caller's stack pointer, for a frame in memory that may not be there.
    pub fn caller_in(memory: &mut impl Memory, frame: u64) -> Option<(u64, u64)> {
        let on_stack = memory.word(frame.checked_add(offset_of!(Frame, on_stack) as u64)?)?;
        Some((super::unsigned(memory.word(on_stack.checked_sub(8)?)?), on_stack))
    }

    /// The same for an argument.
    pub fn argument_in(memory: &mut impl Memory, frame: u64, position: usize) -> Option<u64> {
        let (first, index) = match position.checked_sub(ARGUMENT_REGISTERS) {
            None => (frame, position),
            Some(index) => (Frame::caller_in(memory, frame)?.1, index),
        };
        memory.word(first.checked_add(8 * index as u64)?)
    }

    /// Gives `act` a `va_list` of the arguments after the `fixed` ones, as the word that is passed for it.
    #[inline]
    pub fn with_list<R>(&self, fixed: usize, act: impl FnOnce(usize) -> R) -> R {
        let mut list = native::list(self, fixed.min(ARGUMENT_REGISTERS));
        act((&raw mut list).expose_provenance())
    }

    #[inline(always)]
    fn place_on_stack(&self, position: usize) -> *mut usize {
        assert!(position - ARGUMENT_REGISTERS < self.stack_words, "the function has so many arguments");
        self.on_stack.wrapping_add(position - ARGUMENT_REGISTERS)
    }
}

impl Index<usize> for Frame {
    type Output = usize;

    #[inline(always)]
    fn index(&self, position: usize) -> &usize {
        // SAFETY: the caller has put that argument on the stack.
        self.words.get(position).unwrap_or_else(|| unsafe { &*self.place_on_stack(position) })
    }
}

impl IndexMut<usize> for Frame {
    fn index_mut(&mut self, position: usize) -> &mut usize {
        if position < ARGUMENT_REGISTERS {
            return &mut self.words[position];
        }
        // SAFETY: the arguments on the stack are the callee's to change.
        unsafe { &mut *self.place_on_stack(position) }
    }
}

/// What a trampoline does after its handler.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Next {
    value: usize,
    jumps: usize,
}

impl Next {
    /// Returns this to the caller, and any result with a fraction that [`Frame::call`] has had.
    pub fn give(result: usize) -> Next {
        Next { value: result, jumps: 0 }
    }

    /// Goes on in a function, as if the caller had called that.
    pub fn jump(function: usize) -> Next {
        Next { value: function, jumps: 1 }
    }
}

struct Destination {
    handler: AtomicPtr<()>,
    data: AtomicPtr<()>,
    arity: AtomicUsize,
}

static DESTINATIONS: [Destination; COUNT] = [const {
    let nothing = std::ptr::null_mut();
    Destination { handler: AtomicPtr::new(nothing), data: AtomicPtr::new(nothing), arity: AtomicUsize::new(0) }
}; COUNT];
static USED: AtomicUsize = AtomicUsize::new(0);

/// The address of a new trampoline, which calls `handler` with `data`. None is ever given back.
///
/// # Safety
/// Its callers pass `arity` words or more, and the handler does with them only what they expect.
pub unsafe fn trampoline<T: Sync>(
    handler: fn(&'static T, &mut Frame) -> Next,
    data: &'static T,
    arity: usize,
) -> Option<usize> {
    let number = USED.fetch_add(1, Ordering::Relaxed);
    let destination = DESTINATIONS.get(number)?;
    destination.data.store(std::ptr::from_ref(data).cast_mut().cast(), Ordering::Relaxed);
    destination.arity.store(arity, Ordering::Relaxed);
    destination.handler.store(handler as *mut (), Ordering::SeqCst);
    native::entry(number)
}

#[allow(dead_code, reason = "only some CPUs have trampolines")]
pub(super) extern "C-unwind" fn dispatch(number: usize, frame: &mut Frame) -> Next {
    let Destination { handler, data, arity } = &DESTINATIONS[number % COUNT];
    let mut function = handler.load(Ordering::Acquire);
    // The caller has read the trampoline's address with a plain load, which a CPU may have run after this one.
    if function.is_null() {
        fence(Ordering::SeqCst);
        function = handler.load(Ordering::Acquire);
    }
    // SAFETY: `trampoline` has stored the three, and its caller answers for them.
    unsafe {
        frame.set_arity(arity.load(Ordering::Relaxed));
        std::mem::transmute::<*mut (), fn(*mut (), &mut Frame) -> Next>(function)(data.load(Ordering::Relaxed), frame)
    }
}

#[cfg(all(test, not(caliper_loom)))]
mod tests {
    use std::ffi::{CStr, c_char, c_int};

    use super::*;

    type W = usize;
    type Long = extern "C-unwind" fn(W, f64, W, W, W, W, W, W, W, W, f64, W, W) -> f64;

    #[allow(clippy::too_many_arguments, reason = "some are to be on the stack")]
    extern "C-unwind" fn digits(
        a: W,
        x: f64,
        b: W,
        c: W,
        d: W,
        e: W,
        f: W,
        g: W,
        h: W,
        i: W,
        y: f64,
        j: W,
        k: W,
    ) -> f64 {
        assert!(k != 9, "it unwinds");
        [a, b, c, d, e, f, g, h, i, j, k].iter().fold(0.0, |all, &digit| 10.0 * all + digit as f64) + x - y
    }

    fn standing_in(handler: fn(&'static (), &mut Frame) -> Next) -> Long {
        // SAFETY: the function has so many whole numbers.
        unsafe { std::mem::transmute::<usize, Long>(trampoline(handler, &(), 11).unwrap()) }
    }

    fn changing_two(_: &(), frame: &mut Frame) -> Next {
        (frame[0], frame[9]) = (frame[9], frame[0]);
        // SAFETY: it takes those arguments.
        Next::give(unsafe { frame.call((digits as *const ()).addr()) })
    }

    #[test]
    fn a_call_has_all_arguments_and_its_result() {
        assert_eq!(standing_in(changing_two)(1, 0.75, 2, 3, 4, 5, 6, 7, 8, 9, 0.5, 7, 1), 72345678911.25);
    }

    #[test]
    fn a_jump_has_them_too() {
        let jump = standing_in(|_, _| Next::jump((digits as *const ()).addr()));
        assert_eq!(jump(1, 0.75, 2, 3, 4, 5, 6, 7, 8, 9, 0.5, 7, 1), 12345678971.25);
    }

    #[test]
    fn a_call_can_be_unwound() {
        let function = standing_in(changing_two);
        assert!(std::panic::catch_unwind(|| function(1, 0.0, 2, 3, 4, 5, 6, 7, 8, 9, 0.0, 7, 9)).is_err());
    }

    #[test]
    fn a_list_has_what_follows_the_fixed_arguments() {
        unsafe extern "C" {
            fn vsprintf(text: usize, format: usize, list: usize) -> c_int;
        }
        type Print = unsafe extern "C" fn(*mut u8, *const c_char, ...) -> c_int;
        let mut text = [0; 99];
        // SAFETY: the text has room, and the arguments are as the format says.
        unsafe {
            let print = |_: &(), it: &mut Frame| Next::give(it.with_list(2, |list| vsprintf(it[0], it[1], list)) as _);
            let print = std::mem::transmute::<usize, Print>(trampoline(print, &(), 2).unwrap());
            let (format, x) = (c"%d%d%d%d%d%d%d %g%g%g%g%g%g%g%g%g %d".as_ptr(), 1.0);
            assert_eq!(print(text.as_mut_ptr(), format, 1, 2, 3, 4, 5, 6, 7, x, x, x, x, x, x, x, 2.0, 3.0, 8), 19);
        }
        assert_eq!(CStr::from_bytes_until_nul(&text), Ok(c"1234567 111111123 8"));
    }
}
