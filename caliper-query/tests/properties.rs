//! No text makes the parser or the engine panic, and aggregations agree with plain arithmetic.

use std::collections::BTreeMap;

use caliper_format::read::{Hints, Line, Stream, definitions, read_all};
use caliper_format::{Metadata, Records};
use caliper_query::{AGGREGATIONS, COMPUTATIONS, Position, Query, Run, formats};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// The regions a, a/b, a/b/a and c, a signed `x` and a double `y`.
const NODES: &str = "__rec=node,id=20,attr=10,data=256,parent=3\n__rec=node,id=21,attr=8,data=region,parent=20
__rec=node,id=22,attr=10,data=1,parent=1\n__rec=node,id=23,attr=8,data=x,parent=22
__rec=node,id=24,attr=10,data=1,parent=5
__rec=node,id=25,attr=8,data=y,parent=24
__rec=node,id=30,attr=21,data=a\n__rec=node,id=31,attr=21,data=b,parent=30
__rec=node,id=32,attr=21,data=a,parent=31\n__rec=node,id=33,attr=21,data=c\n";
const PATHS: [&str; 4] = ["a", "a/b", "a/b/a", "c"];

fn text(rows: &[(usize, i64)]) -> Vec<u8> {
    let lines = rows.iter().map(|(path, x)| format!("__rec=ctx,ref={},attr=25=23,data={}.5={x}\n", 30 + path, x % 5));
    (NODES.to_owned() + &lines.collect::<String>()).into_bytes()
}

/// Adds the records as the tools do: with their shapes, and with only the values that the query reads.
fn fed_with_shapes(query: &Query, rows: &[(usize, i64)]) -> (Run, Metadata, Vec<u8>) {
    let (text, mut metadata, mut stream, mut out) = (text(rows), Metadata::default(), Stream::default(), Vec::new());
    definitions(&text).for_each(|(_, node)| stream.define(node.unwrap(), 0, &mut metadata, |_, id| _ = id.unwrap()));
    let mut run = Run::new(query, &mut metadata);
    run.catch_up(&mut metadata);
    let (mut batch, is_wanted) = (run.batch(&metadata), |attribute| run.reads(attribute, &metadata));
    let nodes = 0..NODES.len();
    let hints = Hints { is_wanted: &is_wanted, node_lines: std::slice::from_ref(&nodes), offset: 0 };
    stream.records_with(&text, &metadata, hints, |_, line| match line.unwrap() {
        Line::Snapshot { record, shape } => batch.add_shaped(record, shape),
        Line::Globals(_) => unreachable!(),
    });
    run.absorb(batch.finish(), &mut metadata, &mut out).unwrap();
    (run, metadata, out)
}

/// Adds the records in batches of `batch`.
fn fed(query: &Query, rows: &[(usize, i64)], batch: usize) -> (Run, Metadata, Vec<u8>) {
    let mut metadata = Metadata::default();
    let contents = read_all(&text(rows), &mut metadata);
    let (mut run, mut out) = (Run::new(query, &mut metadata), Vec::new());
    for records in contents.snapshots.iter().collect::<Vec<_>>().chunks(batch) {
        run.add_all(records.iter().copied(), &mut metadata, &mut out).unwrap();
    }
    (run, metadata, out)
}

