//! Searches code and stacks for what no register tells. Of a thread that waits, the kernel gives only the instruction
//! and stack pointers. All of it is safe in a signal handler.

use std::ops::Range;

use caliper_core::cpu::{self, Branch, Memory, Registers, Target};

use super::rules::{Base, Rules, function_range};

/// The function that a call leads to, past the linker's stubs.
fn follow(mut target: Target, memory: &mut impl Memory) -> Option<u64> {
    // A veneer may lead to the PLT.
    for _ in 0..2 {
        let Target::Code(address) = target else { break };
        target = memory.bytes::<16>(address).and_then(|code| cpu::stub_target(&code, address)).unwrap_or(target);
        if target == Target::Code(address) {
            break;
        }
    }
    match target {
        Target::Code(address) => Some(address),
        Target::Slot(slot) => memory.word(slot),
        Target::Unknown => None,
    }
}

/// If an address follows a call: where that leads, if the instructions tell.
pub fn callee_before(address: u64, memory: &mut impl Memory) -> Option<Option<u64>> {
    let address = cpu::unsigned(address);
    function_range(address.wrapping_sub(1))?;
    let target = cpu::call_before(address, memory)?;
    // Bytes that only look like a call may lead anywhere.
    if let Target::Code(callee) = target {
        memory.word(callee & !7)?;
    }
    Some(follow(target, memory))
}

/// Finds a frame pointer. It is below the first return address past the function's variables. Those may hold old ones,
/// so where their size is not known, only a call of this very function counts.
#[cold]
pub(super) fn find_frame(frame: Registers, memory: &mut impl Memory) -> Option<u64> {
    const NEAR: u64 = 128;
    const FAR: u64 = 64 << 20;
    let code = function_range(frame.pc)?;
    let size = cpu::frame_size(code.clone(), memory)?;
    let (lowest, near) = ((frame.sp + size.least).next_multiple_of(16), if size.varies { 0 } else { NEAR });
    for fp in (lowest..lowest + FAR).step_by(16) {
        let callee = callee_before(memory.word(fp + 8)?, memory);
        if callee.is_some_and(|callee| fp < lowest + near || callee == Some(code.start)) {
            return Some(fp);
        }
    }
    None
}

/// What a search for the caller of a leaf gives.
pub(super) enum Found {
    Caller(Registers),
    /// Only the caller's caller, whose stack pointer may be higher.
    NextCaller(Registers),
}

/// Goes through a function's branches until `visit` finds something.
fn find_branch<M: Memory, T>(
    code: Range<u64>,
    memory: &mut M,
    mut visit: impl FnMut(Branch, &mut M) -> Option<T>,
) -> Option<T> {
    let mut from = code.start;
    loop {
        let branch = cpu::next_branch(from, &code, memory)?;
        from = branch.end;
        if let Some(found) = visit(branch, memory) {
            return Some(found);
        }
    }
}

impl Rules {
    /// Finds the caller of a function that has its return address in the link register.
    ///
    /// The caller's own return address is the first on the stack, unless there are old ones among its variables. That
    /// follows a call, which names the caller unless it is through a pointer.
    #[cold]
    pub(super) fn find_caller(&mut self, leaf: Registers, memory: &mut impl Memory) -> Option<Found> {
        const FAR: u64 = 1 << 20;
        const PAST_FIRST_RECORD: u64 = 1024;
        let (start, mut end, mut first) = (function_range(leaf.pc)?.start, leaf.sp + FAR, None);
        for at in (leaf.sp..).step_by(8) {
            let Some(word) = memory.word(at).filter(|_| at < end) else { break };
            let Some(callee) = callee_before(word, memory) else { continue };
            let called = callee.and_then(function_range);
            if let Some(caller) = called.and_then(|code| self.find_call(code, start, leaf.sp..at, memory)) {
                return Some(Found::Caller(caller));
            }
            // A frame record leads to another, unless its caller is the first function of a thread.
            let fp = memory.word(at - 8).filter(|_| at > leaf.sp && first.is_none());
            let leads_on = |&fp: &u64| {
                let mut next = || callee_before(memory.word(fp.checked_add(8)?)?, memory);
                fp == 0 || (at..at + FAR).contains(&fp) && next().is_some()
            };
            if let Some(fp) = fp.filter(leads_on) {
                first = Some(Registers { pc: cpu::unsigned(word) - 1, sp: at + 8, fp: Some(fp), lr: None });
                end = at + PAST_FIRST_RECORD;
            }
        }
        first.map(Found::NextCaller)
    }

    /// Finds a call of `callee` in a function, or in one that it ends by jumping to. At that call the stack pointer is
    /// the start of `below`, and the return address is at its end.
    fn find_call<M: Memory>(
        &mut self,
        code: Range<u64>,
        callee: u64,
        below: Range<u64>,
        memory: &mut M,
    ) -> Option<Registers> {
        let mut call_in = |code, memory: &mut M| {
            find_branch(code, memory, |branch, memory| {
                let (pc, Range { start: sp, end: at }) = (branch.end - 1, below.clone());
                let rule = Some(branch).filter(|branch| branch.is_call).map(|_| self.at(pc))?;
                let fits = match rule.base {
                    Base::StackPointer => sp + 8 * u64::from(rule.distance) == at + 8 * u64::from(rule.return_at),
                    base => base == Base::FramePointer && rule.distance == rule.return_at + 1,
                };
                let is_it = fits && follow(Target::Code(branch.target), memory) == Some(callee);
                is_it.then(|| Registers { pc, sp, fp: (rule.base == Base::FramePointer).then(|| at - 8), lr: None })
            })
        };
        call_in(code.clone(), memory).or_else(|| {
            find_branch(code, memory, |branch, memory| {
                let jump = Some(Target::Code(branch.target)).filter(|_| !branch.is_call)?;
                call_in(function_range(follow(jump, memory)?)?, memory)
            })
        })
    }
}
