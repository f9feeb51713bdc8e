//! Makes one call stack of a thread's native frames and Python's. With room beforehand it is safe in a signal handler.
//!
//! Python's frames take the place of the native frame that runs them, and the interpreter's other frames are left out.
//! So the time in the interpreter is that of a line of Python, and libraries keep their frames on both sides of a callback.

use caliper_core::cpu::Memory;

use super::interpreter::{Call, Code, Interpreter, Link};
use crate::code::placeless::Reason;
use crate::code::unwind::MOST_FRAMES;

/// What the code of a native frame is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    /// `libpython`, or the program `python`. A program that has the interpreter linked into it is [`Owner::Other`].
    Interpreter,
    /// What starts the process and its threads: the C library, and our hooks.
    System,
    /// Any other.
    Other,
}

/// A native frame.
#[derive(Clone, Copy, Debug)]
pub struct Native {
    /// An address in its code. That of the outermost is [`Reason::CallersNotSeen`] if the stack is cut short.
    pub(super) pc: u64,
    /// Its stack pointer.
    pub(super) sp: u64,
    /// Whose code that is.
    pub(super) owner: Owner,
}

/// The frames of Python of one thread, innermost first.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Frames {
    /// The address of each, and that of its [`Link::Entry`], which [`Frames::join`] makes the position of its native frame.
    all: Vec<(u64, u64)>,
}

impl Frames {
    /// After this nothing allocates.
    pub(super) fn reserve(&mut self) {
        self.all.clear();
        self.all.reserve_exact(MOST_FRAMES);
    }

    /// Reads those of a thread's state, or fails if there are none. `name` gives a function's line its address.
    pub(super) fn read(
        &mut self,
        python: &Interpreter,
        state: u64,
        memory: &mut impl Memory,
        mut name: impl FnMut(&Code, u32) -> u64,
    ) -> Option<()> {
        // A recursion has the same calls over and over.
        let (mut recent, mut code, mut entered) = ([None::<(Call, Option<u64>)>; 8], Code::default(), 0);
        self.all.clear();
        python.walk(state, 2 * MOST_FRAMES, memory, |link, memory| {
            match link {
                Link::Entry(address) => {
                    self.all[entered..].iter_mut().for_each(|(_, entry)| *entry = address);
                    entered = self.all.len();
                }
                Link::Call(_) if self.all.len() == MOST_FRAMES => {}
                Link::Call(call) => {
                    let known = recent.iter().flatten().find(|(other, _)| *other == call).map(|&(_, frame)| frame);
                    let frame = match known {
                        Some(frame) => frame,
                        None => {
                            let line = python.read(call, &mut code, memory)?;
                            let frame = (line > 0).then(|| name(&code, line));
                            recent[self.all.len() % recent.len()] = Some((call, frame));
                            frame
                        }
                    };
                    self.all.extend(frame.map(|frame| (frame, 0)));
                }
            }
            Some(())
        })?;
        (!self.all.is_empty()).then_some(())
    }

    /// Gives each the position of the native frame of the evaluator that is next.
    fn place_in_order(&mut self, python: &Interpreter, native: &[Native], rest: usize) {
        let is_sure = |at: &usize| python.evaluator.contains(&native[*at].pc);
        let size = |at: usize| Some(native.get(at + 1)?.sp.wrapping_sub(native[at].sp));
        let sure = (0..native.len()).filter(is_sure).count();
        // The compiler moves rare code out of the function's symbol. That has a frame of the same size.
        let own_size = (0..native.len()).rfind(is_sure).and_then(size).filter(|_| sure < self.all.len());
        let is_cold = |at: usize| own_size.is_some() && native[at].owner == Owner::Interpreter && size(at) == own_size;
        // One that has just been called may not have its frame of Python yet.
        let first = usize::from(sure > self.all.len());
        let mut hosts = (first..native.len()).filter(|at| is_sure(at) || is_cold(*at));
        let mut last = rest;
        for (_, host) in &mut self.all {
            last = hosts.next().unwrap_or(if rest == native.len() { rest } else { last });
            *host = last as u64;
        }
    }

    /// Gives each the position of the native frame that has its entry.
    fn place_by_entries(&mut self, native: &[Native], rest: usize) {
        let mut last = 0;
        for (_, host) in &mut self.all {
            let has_entry = |pair: &[Native]| (pair[0].sp..pair[1].sp).contains(host);
            last = native[last..].windows(2).position(has_entry).map_or(last.max(rest), |further| last + further);
            *host = last as u64;
        }
    }

    /// Gives `each` the frames of both kinds, innermost first. It follows a [`Frames::read`] that has succeeded.
    pub(super) fn join(&mut self, python: &Interpreter, native: &[Native], mut each: impl FnMut(u64)) {
        let is_cut = |frame: &Native| frame.pc == Reason::CallersNotSeen.address();
        let is_hidden = |frame: &Native| frame.owner == Owner::Interpreter || python.evaluator.contains(&frame.pc);
        // Where those go whose native frame is not found.
        let rest = native.iter().position(is_hidden).filter(|_| !native.last().is_some_and(is_cut));
        match python.has_no_entries() {
            true => self.place_in_order(python, native, rest.unwrap_or(native.len())),
            false => self.place_by_entries(native, rest.unwrap_or(native.len())),
        }
        // Without what starts the process, a stack that is cut short has the same root as a whole one.
        let outermost = self.all.last().map_or(0, |&(_, host)| host as usize);
        let is_embedded = native[outermost..].iter().skip(1).any(|frame| frame.owner == Owner::Other && !is_cut(frame));
        let mut frames = self.all.iter().peekable();
        for at in 0..=if is_embedded { native.len() } else { outermost } {
            while let Some(&(frame, _)) = frames.next_if(|(_, host)| *host <= at as u64) {
                each(frame);
            }
            let Some(frame) = native.get(at).filter(|_| is_embedded || at < outermost) else { continue };
            // Python's frames tell who has called code that cannot be unwound, such as the kernels of OpenBLAS.
            if !is_hidden(frame) && (is_embedded || !is_cut(frame)) {
                each(frame.pc);
            }
        }
    }
}
