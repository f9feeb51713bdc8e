//! What is read equals what was written, and no damage makes the reader panic.

use caliper_format::read::{Hints, Problem, Stream, definitions, read_all};
use caliper_format::{Metadata, Node, NodeId, Properties, Record, RecordBuf, Tree, Type, Value, Writer};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

type Pair = (Vec<u8>, Type, u64, Vec<u8>);
type Described = (Vec<Vec<Pair>>, Vec<Pair>);

fn pair() -> impl Strategy<Value = Pair> {
    let bytes = || prop_oneof![vec(any::<u8>(), 0..12), vec(prop::sample::select(b"\\,=\n\r xn0A".to_vec()), 0..8)];
    (bytes(), prop::sample::select(Type::ALL.to_vec()), any::<u64>(), bytes()).prop_map(|(name, kind, bits, bytes)| {
        let value = match Value::from_parts(kind, bits, &bytes) {
            Value::Double(number) if number.is_nan() => Value::Double(f64::NAN),
            value => value,
        };
        (name, kind, value.parts().1, value.parts().2.to_vec())
    })
}

fn stream() -> impl Strategy<Value = Vec<Described>> {
    vec((vec(vec(pair(), 1..4), 0..3), vec(pair(), 0..4)), 0..6)
}

fn attribute(metadata: &mut Metadata, (name, kind, ..): &Pair) -> NodeId {
    metadata.intern(Node { attribute: NodeId::NAME, parent: Some(NodeId::of_type(*kind)), value: Value::String(name) })
}

fn written(records: &[Described]) -> Vec<u8> {
    let (mut metadata, mut writer, mut out) = (Metadata::default(), Writer::default(), Vec::new());
    for (branches, values) in records {
        let mut record = RecordBuf::default();
        for branch in branches {
            record.nodes.extend(branch.iter().fold(None, |parent, pair| {
                let attribute = attribute(&mut metadata, pair);
                Some(metadata.intern(Node { attribute, parent, value: Value::from_parts(pair.1, pair.2, &pair.3) }))
            }));
        }
        for pair in values {
            record.push(attribute(&mut metadata, pair), Value::from_parts(pair.1, pair.2, &pair.3));
        }
        writer.snapshot(&metadata, record.view(), &mut out);
    }
    out
}

fn described(metadata: &Metadata, record: Record) -> Described {
    let pair = |attribute, value: Value| {
        let (kind, bits, bytes) = value.parts();
        (metadata.node(attribute).value.parts().2.to_vec(), kind, bits, bytes.to_vec())
    };
    let branch = |&id| {
        let mut pairs: Vec<_> = metadata.branch(id).map(|(_, node)| pair(node.attribute, node.value)).collect();
        pairs.reverse();
        pairs
    };
    (record.nodes.iter().map(branch).collect(), record.values().map(|(id, value)| pair(id, value)).collect())
}

