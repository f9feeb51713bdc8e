//! The addresses at which a sample may start, so that `free` needs no lock for the others.
//!
//! Any thread may ask. Only the holder of the profiles' lock changes it.
#![allow(unsafe_code, reason = "its pages must stay untouched until they are needed")]

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const SLOTS: usize = 1 << 22;

/// For each slot, how many samples have an address of it. A count that overflows stays for good.
pub struct Filter(Box<[AtomicU8; SLOTS]>);

impl Default for Filter {
    fn default() -> Filter {
        let zeros = Box::into_raw(vec![0_u8; SLOTS].into_boxed_slice());
        // SAFETY: there are that many, and an atomic byte has the layout of a plain one.
        Filter(unsafe { Box::from_raw(zeros.cast()) })
    }
}

impl Filter {
    /// Neighbouring blocks share a cache line. Arenas, which are aligned to 64 MiB, start in different places.
    #[inline(always)]
    fn slot(&self, address: usize) -> &AtomicU8 {
        &self.0[(address / 16).wrapping_add((address >> 26).wrapping_mul(0x27_8ddf)) % SLOTS]
    }

    #[inline(always)]
    pub fn may_have(&self, address: usize) -> bool {
        self.slot(address).load(Relaxed) != 0
    }

    pub fn add(&self, address: usize) {
        let slot = self.slot(address);
        slot.store(slot.load(Relaxed).saturating_add(1), Relaxed);
    }

    pub fn remove(&self, address: usize) {
        let slot = self.slot(address);
        let count = slot.load(Relaxed);
        slot.store(count.saturating_sub(u8::from(count != u8::MAX)), Relaxed);
    }
}
