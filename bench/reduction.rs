//! Simulates the reduction of a profile over many ranks in one process, and prints what the root spends on it.
//!
//! Run it with `cargo run --release -p caliper-query --example reduction`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::Instant;

use caliper_format::{Metadata, Node, Properties, RecordBuf, Records, Type};
use caliper_query::{Position, Query, Run};

const REGIONS: u32 = 200;
const QUERY: &str =
    "select min(time),avg(time),max(time),inclusive_percent_total(time),argmax(time,rank) group by path format tree";

/// The bytes that are allocated, and the most since that was reset.
struct Counting([AtomicIsize; 2]);

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0[1].fetch_max(self.0[0].fetch_add(layout.size() as isize, Relaxed) + layout.size() as isize, Relaxed);
        // SAFETY: as for the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.0[0].fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: as for the caller.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static HEAP: Counting = Counting([AtomicIsize::new(0), AtomicIsize::new(0)]);

/// A rank's own profile, merged with what its children have sent.
fn merged(rank: u32, sent: &[Vec<u8>], query: &Query) -> io::Result<(Run, Metadata)> {
    let (mut metadata, mut records, mut record) = (Metadata::default(), Records::default(), RecordBuf::default());
    let region = metadata.create_attribute("region", Type::String, Properties::NESTED, &[]);
    let time = metadata.create_attribute("time", Type::Double, Properties::AS_VALUE, &[]);
    let number = metadata.create_attribute("rank", Type::Uint, Properties::AS_VALUE, &[]);
    for index in 0..REGIONS {
        record.clear();
        record.nodes.push(metadata.intern(Node {
            attribute: region,
            parent: None,
            value: format!("region {index}").as_str().into(),
        }));
        record.push(time, f64::from((rank ^ index) % 1000).into());
        record.push(number, rank.into());
        records.push(record.view());
    }
    let mut run = Run::new(query, &mut metadata);
    run.add_all(records.iter(), &mut metadata, &mut io::sink())?;
    sent.iter().try_for_each(|bytes| run.import(bytes, &mut metadata))?;
    Ok((run, metadata))
}

fn sent_to(position: Position, query: &Query) -> io::Result<Vec<Vec<u8>>> {
    let send = |rank| {
        let (mut run, mut metadata) = merged(rank, &sent_to(Position { rank, ..position }, query)?, query)?;
        Ok(run.export(&mut metadata))
    };
    position.children().map(send).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let query: Query = QUERY.parse()?;
    println!("  ranks  messages  root's ms  root's KiB");
    for size in [10, 100, 1000, 10_000, 100_000] {
        let before = HEAP.0[0].load(Relaxed);
        // At worst all messages are there before the root has read any.
        let sent = sent_to(Position { rank: 0, size }, &query)?;
        HEAP.0[1].store(0, Relaxed);
        let mut times = Vec::new();
        for _ in 0..9 {
            let (start, (run, mut metadata)) = (Instant::now(), merged(0, &sent, &query)?);
            run.finish(&mut metadata, &Records::default(), &mut io::sink())?;
            times.push(start.elapsed());
        }
        times.sort();
        println!(
            "{size:7}{:10}{:11.2}{:12}",
            sent.len(),
            times[4].as_secs_f64() * 1e3,
            (HEAP.0[1].load(Relaxed) - before) / 1024
        );
    }
    Ok(())
}