fn read(text: &[u8]) -> (Vec<Described>, Vec<Problem>) {
    let mut metadata = Metadata::default();
    let contents = read_all(text, &mut metadata);
    let records = contents.snapshots.iter().map(|record| described(&metadata, record)).collect();
    (records, contents.problems.into_iter().map(|(_, problem)| problem).collect())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn six_decimals_are_those_of_the_standard_library(halves in -9..4_000_000_000_000_i64, shift in 0..40, noise in -3..4) {
        let (number, mut text) = ((halves >> shift) as f64 / 2e6 + f64::from(noise) * 1e-9, Vec::new());
        caliper_format::text::push_rounded(&mut text, number.into());
        prop_assert_eq!(text, format!("{number:.6}").into_bytes());
    }

    #[test]
    fn decimals_are_those_of_the_standard_library(field in "[0-9]{1,17}(\\.[0-9]{0,21})?(e-?[0-3]?[0-9]?)?") {
        let text = format!("__rec=node,id=20,attr=8,data=x,parent=5\n__rec=ctx,attr=20=20,data={field}=1234567890123456\n");
        let contents = read_all(text.as_bytes(), &mut Metadata::default());
        let read = contents.snapshots.iter().next().and_then(|record| record.value(0).as_double());
        prop_assert_eq!(read, field.parse().ok());
    }

    #[test]
    fn reading_gives_what_was_written(records in stream()) {
        let text = String::from_utf8(written(&records)).expect("files are UTF-8");
        for saved in [text.clone(), text.replace('\n', "\r\n"), text.replace('\n', "\n\n"), format!("\u{feff}{text}")] {
            prop_assert_eq!(read(saved.as_bytes()), (records.clone(), vec![]));
        }
    }

    #[test]
    fn concatenated_streams_read_as_they_do_apart(first in stream(), second in stream()) {
        prop_assert_eq!(read(&[written(&first), written(&second)].concat()), ([first, second].concat(), vec![]));
    }

    #[test]
    fn a_cut_stream_gives_its_whole_records_and_says_so(records in stream(), cut in any::<prop::sample::Index>()) {
        let text = written(&records);
        let kept = &text[..cut.index(text.len() + 1)];
        let whole = kept.split_inclusive(|&b| b == b'\n').filter(|l| l.starts_with(b"__rec=ctx") && l.ends_with(b"\n"));
        let problems = if kept.is_empty() || kept.ends_with(b"\n") { vec![] } else { vec![Problem::Truncated] };
        prop_assert_eq!(read(kept), (records[..whole.count()].to_vec(), problems));
    }

    #[test]
    fn a_value_that_is_not_wanted_is_checked_all_the_same(
        kind in 0..8,
        values in vec(vec(prop::sample::select(&["0", "7", "12345678", ".", "-", "e", "e-07", " ", "x"][..]), 0..5), 1..4),
    ) {
        let lines: String = values.iter().map(|parts| format!("__rec=ctx,attr=20,data={}\n", parts.concat())).collect();
        let text = format!("__rec=node,id=20,attr=8,data=x,parent={kind}\n{lines}").into_bytes();
        let (mut metadata, mut stream, mut problems) = (Metadata::default(), Stream::default(), Vec::new());
        definitions(&text).for_each(|(_, node)| stream.define(node.unwrap(), 0, &mut metadata, |_, _| ()));
        let hints = Hints { is_wanted: &|_| false, node_lines: &[], offset: 0 };
        stream.records_with(&text, &metadata, hints, |_, line| problems.extend(line.err()));
        prop_assert_eq!(problems, read(&text).1);
    }

    #[test]
    fn damage_never_yields_more_records_than_lines(
        records in stream(),
        changes in vec((any::<prop::sample::Index>(), prop::sample::select(b"0189=,\\\n\r_-e\xff".to_vec())), 1..8),
    ) {
        let mut text = written(&records);
        text.push(b'\n');
        for (place, byte) in changes {
            *place.get_mut(&mut text) = byte;
        }
        prop_assert!(read(&text).0.len() <= records.len());
    }
}

#[test]
fn a_node_may_use_an_attribute_from_a_later_line() {
    let text = b"__rec=node,id=900000000000,attr=30,data=main\n__rec=node,id=30,attr=8,data=function,parent=3\n\
                 __rec=ctx,ref=900000000000\n";
    let main = (b"function".to_vec(), Type::String, 0, b"main".to_vec());
    assert_eq!(read(text), (vec![(vec![vec![main]], vec![])], vec![]));
}

#[test]
fn cycles_and_unknown_ids_are_told_apart() {
    let cycle = b"__rec=node,id=20,attr=8,data=x,parent=21\n__rec=node,id=21,attr=8,data=y,parent=20\n";
    assert_eq!(read(cycle).1, [Problem::Cycle(20)]);
    let unknown = b"__rec=node,id=20,attr=8,data=x,parent=99\n__rec=node,id=21,attr=8,data=y,parent=20\n";
    assert_eq!(read(unknown).1, [Problem::UnknownNode(99)]);
    assert_eq!(read(b"__rec=ctx,attr=3,data=1\n").1, [Problem::NotAnAttribute(3)]);
}

#[test]
fn a_missing_last_newline_is_told_from_a_cut() {
    let mut metadata = Metadata::default();
    let attribute = metadata.create_attribute("size", Type::Int, Properties::GLOBAL, &[]);
    let mut record = RecordBuf::default();
    record.nodes.extend([1, 2].map(|size| metadata.intern(Node { attribute, parent: None, value: size.into() })));
    let mut text = Vec::new();
    Writer::default().globals(&metadata, record.view(), &mut text);
    assert_eq!(read(&text[..text.len() - 1]).1, []);
    for cut in 2..12 {
        assert_eq!(read(&text[..text.len() - cut]).1, [Problem::Truncated], "{cut}");
    }
}
