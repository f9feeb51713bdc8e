//! The call path of each mark of the Rust API ends in the function that has the mark.

use caliper::{Attribute, Channel, ChannelOptions, Loop, Properties, Type};

#[inline(never)]
fn with_function() {
    caliper::function!();
}

#[inline(never)]
fn with_region() {
    caliper::region!("sweep");
}

#[inline(never)]
fn with_loop() {
    let rows = Loop::begin("rows");
    let _row = rows.iteration(1);
}

#[inline(never)]
fn with_value() {
    let level = Attribute::new("level", Type::Int, Properties::DEFAULT);
    let _fine = level.enter(3);
}

/// The innermost function of each of the ten events.
fn innermost(skipped: &str) -> Vec<String> {
    let settings =
        [("CALI_SERVICES_ENABLE", "event,callpath,symbollookup,trace"), ("CALI_CALLPATH_SKIP_FRAMES", skipped)];
    let channel = Channel::create("paths", settings, ChannelOptions::default()).unwrap();
    with_function();
    with_region();
    with_loop();
    with_value();
    let mut report = Vec::new();
    channel.write_report("select source.function#callpath.address format expand", true, &mut report).unwrap();
    channel.delete();
    String::from_utf8(report).unwrap().lines().map(|path| path.rsplit('/').next().unwrap().to_owned()).collect()
}

#[test]
fn a_marks_path_ends_in_its_function() {
    let expected = ["function", "region", "loop", "loop", "value"].map(|name| format!("call_paths::with_{name}"));
    let expected: Vec<_> = expected.into_iter().flat_map(|name| [name.clone(), name]).collect();
    assert_eq!(innermost("0"), expected);
    assert_eq!(innermost("4"), expected);
    assert_eq!(innermost("5"), ["call_paths::innermost"; 10]);
}
