//! Regions follow futures, jobs and the spans of `tracing` from thread to thread.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{self, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use caliper::{AnnotateFuture, ConfigManager, Context, TracingLayer};
use tracing::{Dispatch, Instrument, dispatcher, info_span};
use tracing_subscriber::layer::SubscriberExt;

/// For the rate of the library's clock, and the report's digits.
const SLACK: f64 = 0.001;

type Job = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Debug)]
struct Row {
    own: f64,
    total: f64,
    visits: u64,
}

/// The rows of a report by their paths, and the seconds that `act` took.
fn profile(act: impl FnOnce()) -> (BTreeMap<String, Row>, f64) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let (_turn, file) = (ONE_AT_A_TIME.lock(), tempfile::NamedTempFile::new().unwrap());
    let mut manager = ConfigManager::new();
    manager.add(&format!("runtime-report,region.count,output.format=csv,output={}", file.path().display())).unwrap();
    manager.start();
    let start = Instant::now();
    act();
    let seconds = start.elapsed().as_secs_f64();
    manager.flush();
    let row = |line: &str| {
        let cells: Vec<_> = line.split(',').collect();
        let number = |cell: &str| cell.parse::<f64>().unwrap_or(0.0);
        let visits = number(cells[cells.len() - 1]) as u64;
        (cells[0].trim_matches('"').to_owned(), Row { own: number(cells[1]), total: number(cells[2]), visits })
    };
    (std::fs::read_to_string(file.path()).unwrap().lines().skip(1).map(row).collect(), seconds)
}

fn visits(rows: &BTreeMap<String, Row>) -> Vec<(&str, u64)> {
    rows.iter().map(|(path, row)| (path.as_str(), row.visits)).collect()
}

/// Is pending at least once.
async fn sleep(milliseconds: u64) {
    let (due, mut has_waited) = (Instant::now() + Duration::from_millis(milliseconds), false);
    let mut is_due = move || std::mem::replace(&mut has_waited, true) && Instant::now() >= due;
    std::future::poll_fn(move |_| if is_due() { Poll::Ready(()) } else { Poll::Pending }).await;
}

fn is_pending(job: Pin<&mut (impl Future + ?Sized)>) -> bool {
    job.poll(&mut task::Context::from_waker(Waker::noop())).is_pending()
}

