//! The *anchor*: where another process finds the regions of this one, by reading its memory. Nothing runs here for that.
//!
//! An ELF note leads to it, so it is found however the library is linked or stripped. All that it leads to is never freed,
//! apart from a blackboard's values. Rust gives no struct a fixed layout, so a [`Layout`] says where each field is.
//! Any thread may call.

use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering};

/// The name and the type of the note. It holds the distance from its content to the anchor, in 32 bits.
pub const NOTE: (&[u8], u32) = (b"Caliper", 2);

/// The type of a note with the same name, which says that a program is one of our tools, whose anchor means nothing.
pub const NOTE_OF_TOOL: u32 = 3;

/// Changes whenever a struct of this module does, or the meaning of anything that it leads to.
pub const VERSION: u64 = 1;

crate::assemble_data!(
    ".pushsection .note.caliper, \"a\", %note",
    ".balign 4",
    ".long 8, 4, 2",
    ".asciz \"Caliper\"",
    // A program in Rust may be a shared library, whose exported symbols are at no fixed distance.
    ".hidden {anchor}",
    ".long {anchor} - .",
    ".popsection",
    anchor = sym ANCHOR,
);

static ANCHOR: Anchor = Anchor {
    version: VERSION,
    layout: AtomicPtr::new(null_mut()),
    ticks_are_counted: AtomicU64::new(0),
    process_blackboard: AtomicUsize::new(0),
    threads: List(AtomicPtr::new(null_mut())),
    attributes: List(AtomicPtr::new(null_mut())),
    extension: AtomicUsize::new(0),
    checkpoints: Checkpoints {
        listener: AtomicU32::new(0),
        is_asked: AtomicU32::new(0),
        begun: AtomicU32::new(0),
        ended: AtomicU32::new(0),
        answer: [AtomicUsize::new(0), AtomicUsize::new(0)],
    },
};

/// That of this process.
#[inline(never)]
pub fn own() -> &'static Anchor {
    &ANCHOR
}

/// See the module.
#[repr(C)]
#[derive(Debug)]
pub struct Anchor {
    /// [`VERSION`]. It comes first in every release.
    pub version: u64,
    /// It is null until the runtime has started.
    pub layout: AtomicPtr<Layout>,
    /// 1 if times are readings of the CPU's counter, and 0 if of the monotonic clock.
    pub ticks_are_counted: AtomicU64,
    /// The address of the process's blackboard.
    pub process_blackboard: AtomicUsize,
    /// The address of each thread's state.
    pub threads: List<usize>,
    /// The attributes of regions and of iterations.
    pub attributes: List<NamedAttribute>,
    /// The address of what the hooks that fill in each [`CurrentCall`] tell besides, or 0.
    pub extension: AtomicUsize,
    /// The only part that another process writes to.
    pub checkpoints: Checkpoints,
}

/// A list that only grows, with the newest first.
#[repr(C)]
#[derive(Debug)]
pub struct List<T>(AtomicPtr<Link<T>>);

#[repr(C)]
#[derive(Debug)]
struct Link<T> {
    next: *mut Link<T>,
    item: T,
}

impl<T> List<T> {
    /// Where a link has its item. The address of the next link comes first.
    pub const ITEM_AT: usize = std::mem::offset_of!(Link<T>, item);

    pub(crate) fn push(&self, item: T) {
        let link = Box::leak(Box::new(Link { next: null_mut(), item }));
        _ = self.0.fetch_update(Ordering::Release, Ordering::Relaxed, |first| {
            link.next = first;
            Some(ptr::from_mut(link))
        });
    }
}

/// See [`Anchor::attributes`].
#[repr(C)]
#[derive(Debug)]
pub struct NamedAttribute {
    /// The address of the node that has its name.
    pub node: usize,
    /// 1 for iterations, and 0 for regions.
    pub is_iteration: usize,
}

