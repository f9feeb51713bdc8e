//! Searches code and stacks for what no register tells. Of a thread that waits, the kernel gives only the instruction
//! and stack pointers. All of it is safe in a signal handler.

use std::ops::Range;

use caliper_core::cpu::{self, Branch, Memory, Registers, Target};

use super::rules::{Base, Rules, function_range};

/// By so many bytes a frame may be larger than its function's first instructions show.
const NEAR: u64 = 128;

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

/// Whether an address is in a stub of the linker's, which leaves the stack as it is.
pub(super) fn is_in_stub(address: u64, memory: &mut impl Memory) -> bool {
    const BEFORE: usize = 20;
    let target = |code: [u8; BEFORE + 12]| cpu::stub_target(&code[cpu::stub_start(&code, BEFORE)?..], address);
    memory.bytes(address.wrapping_sub(BEFORE as u64)).and_then(target).is_some()
}

/// The frame record that a frame pointer stands for. Assembly code may have saved more registers below it, as that of
/// LLVM's OpenMP does.
pub(super) fn record_near(fp: u64, memory: &mut impl Memory) -> u64 {
    let mut is_record = |at: u64| cpu::call_before(cpu::unsigned(memory.word(at.checked_add(8)?)?), memory);
    (0..6).map(|pairs| fp.wrapping_add(16 * pairs)).find(|&at| is_record(at).is_some()).unwrap_or(fp)
}

/// Finds a frame pointer. It is below the first return address past the function's variables. Those may hold old ones,
/// so where their size is not known, only a call of this very function counts.
#[cold]
pub(super) fn find_frame(frame: Registers, memory: &mut impl Memory) -> Option<u64> {
    const LARGEST: u64 = 64 << 20;
    let code = function_range(frame.pc)?;
    let size = cpu::frame_size(code.clone(), memory)?;
    let (lowest, near) = ((frame.sp + size.least).next_multiple_of(16), if size.varies { 0 } else { NEAR });
    for fp in (lowest..lowest + LARGEST).step_by(16) {
        let callee = callee_before(memory.word(fp + 8)?, memory);
        if callee.is_some_and(|callee| fp < lowest + near || callee == Some(code.start)) {
            return Some(fp);
        }
    }
    None
}

/// A leaf's caller is not looked for beyond so many bytes of stack.
const FAR: u64 = 1 << 20;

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

/// Whether a call of the function at `start` gets to the one that has an address, at once or by a jump.
fn leads_to(start: u64, address: u64, memory: &mut impl Memory) -> bool {
    let (Some(called), Some(goal)) = (function_range(start), function_range(address)) else { return true };
    let jumps = |branch: Branch, memory: &mut _| {
        (!branch.is_call && follow(Target::Code(branch.target), memory) == Some(goal.start)).then_some(())
    };
    called == goal || find_branch(called, memory, jumps).is_some()
}

/// The first record in use, on the chain that starts at one which may be old. A record is old if the next says that
/// another function was called than the one which it returns to.
fn first_in_use(mut record: u64, memory: &mut impl Memory) -> Option<Registers> {
    const MOST_LINKS: usize = 64;
    let mut first = None;
    for _ in 0..MOST_LINKS {
        let (next, pc) = (memory.word(record)?, cpu::unsigned(memory.word(record + 8)?).wrapping_sub(1));
        let returns_to = (record < next && next - record < FAR).then(|| memory.word(next + 8)).flatten();
        let Some(callee) = returns_to.and_then(|address| callee_before(address, memory)) else { break };
        let is_in_use = callee.is_none_or(|callee| leads_to(callee, pc, memory));
        first = first.or(Some(Registers { pc, sp: record + 16, fp: Some(next), lr: None })).filter(|_| is_in_use);
        record = next;
    }
    first
}

impl Rules {
    /// Finds the caller of a function that has its return address in the link register.
    ///
    /// The caller's own return address is the first on the stack, unless there are old ones among its variables. That
    /// follows a call, which names the caller unless it is through a pointer.
    #[cold]
    pub(super) fn find_caller(&mut self, leaf: Registers, memory: &mut impl Memory) -> Option<Found> {
        let (start, mut next_caller) = (function_range(leaf.pc)?.start, None::<Registers>);
        // Old records can agree with each other all the way, so the search goes on for a while after the first.
        const LARGE_FRAME: u64 = 16 << 10;
        let mut end = leaf.sp + FAR;
        for at in (leaf.sp..).step_by(8) {
            let Some(word) = memory.word(at).filter(|_| at < end) else { break };
            let Some(callee) = callee_before(word, memory) else { continue };
            let called = callee.and_then(function_range);
            if let Some(caller) = called.and_then(|code| self.find_call(code, start, leaf.sp..at, memory)) {
                return Some(Found::Caller(caller));
            }
            if next_caller.is_none() && at > leaf.sp {
                next_caller = first_in_use(at - 8, memory);
                end = next_caller.map_or(end, |caller| caller.sp + LARGE_FRAME);
            }
        }
        next_caller.map(Found::NextCaller)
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
        let mut call_in = |code: Range<u64>, memory: &mut M| {
            let has_size = |memory: &mut M| {
                let room = (below.end - below.start).saturating_sub(8);
                cpu::frame_size(code.clone(), memory).is_some_and(|it| it.varies || room.abs_diff(it.least) <= NEAR)
            };
            find_branch(code.clone(), memory, |branch, memory| {
                let (pc, Range { start: sp, end: at }) = (branch.end - 1, below.clone());
                let rule = Some(branch).filter(|branch| branch.is_call).map(|_| self.at(pc))?;
                let fits = match rule.base {
                    Base::StackPointer => sp + 8 * u64::from(rule.distance) == at + 8 * u64::from(rule.return_at),
                    base => base == Base::FramePointer && rule.distance == rule.return_at + 1,
                };
                let is_it = fits && follow(Target::Code(branch.target), memory) == Some(callee);
                (is_it && (rule.base == Base::StackPointer || has_size(memory))).then(|| Registers {
                    pc,
                    sp,
                    fp: (rule.base == Base::FramePointer).then(|| at - 8),
                    lr: None,
                })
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
