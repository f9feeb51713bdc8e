//! How to get from a frame to its caller's on x86-64, from `.eh_frame`. All of it is safe in a signal handler.

use std::sync::atomic::{AtomicU64, Ordering};

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, NativeEndian, Operation, Pointer,
    Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow, X86_64,
};

use super::modules::{self, Loaded};

/// What the address just above a frame's return address is worked out from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Base {
    /// Nothing: there is no caller, or no way to it.
    End,
    StackPointer,
    FramePointer,
    /// A word below the frame pointer, as in a function that aligns its stack.
    Saved,
    /// The kernel has made the frame, for a signal handler.
    Signal,
    /// There is no description, so a frame pointer is hoped for.
    Guess,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rule {
    pub base: Base,
    /// The distance from the base, in words.
    pub distance: u32,
    /// How many words below that address the caller's frame pointer is, or 0 if it is still in its register.
    pub saved_at: u32,
}

const GUESS: Rule = Rule { base: Base::Guess, distance: 2, saved_at: 2 };
const END: Rule = Rule { base: Base::End, distance: 0, saved_at: 0 };

/// Each entry has an address but for its lowest 12 bits, then 18 bits of distance, 8 of `saved_at` and 3 of the base.
static KNOWN: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; _];

/// Empties the cache, because addresses may get another meaning.
pub(super) fn forget() {
    KNOWN.iter().for_each(|entry| entry.store(0, Ordering::Relaxed));
}

#[derive(Debug, PartialEq, Eq)]
struct Small;

impl UnwindContextStorage<usize> for Small {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [UnwindTableRow<usize, Small>; 4];
}

/// Room for working out rules, which is too much for a small stack.
#[derive(Debug)]
pub struct Rules(UnwindContext<usize, Small>);

impl Default for Rules {
    fn default() -> Self {
        Rules(UnwindContext::new_in())
    }
}

type Bytes<'a> = EndianSlice<'a, NativeEndian>;

/// Where the `.eh_frame` of a loaded `.eh_frame_hdr` is.
pub(super) fn frames_address(header: &[u8]) -> Option<u64> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.as_ptr() as u64);
    let parsed = EhFrameHdr::new(header, NativeEndian::default()).parse(&bases, 8).ok()?;
    if let Pointer::Direct(address) = parsed.eh_frame_ptr() { Some(address) } else { None }
}

fn description(
    loaded: &Loaded,
    address: u64,
) -> Option<(EhFrame<Bytes<'_>>, BaseAddresses, FrameDescriptionEntry<Bytes<'_>>)> {
    let [(header_address, header), (frames_address, frames)] = loaded.frames.as_ref()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(*header_address).set_eh_frame(*frames_address);
    let header = EhFrameHdr::new(header, NativeEndian::default()).parse(&bases, 8).ok()?;
    let frames = EhFrame::new(frames, NativeEndian::default());
    let entry = header.table()?.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset).ok()?;
    Some((frames, bases, entry))
}

/// The code of the function that has an address.
pub fn function_range(address: u64) -> Option<std::ops::Range<u64>> {
    modules::with_loaded(address, |loaded| {
        description(loaded, address).map(|(.., entry)| entry.initial_address()..entry.end_address())
    })
}

impl Rules {
    /// They pass through the stack on their way to the heap, which must not make the caller's frame larger.
    #[cold]
    #[inline(never)]
    pub fn boxed() -> Box<Rules> {
        Box::default()
    }

    #[inline]
    pub(super) fn at(&mut self, address: u64) -> Rule {
        const BASES: [Base; 8] = {
            use Base::*;
            [End, StackPointer, FramePointer, Saved, Signal, Guess, End, End]
        };
        let slot = &KNOWN[(address ^ address >> 12) as usize % KNOWN.len()];
        match slot.load(Ordering::Relaxed) {
            entry if entry >> 29 == address >> 12 => Rule {
                base: BASES[entry as usize & 7],
                distance: (entry >> 11) as u32 & 0x3ffff,
                saved_at: (entry >> 3) as u32 & 0xff,
            },
            _ => self.learn(address, slot),
        }
    }

    #[cold]
    fn learn(&mut self, address: u64, slot: &AtomicU64) -> Rule {
        let Some(rule) = modules::with_loaded(address, |loaded| Some(self.work_out(loaded, address).unwrap_or(GUESS)))
        else {
            return GUESS;
        };
        if address >> 47 == 0 && rule.distance >> 18 == 0 && rule.saved_at >> 8 == 0 {
            let packed = u64::from(rule.distance << 11 | rule.saved_at << 3 | rule.base as u32);
            slot.store(address >> 12 << 29 | packed, Ordering::Relaxed);
        }
        rule
    }

    fn work_out(&mut self, loaded: &Loaded, address: u64) -> Option<Rule> {
        let (frames, bases, entry) = description(loaded, address)?;
        if entry.is_signal_trampoline() {
            return Some(Rule { base: Base::Signal, ..END });
        }
        let row = entry.unwind_info_for_address(&frames, &bases, &mut self.0, address).ok()?;
        if row.register(X86_64::RA) != Some(RegisterRule::Offset(-8)) {
            return Some(END);
        }
        let (base, bytes) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => (Base::StackPointer, offset),
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => (Base::FramePointer, offset),
            CfaRule::RegisterAndOffset { .. } => (Base::End, 0),
            CfaRule::Expression(expression) => {
                let mut steps = expression.get(&frames).ok()?.operations(entry.cie().encoding());
                match [steps.next().ok()??, steps.next().ok()??] {
                    [Operation::RegisterOffset { register: X86_64::RBP, offset, .. }, Operation::Deref { .. }] => {
                        (Base::Saved, -offset)
                    }
                    // A stub of the PLT pushes a word, which ends at a fixed place in its 16 bytes.
                    [
                        Operation::RegisterOffset { register: X86_64::RSP, offset, .. },
                        Operation::RegisterOffset { .. },
                    ] => {
                        let _mask = [steps.next().ok()??, steps.next().ok()??];
                        let Operation::UnsignedConstant { value } = steps.next().ok()?? else { return None };
                        (Base::StackPointer, offset + 8 * i64::from(address % 16 >= value))
                    }
                    _ => (Base::End, 0),
                }
            }
        };
        let saved_at = if let Some(RegisterRule::Offset(offset)) = row.register(X86_64::RBP) { -offset / 8 } else { 0 };
        Some(Rule { base, distance: (bytes / 8).try_into().ok()?, saved_at: saved_at.try_into().ok()? })
    }
}