async fn join(mut jobs: Vec<Job>) {
    std::future::poll_fn(move |_| {
        jobs.retain_mut(|job| is_pending(job.as_mut()));
        if jobs.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// An executor that makes each poll on a new thread. Returns the seconds of all polls.
fn run(job: impl Future + Send) -> f64 {
    let (mut job, spans, mut polled) = (std::pin::pin!(job), dispatcher::get_default(Dispatch::clone), 0.0);
    let mut poll = || {
        let start = Instant::now();
        let goes_on = dispatcher::with_default(&spans, || is_pending(job.as_mut()));
        polled += start.elapsed().as_secs_f64();
        goes_on
    };
    while thread::scope(|scope| scope.spawn(&mut poll).join().unwrap()) {
        thread::sleep(Duration::from_millis(2));
    }
    polled
}

fn with_layer(act: impl FnOnce()) {
    tracing::subscriber::with_default(tracing_subscriber::registry().with(TracingLayer::new()), act);
}

/// Of a parent that has waited for children of 50 and 150 ms. Only while it is polled is it charged beside them.
fn check_two((rows, seconds): (BTreeMap<String, Row>, f64), polled: f64) {
    assert_eq!(visits(&rows), [("both", 1), ("both/long", 1), ("both/long/after", 1), ("both/short", 1)]);
    let (short, long) = (rows["both/short"].total, rows["both/long"].total);
    assert!(short >= 0.05 - SLACK && long >= 0.15 - SLACK, "{rows:?}");
    assert!(short.max(long) <= seconds + SLACK, "{rows:?} in {seconds}");
    assert!(rows["both"].own <= seconds - long + polled + SLACK, "{rows:?} in {seconds}, with polls of {polled}");
}

async fn long() {
    sleep(150).await;
    caliper::region!("after");
}

#[test]
fn futures_that_change_threads_have_their_lengths_under_the_one_that_awaits_them() {
    let mut polled = 0.0;
    let measured = profile(|| {
        let jobs: Vec<Job> = vec![Box::pin(long().in_region("long")), Box::pin(sleep(50).in_region("short"))];
        polled = run(join(jobs).in_region("both"));
    });
    check_two(measured, polled);
}

#[test]
fn a_future_lies_under_the_region_that_made_it_and_ends_when_it_is_dropped() {
    let (rows, _) = profile(|| {
        let holds_a_guard = async {
            caliper::region!("guard");
            sleep(60_000).await;
        };
        let mut job = {
            caliper::region!("spawn");
            Box::pin(holds_a_guard.in_region("cancelled"))
        };
        drop(sleep(0).in_region("never"));
        assert!(is_pending(job.as_mut()));
        caliper::region!("guard");
        thread::sleep(Duration::from_millis(20));
        drop(job);
        caliper::region!("after");
    });
    let of_future = [("spawn", 1), ("spawn/cancelled", 1), ("spawn/cancelled/guard", 1)];
    assert_eq!(visits(&rows), [&[("guard", 1), ("guard/after", 1)][..], &of_future].concat());
    assert!(rows["spawn/cancelled/guard"].own >= 0.02 - SLACK, "{rows:?}");
}

#[test]
fn a_panic_in_a_future_gives_the_thread_its_regions_back() {
    let (rows, _) = profile(|| {
        caliper::region!("main");
        let mut job = Box::pin(async { std::panic::resume_unwind(Box::new(())) }.in_region("panics"));
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| is_pending(job.as_mut()))).unwrap_err();
        caliper::region!("after");
    });
    assert_eq!(visits(&rows), [("main", 1), ("main/after", 1), ("main/panics", 1)]);
}

#[test]
fn a_future_that_waits_for_a_job_leaves_that_time_to_it() {
    let (rows, seconds) = profile(|| {
        let waits = async {
            let context = Context::current();
            let worker = thread::spawn(move || {
                let _entered = context.enter();
                thread::sleep(Duration::from_millis(5));
                caliper::region!("job");
                thread::sleep(Duration::from_millis(300));
            });
            while !worker.is_finished() {
                sleep(100).await;
            }
        };
        run(waits.in_region("waits"));
    });
    assert_eq!(visits(&rows), [("waits", 1), ("waits/job", 1)]);
    // Only while it is polled is it charged beside the job.
    assert!(rows["waits/job"].own >= 0.3 - SLACK && rows["waits"].total < seconds + 0.2, "{rows:?} in {seconds}");
}

#[test]
fn the_spans_of_futures_have_their_lengths() {
    let mut polled = 0.0;
    let measured = profile(|| {
        with_layer(|| {
            let both = async {
                let long = long().instrument(info_span!("long"));
                join(vec![Box::pin(long), Box::pin(sleep(50).instrument(info_span!("short")))]).await;
            };
            polled = run(both.instrument(info_span!("both")));
        })
    });
    check_two(measured, polled);
}

#[test]
fn spans_follow_their_parents_however_they_are_entered() {
    let (rows, _) = profile(|| {
        with_layer(|| {
            caliper::region!("main");
            let (outer, unentered) = (info_span!("outer").entered(), info_span!("unentered"));
            let (span, spans) = (outer.clone(), dispatcher::get_default(Dispatch::clone));
            let on_thread = || span.in_scope(|| info_span!("on_thread").in_scope(|| ()));
            thread::scope(|scope| _ = scope.spawn(|| dispatcher::with_default(&spans, on_thread)));
            outer.in_scope(|| drop(caliper::region("again")));
            info_span!(parent: None, "root").in_scope(|| ());
            info_span!(parent: &unentered, "child").in_scope(|| ());
            let inner = info_span!("inner").entered();
            drop(outer);
            drop(caliper::region("out_of_turn"));
            drop(inner);
            caliper::region!("after");
        })
    });
    let paths = [
        "main",
        "main/after",
        "main/outer",
        "main/outer/again",
        "main/outer/inner",
        "main/outer/inner/out_of_turn",
        "main/outer/on_thread",
        "main/outer/unentered",
        "main/outer/unentered/child",
        "root",
    ];
    assert_eq!(visits(&rows), paths.map(|path| (path, 1)));
}
