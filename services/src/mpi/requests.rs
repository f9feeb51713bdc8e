//! What is known of the program's open requests, by their handles. Any thread may call.
//!
//! A lock or an allocation would cost two system calls, which block signals. So this is a few arrays of growing sizes, in
//! each of which a handle has one cache line of slots. A call *takes* its requests' slots before MPI can give their handles
//! to another thread, and afterwards puts each back or frees it.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use smallvec::SmallVec;

/// No handle is one of these.
const FREE: usize = usize::MAX;
const TAKEN: usize = usize::MAX - 1;
const WIDTH: usize = 8;
/// The first array has 16 buckets and each next one four times as many, which makes room for millions.
const ARRAYS: usize = 10;

#[repr(C, align(64))]
struct Bucket<T> {
    handles: [AtomicUsize; WIDTH],
    values: [UnsafeCell<MaybeUninit<T>>; WIDTH],
}

// SAFETY: only the thread that has changed a slot's handle to `TAKEN` uses its value.
unsafe impl<T: Send> Sync for Bucket<T> {}

/// See the module.
pub(super) struct Requests<T>([OnceLock<Box<[Bucket<T>]>>; ARRAYS]);

/// A slot with its value. If it is dropped, the request is forgotten.
struct Taken<'a, T>(&'a AtomicUsize, &'a UnsafeCell<MaybeUninit<T>>);

impl<T: Copy> Bucket<T> {
    fn of(buckets: &[Bucket<T>], handle: usize) -> &Bucket<T> {
        &buckets[((handle as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize & (buckets.len() - 1)]
    }

    #[inline]
    fn take(&self, handle: usize) -> Option<Taken<'_, T>> {
        let is_won = |slot: &AtomicUsize| {
            slot.load(Ordering::Relaxed) == handle
                && slot.compare_exchange(handle, TAKEN, Ordering::Acquire, Ordering::Relaxed).is_ok()
        };
        self.handles.iter().zip(&self.values).find(|(slot, _)| is_won(slot)).map(|(slot, value)| Taken(slot, value))
    }
}

impl<T: Copy> Requests<T> {
    pub const fn new() -> Self {
        Requests([const { OnceLock::new() }; ARRAYS])
    }

    #[inline]
    fn take(&self, handle: usize) -> Option<Taken<'_, T>> {
        let mut arrays = self.0.iter().map_while(OnceLock::get).filter(|_| handle < TAKEN);
        arrays.find_map(|buckets| Bucket::of(buckets, handle).take(handle))
    }

    /// It replaces one with the same handle, which has ended unseen.
    #[inline]
    pub fn insert(&self, handle: usize, value: T) {
        drop(self.take(handle));
        let new = |size: usize| {
            let bucket = |_| Bucket {
                handles: [const { AtomicUsize::new(FREE) }; WIDTH],
                values: [const { UnsafeCell::new(MaybeUninit::uninit()) }; WIDTH],
            };
            (0..size).map(bucket).collect()
        };
        let mut arrays = (0..).zip(&self.0).map(|(number, array)| {
            array.get().unwrap_or_else(|| {
                caliper_core::os::hold_signals();
                array.get_or_init(|| new(16 << (2 * number)))
            })
        });
        if let Some(slot) = arrays.find_map(|buckets| Bucket::of(buckets, handle).take(FREE)).filter(|_| handle < TAKEN)
        {
            // SAFETY: see `Bucket`.
            unsafe { (*slot.1.get()).write(value) };
            slot.put_back(handle);
        }
    }
}

impl<T: Copy> Taken<'_, T> {
    #[inline]
    fn get(&self) -> T {
        // SAFETY: see `Bucket`. A slot gets its value before its handle.
        unsafe { (*self.1.get()).assume_init() }
    }

    /// Keeps the request. The handle stays in the slot's bucket, so it must be the same.
    #[inline]
    fn put_back(self, handle: usize) {
        std::mem::ManuallyDrop::new(self).0.store(handle, Ordering::Release);
    }
}

impl<T> Drop for Taken<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.store(FREE, Ordering::Release);
    }
}

/// One of a call's requests. It is put back when this is dropped.
pub(super) struct Known<T: Copy + 'static> {
    /// Its place among the call's, and its handle before the call.
    pub index: usize,
    pub handle: usize,
    slot: Option<Taken<'static, T>>,
}

/// The known ones among a call's requests, in order.
pub(super) type AllKnown<T> = SmallVec<[Known<T>; 16]>;

impl<T: Copy> Requests<T> {
    #[inline]
    pub fn take_all(&'static self, handles: impl Iterator<Item = usize>, known: &mut AllKnown<T>) {
        for (index, handle) in handles.enumerate() {
            if let Some(slot) = self.take(handle) {
                known.push(Known { index, handle, slot: Some(slot) });
            }
        }
    }
}

impl<T: Copy> Known<T> {
    /// `None` once it is forgotten.
    #[inline]
    pub fn get(&self) -> Option<T> {
        self.slot.as_ref().map(Taken::get)
    }

    #[inline]
    pub fn forget(&mut self) {
        self.slot = None;
    }
}

impl<T: Copy> Drop for Known<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(slot) = self.slot.take() {
            slot.put_back(self.handle);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn threads_with_their_own_handles_each_see_a_map() {
        let requests = Requests::new();
        let use_handles = |thread: usize| {
            let (mut random, mut model) = (fastrand::Rng::with_seed(thread as u64), HashMap::new());
            for step in 0..20_000 {
                let handle = 128 * random.usize(..3000) + 8 * thread;
                if random.bool() {
                    requests.insert(handle, step);
                    model.insert(handle, step);
                    continue;
                }
                let taken = requests.take(handle);
                assert_eq!(taken.as_ref().map(Taken::get), model.get(&handle).copied());
                match taken.filter(|_| random.bool()) {
                    Some(taken) => taken.put_back(handle),
                    None => _ = model.remove(&handle),
                }
            }
        };
        std::thread::scope(|scope| (0..3).for_each(|thread| _ = scope.spawn(move || use_handles(thread))));
    }
}
