//! Plays the ranks of a job one after the other, with the library's own code, and measures what that takes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::error::Error;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use caliper_services::{Merger, Reduction};

use crate::ranks::Job;

/// What a message is taken to need: the longest pause of a rank that polls, and a gigabyte a second.
const SECONDS_PER_MESSAGE: f64 = 500e-6;
const SECONDS_PER_BYTE: f64 = 1e-9;

/// The bytes that are allocated, and the most since that was reset. Only one thread allocates.
struct Counting([AtomicUsize; 2]);

impl Counting {
    fn change(&self, old: usize, new: usize) {
        let now = (self.0[0].load(Relaxed) + new).saturating_sub(old);
        self.0[0].store(now, Relaxed);
        self.0[1].store(self.0[1].load(Relaxed).max(now), Relaxed);
    }

    /// The result, and the most bytes that were allocated meanwhile beyond those before.
    fn peak_of<R>(&self, act: impl FnOnce() -> R) -> (R, usize) {
        let before = self.0[0].load(Relaxed);
        self.0[1].store(before, Relaxed);
        (act(), self.0[1].load(Relaxed) - before)
    }
}

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.change(0, layout.size());
        // SAFETY: as for the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        self.change(layout.size(), size);
        // SAFETY: as for the caller.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.change(layout.size(), 0);
        // SAFETY: as for the caller.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static HEAP: Counting = Counting([AtomicUsize::new(0), AtomicUsize::new(0)]);

/// The CPU time of this thread, which other work on the machine hardly changes.
fn cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes the time.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// What one rank has done.
#[derive(Default)]
pub struct Outcome {
    /// Its message to its parent, or the report.
    pub bytes: Vec<u8>,
    pub received: usize,
    /// Its most memory, if all messages are there before it has read any.
    pub memory: usize,
    pub cpu: f64,
    /// The seconds until it is done, if all ranks have a CPU each and have their rows at the same time.
    pub critical_path: f64,
}

/// Plays a rank and all below it.
pub fn reduce(report: &Reduction, job: &Job, rank: u32) -> Result<Outcome, Box<dyn Error>> {
    let children = job.at(rank).children().map(|child| reduce(report, job, child)).collect::<Result<Vec<_>, _>>()?;
    let (received, data) = (children.iter().map(|child| child.bytes.len()).sum(), job.data_of(rank));
    let (start, mut waited) = (cpu_seconds(), 0.0_f64);
    let messages = children.iter().map(|child| {
        let arrival = child.critical_path + SECONDS_PER_MESSAGE + SECONDS_PER_BYTE * child.bytes.len() as f64;
        waited = waited.max(arrival - (cpu_seconds() - start));
        child.bytes.clone()
    });
    let (bytes, memory) = HEAP.peak_of(|| report.step(job.at(rank), &data, messages));
    let cpu = cpu_seconds() - start;
    Ok(Outcome { bytes: bytes?, received, memory: memory + received, cpu, critical_path: cpu + waited })
}

/// Does what `cali-query --merge` does with the files of all ranks, which are made one at a time and never stored.
pub fn merge_files(report: &Reduction, job: &Job) -> Result<Outcome, Box<dyn Error>> {
    let (outcome, memory) = HEAP.peak_of(|| {
        let (mut merger, mut outcome) = (Merger::new(false), Outcome::default());
        for rank in 0..job.size {
            let (file, start) = (report.file(job.at(rank), &job.data_of(rank)), cpu_seconds());
            merger.look_at(&file).and_then(|()| merger.add(&file))?;
            outcome.received += file.len();
            outcome.cpu += cpu_seconds() - start;
        }
        let start = cpu_seconds();
        merger.finish(&mut outcome.bytes)?;
        outcome.cpu += cpu_seconds() - start;
        Ok::<_, Box<dyn Error>>(outcome)
    });
    outcome.map(|outcome| Outcome { memory, critical_path: outcome.cpu, ..outcome })
}
