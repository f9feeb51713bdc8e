//! Finds the longest Collatz sequence. It shows the Rust API's macros and guards.
//!
//!     CALI_CONFIG=runtime-report cargo run --release --example collatz

fn length(start: u64) -> usize {
    caliper::function!();
    let step = |&number: &u64| (number > 1).then(|| if number % 2 == 0 { number / 2 } else { 3 * number + 1 });
    std::iter::successors(Some(start), step).count()
}

fn main() {
    caliper::function!();
    caliper::set_global("limit", 100_000);

    let blocks = caliper::Loop::begin("blocks");
    let mut longest = (0, 0);
    for block in 0..10 {
        let _iteration = blocks.iteration(block);
        caliper::region!("search");
        longest =
            (1..=10_000).map(|low| block * 10_000 + low).map(|start| (length(start), start)).fold(longest, Ord::max);
    }
    println!("{} starts a sequence of {} numbers", longest.1, longest.0);
}