fn finished((run, mut metadata, mut out): (Run, Metadata, Vec<u8>)) -> String {
    run.finish(&mut metadata, &Records::default(), &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn answer(query: &Query, rows: &[(usize, i64)], batch: usize) -> String {
    finished(fed(query, rows, batch))
}

/// Each rank has one row.
fn reduced(query: &Query, rows: &[(usize, i64)], rank: u32) -> (Run, Metadata, Vec<u8>) {
    let (mut run, mut metadata, out) = fed(query, &rows[rank as usize..][..1], 1);
    for child in (Position { rank, size: rows.len() as u32 }).children() {
        let (mut theirs, mut their_metadata, _) = reduced(query, rows, child);
        run.import(&theirs.export(&mut their_metadata), &mut metadata).unwrap();
    }
    (run, metadata, out)
}

#[test]
fn the_tree_has_each_rank_once_and_the_root_a_logarithm_of_children() {
    for (size, expected) in [(1, 0), (2, 1), (8, 4), (9, 5), (100_000, 25)] {
        let at = |rank| Position { rank, size };
        assert_eq!(at(0).children().count(), expected);
        assert!((1..size).all(|rank| at(at(rank).parent().unwrap()).children().any(|child| child == rank)));
        assert_eq!((0..size).flat_map(|rank| at(rank).children()).count(), size as usize - 1);
    }
}

#[test]
fn statistics_over_ranks() {
    let query = "select count_values(x),mean_over(x,x),imbalance(x,x),argmax(x,region) group by none format expand";
    let printed = answer(&query.parse().unwrap(), &[(0, -7), (3, 10), (1, 2)], 2);
    assert_eq!(printed, "count_values#x=3,mean_over#x/x=0.500000,imbalance#x/x=20.000000,argmax#x/region=c\n");
}

fn clause() -> impl Strategy<Value = String> {
    let name =
        || select(&["x", "y", "region", "function", "path", "count", "sum#x", "\"\"", "é", "class.iteration"][..]);
    let number = || select(&["0", "1", "-2.5", "1e308", "99999999999"][..]);
    let call = |operators: Vec<&'static str>| {
        let arguments = prop_oneof![
            Just(String::new()),
            name().prop_map(str::to_owned),
            (name(), prop_oneof![name(), number()]).prop_map(|(first, second)| format!("{first},{second}")),
        ];
        (select(operators), arguments).prop_map(|(operator, arguments)| format!("{operator}({arguments})"))
    };
    let condition =
        (select(&["", "not "][..]), name(), select(&["=", "<", ">=", "!="][..]), prop_oneof![name(), number()])
            .prop_map(|(not, name, sign, value)| format!("{not}{name}{sign}{value}"));
    let aggregation = || call(AGGREGATIONS.iter().map(|function| function.name).collect());
    let options = select(&["", "", "(object,pretty)", "(x)", "(column-width=1)", "(\"%[3c]x%%path%\")"][..]);
    prop_oneof![
        (prop_oneof![aggregation(), name().prop_map(str::to_owned)], name())
            .prop_map(|(what, alias)| format!("select {what} as {alias}")),
        aggregation().prop_map(|call| format!("select *,{call}")),
        (name(), call(COMPUTATIONS.iter().map(|function| function.name).collect()))
            .prop_map(|(name, call)| format!("let {name}={call}")),
        condition.prop_map(|condition| format!("where {condition}")),
        name().prop_map(|name| format!("group by {name}")),
        name().prop_map(|name| format!("order by {name} desc")),
        (0..3_u8).prop_map(|count| format!("limit {count}")),
        (select(Vec::from_iter(formats().map(|spec| spec.name))), options)
            .prop_map(|(name, options)| format!("format {name}{options}")),
    ]
}

fn rows(numbers: impl Strategy<Value = i64>) -> impl Strategy<Value = Vec<(usize, i64)>> {
    prop::collection::vec((0..PATHS.len(), numbers), 0..20)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_text_parses_or_gets_a_caret(
        clauses in prop::collection::vec(clause(), 0..4),
        damage in prop::collection::vec((any::<prop::sample::Index>(), select(&['"', '\\', '(', ')', ',', '\n', '\r', '求', '%', '\0', ' '][..])), 0..4),
    ) {
        let mut text: Vec<_> = clauses.join(" ").chars().collect();
        damage.iter().for_each(|(place, character)| text.insert(place.index(text.len() + 1), *character));
        if let Err(error) = text.into_iter().collect::<String>().parse::<Query>() {
            prop_assert!(error.to_string().ends_with('^'));
        }
    }

    #[test]
    fn any_query_runs_and_batches_make_no_difference(clauses in prop::collection::vec(clause(), 0..10), rows in rows(prop_oneof![4 => -3..4_i64, 1 => Just(i64::MAX)])) {
        let valid: Vec<_> = clauses.into_iter().filter(|clause| clause.parse::<Query>().is_ok()).collect();
        if let Ok(query) = format!("format expand {}", valid.join(" ")).parse::<Query>() {
            let [whole, apart] = [100, 1].map(|batch| answer(&query, &rows, batch));
            // The last bits of a sum of doubles depend on the order.
            prop_assert_eq!(whole.lines().count(), apart.lines().count());
            if !valid.iter().any(|clause| ["variance", "let", "cali"].iter().any(|word| clause.contains(word))) {
                prop_assert_eq!(whole, apart);
            }
        }
    }

    #[test]
    fn shapes_make_no_difference(
        clauses in prop::collection::vec(clause(), 0..6),
        start in select(&["", "select count(),avg(x),max(y)", "let z=scale(x,3) select sum(z),min(z),avg(z)"][..]),
        rows in rows(-3..4_i64),
    ) {
        let valid: Vec<_> = clauses.into_iter().filter(|clause| clause.parse::<Query>().is_ok()).collect();
        if let Ok(query) = format!("{start} format expand {}", valid.join(" ")).parse::<Query>() {
            prop_assert_eq!(finished(fed_with_shapes(&query, &rows)), answer(&query, &rows, 100));
        }
    }

    #[test]
    fn a_reduction_gives_what_one_process_does(clauses in prop::collection::vec(clause(), 0..8), rows in rows(-3..4_i64)) {
        let is_exact = |clause: &String| !["variance", "cali", "1e308"].iter().any(|word| clause.contains(word));
        let valid: Vec<_> = clauses.into_iter().filter(|clause| clause.parse::<Query>().is_ok() && is_exact(clause)).collect();
        if let (Ok(query), false) = (format!("select count() format expand {}", valid.join(" ")).parse::<Query>(), rows.is_empty()) {
            prop_assert_eq!(finished(reduced(&query, &rows, 0)), answer(&query, &rows, 100));
        }
    }

    #[test]
    fn aggregations_are_plain_arithmetic(rows in rows(-(1_i64 << 56)..1 << 56), batch in 1..20_usize) {
        let query = "select count(),sum(x),min(x),max(x),inclusive_sum(x) group by path \
                     format format(\"%path% %count% %sum#x% %min#x% %max#x% %inclusive#x%\")";
        let printed = answer(&query.parse().unwrap(), &rows, batch);
        let printed: BTreeMap<_, _> = printed.lines().filter_map(|line| line.split_once(' ')).collect();
        for (position, path) in PATHS.iter().enumerate() {
            let own: Vec<_> = rows.iter().filter(|row| row.0 == position).map(|row| row.1).collect();
            let inside: i64 = rows.iter().filter(|row| PATHS[row.0].starts_with(path)).map(|row| row.1).sum();
            if let (Some(min), Some(max)) = (own.iter().min(), own.iter().max()) {
                prop_assert_eq!(printed[path], format!("{} {} {min} {max} {inside}", own.len(), own.iter().sum::<i64>()));
            }
        }
    }
}
