//! What the root needs for a report is bounded, however many ranks there are, and no rank's numbers are lost.

#[path = "../../bench/reduction/ranks.rs"]
#[allow(dead_code, reason = "the benchmark uses the rest")]
mod ranks;
#[path = "../../bench/reduction/simulation.rs"]
#[allow(dead_code, reason = "the benchmark uses the rest")]
mod simulation;

use caliper_format::read::read_all;
use caliper_format::{Metadata, Node, Properties, RecordBuf, Records, Type, Value};
use caliper_services::{RankData, Reduction};
use ranks::{Job, MESSAGE_BYTES, Pattern};
use serde_json::json;

const RANKS: u32 = 2500;

/// A rank with these rows, whose texts are in the tree.
fn rank_with(rows: &[&[(&str, Value<'_>)]]) -> RankData {
    let mut data = RankData::default();
    for row in rows {
        let (mut record, mut parent) = (RecordBuf::default(), None);
        for &(name, value) in *row {
            let properties = if name == "region" { Properties::NESTED } else { Properties::DEFAULT };
            let attribute = data.metadata.create_attribute(name, value.value_type(), properties, &[]);
            match value.value_type() {
                Type::String => parent = Some(data.metadata.intern(Node { attribute, parent, value })),
                _ => record.push(attribute, value),
            }
        }
        record.nodes.extend(parent);
        data.records.push(record.view());
    }
    data.globals.push(RecordBuf::default().view());
    data
}

/// The rows of a `.cali` text.
struct Written(Records, Metadata);

impl Written {
    fn new(text: &[u8]) -> Written {
        let mut metadata = Metadata::default();
        Written(read_all(text, &mut metadata).snapshots, metadata)
    }

    fn all(&self, name: &str) -> Vec<f64> {
        let values = self.0.iter().flat_map(|row| row.values()).filter(|(id, _)| self.1.attribute(*id).name == name);
        values.filter_map(|(_, value)| value.as_double()).collect()
    }

    fn sum(&self, name: &str) -> f64 {
        self.all(name).iter().sum()
    }
}

fn check_a_profile() {
    let query = "select sum(count),max(rank.number),avg(time) group by path format cali";
    let plan = json!({"CALI_REPORT_LOCAL_CONFIG": "select count() group by path", "CALI_REPORT_CONFIG": query});
    let report = Reduction::new(&plan.to_string()).unwrap();
    let row = |name: &'static str| {
        [("region", name.into()), ("count", 3_u64.into()), ("rank.number", 0_u64.into()), ("time", 1.0.into())]
    };
    let [few, many] = [17, RANKS].map(|size| Job::new(rank_with(&[&row("a"), &row("b")]), size, Pattern::None));
    // The one has 4 ranks, and the other 1024.
    let sent = |job, rank| simulation::reduce(&report, job, rank).unwrap().bytes.len();
    assert!(sent(&many, 1024) <= sent(&few, 4) + 8);
    for outcome in [simulation::reduce(&report, &many, 0), simulation::merge_files(&report, &many)] {
        let outcome = outcome.unwrap();
        let written = Written::new(&outcome.bytes);
        assert_eq!(written.all("sum#count"), [f64::from(3 * RANKS); 2]);
        assert_eq!(written.all("max#rank.number"), [f64::from(RANKS - 1); 2]);
        assert!(outcome.memory < 1 << 20, "{} bytes", outcome.memory);
    }
}

fn check_an_overview() {
    let plan = json!({"CALI_REPORT_OVERVIEW": "true", "CALI_REPORT_CONFIG": "format cali"});
    let (report, kind) =
        (Reduction::new(&plan.to_string()).unwrap(), |name: &'static str| ("spot.channel", name.into()));
    let number = |name, number: u64| (name, Value::Uint(number));
    let level = |from: f64, bytes| {
        [
            kind("memory.timeline"),
            ("heap.from", from.into()),
            ("heap.until", (from + 1.0).into()),
            number("heap.level", bytes),
        ]
    };
    let real = rank_with(&[
        &[kind("processes"), ("process.host", "".into()), number("process.id", 1), number("process.rank", 0)],
        &[
            kind("files"),
            ("file.path", "/out/rank".into()),
            ("file.operation", "write".into()),
            number("file.bytes", 8),
        ],
        &level(0.0, 100),
        &level(1.0, 700),
        &level(2.0, 300),
    ]);
    let job = Job::new(real, RANKS, Pattern::Halo);
    for outcome in [simulation::reduce(&report, &job, 0), simulation::merge_files(&report, &job)] {
        let outcome = outcome.unwrap();
        let written = Written::new(&outcome.bytes);
        // Those beyond a thousand share a row.
        assert_eq!((written.all("process.count").len(), written.sum("process.count")), (1001, RANKS.into()));
        assert!(written.all("file.bytes").len() <= 1100);
        assert_eq!(written.sum("file.bytes"), f64::from(8 * RANKS));
        assert!(written.all("messages.count").len() <= 256 * 11);
        assert_eq!(written.sum("messages.bytes"), f64::from(6 * RANKS) * MESSAGE_BYTES as f64);
        let levels = written.all("heap.level");
        assert!(levels.len() <= 2048 && levels.iter().copied().reduce(f64::max) == Some(700.0));
        assert!(outcome.memory < 8 << 20, "{} bytes", outcome.memory);
    }
}

/// It is one test, since memory is counted for the whole process.
#[test]
fn the_root_needs_bounded_room_and_loses_nothing() {
    check_a_profile();
    check_an_overview();
}