/// The offsets of fields, in bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each is named for its struct and its field")]
pub struct Layout {
    pub thread_id: usize,
    pub thread_is_owned: usize,
    pub thread_call: usize,
    pub thread_blackboard: usize,
    pub thread_outer: usize,
    pub blackboard: BlackboardLayout,
    pub node_id: usize,
    pub node_attribute: usize,
    pub node_parent: usize,
    /// A word with the type, one with the number or the address of the bytes, and one with their count.
    pub node_value: usize,
}

/// See [`Layout`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each is named for its struct and its field")]
pub struct BlackboardLayout {
    /// The address of the innermost frame of regions.
    pub tip: usize,
    /// That which counts while the id of the tip has all bits set.
    pub built_tip: usize,
    /// The address of the first held value.
    pub values: usize,
    pub value_count: usize,
    pub frame_id: usize,
    pub frame_began: usize,
    pub frame_parent: usize,
    pub frame_node: usize,
    pub held_size: usize,
    pub held_attribute: usize,
    pub held_type: usize,
    pub held_bits: usize,
    pub held_began: usize,
    pub held_region: usize,
}

const _: () = {
    #[repr(C)]
    struct Parts(u64, *const u8, usize);
    // SAFETY: both have three words. This only compiles if the address comes before the count.
    let parts: Parts = unsafe { std::mem::transmute(caliper_format::Value::String(b"abc")) };
    assert!(parts.2 == 3 && size_of::<caliper_format::Type>() == 1);
};

/// The call to another library that a hook is passing on for a thread. Only that thread writes.
#[repr(C)]
#[derive(Debug, Default)]
pub struct CurrentCall {
    /// The address of the function's name, or 0 between calls.
    pub name: AtomicUsize,
    /// The number of bytes in that.
    pub name_length: AtomicUsize,
    /// In ticks, or 0 if the clock was not read.
    pub began: AtomicU64,
    /// The address of its [`Frame`](crate::cpu::Frame).
    pub arguments: AtomicUsize,
    /// What the hook has found out about them, or 0.
    pub detail: AtomicUsize,
    /// How many calls have ended.
    pub finished: AtomicU64,
}

impl CurrentCall {
    /// Before the call.
    #[inline(always)]
    pub fn begin(&self, name: &'static str, began: u64, arguments: &crate::cpu::Frame) {
        self.detail.store(0, Ordering::Relaxed);
        self.began.store(began, Ordering::Relaxed);
        self.arguments.store(ptr::from_ref(arguments).addr(), Ordering::Relaxed);
        self.name_length.store(name.len(), Ordering::Relaxed);
        self.name.store(name.as_ptr().addr(), Ordering::Release);
    }

    /// After it.
    #[inline(always)]
    pub fn end(&self) {
        self.name.store(0, Ordering::Relaxed);
        self.finished.store(self.finished.load(Ordering::Relaxed) + 1, Ordering::Release);
    }
}

/// How another process asks for a checkpoint: it notes `begun`, sets `is_asked`, and waits until `ended` is greater.
#[repr(C)]
#[derive(Debug)]
pub struct Checkpoints {
    /// The id of the process if a thread of ours looks for requests. The child of a `fork` has its parent's.
    pub listener: AtomicU32,
    /// 1 or 0.
    pub is_asked: AtomicU32,
    /// How many requests have been taken up.
    pub begun: AtomicU32,
    /// How many have been answered.
    pub ended: AtomicU32,
    /// The address and the length of the latest answer.
    pub answer: [AtomicUsize; 2],
}

impl Checkpoints {
    /// For the listener: has `write` make a checkpoint and an answer, if one is asked for.
    pub fn serve(&self, write: impl FnOnce() -> Vec<u8>) {
        if self.is_asked.swap(0, Ordering::SeqCst) == 0 {
            return;
        }
        let (number, answer) = (self.begun.fetch_add(1, Ordering::SeqCst) + 1, write().leak());
        self.answer[0].store(answer.as_ptr().addr(), Ordering::SeqCst);
        self.answer[1].store(answer.len(), Ordering::SeqCst);
        self.ended.store(number, Ordering::SeqCst);
    }
}
