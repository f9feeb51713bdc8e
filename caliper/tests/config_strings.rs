//! Config strings and specs that are put together at random never panic, and their order does not matter.

use caliper::{ConfigManager, reference};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const WORDS: &str = "spot runtime-report loop-report event-trace output level timeseries timeseries.metrics \
    include_regions local_query metadata help file keys true 7 -1 1e999 startswith regex é \u{feff} , , , = = ( ) ( ) \" \\ \
    { } [ ] : name configs options query inherit defaults companion forward * select";

const PARTS: [&str; 7] =
    ["spot", "level=2", "region.stats", "metadata(a=1)", "output=x", "timeseries.maxrows=3", "exclude_regions=\"a,b\""];

fn soup() -> impl Strategy<Value = String> {
    let words: Vec<_> = WORDS.split(' ').chain([" ", "\n"]).collect();
    prop::collection::vec(prop::sample::select(words), 0..14).prop_map(|words| words.concat())
}

fn settings(config: &str) -> Vec<(String, String)> {
    let mut settings = ConfigManager::new().check(config, false).unwrap().recipes[0].settings();
    // Options add their clauses in the order that they are given in, which is the order of the columns.
    settings.iter_mut().for_each(|(_, value)| {
        let mut lines: Vec<_> = value.lines().collect();
        lines.sort_unstable();
        *value = lines.concat();
    });
    settings.sort();
    settings
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::with_cases(600) })]

    #[test]
    fn a_string_is_explained_or_refused_with_a_message(start in "(spot[,(])?", rest in soup()) {
        let outcome = reference::explain(&ConfigManager::new(), &(start + &rest));
        prop_assert!(!outcome.map_or_else(|error| error.to_string(), |(text, _)| text).is_empty());
    }

    #[test]
    fn a_spec_that_is_taken_can_be_named(key in soup(), value in soup()) {
        let mut manager = ConfigManager::new();
        for name in manager.define_recipes(&format!("{{{key}: {value}, name: mine}}")).unwrap_or_default() {
            prop_assert!(reference::recipe(&manager, &name).is_some());
            drop(manager.check(&name, false));
        }
    }

    #[test]
    fn no_metadata_costs_the_recipe(arguments in soup()) {
        let escaped = arguments.replace('\\', "\\\\").replace('"', "\\\"");
        let parsed = ConfigManager::new().check(&format!("spot,metadata=\"{escaped}\""), false);
        prop_assert_eq!(parsed.map(|parsed| parsed.recipes.len()), Ok(1));
    }

    #[test]
    fn the_order_of_parts_changes_no_setting(parts in Just(PARTS.to_vec()).prop_shuffle()) {
        prop_assert_eq!(settings(&parts.join(",")), settings(&PARTS.join(",")));
    }
}

#[test]
fn options_that_inherit_each_other_end() {
    let mut manager = ConfigManager::new();
    let option = |name, other| format!("{{name: {name}, type: bool, category: metric, inherit: {other}}}");
    manager.add_option_spec(&format!("[{}, {}]", option("a", "b"), option("b", "a"))).unwrap();
    assert!(manager.check("spot,a", false).unwrap().recipes[0].enabled_options().any(|name| name == "b"));
}

#[test]
fn input_past_the_limits_is_refused() {
    let manager = ConfigManager::new();
    for config in ["spot,".repeat(300), "(".repeat(100_000), "x".repeat(300_000)] {
        assert!(manager.check(&config, false).is_err());
    }
    assert!(ConfigManager::new().add_option_spec(&"[".repeat(100_000)).is_err());
}

/// The value of one setting, for a recipe `mine` with this part of a spec and these options.
fn setting_of_mine(part: &str, options: &str, name: &str) -> Result<String, String> {
    let mut manager = ConfigManager::new();
    let spec = format!(
        r#"{{"name": "mine", "categories": ["output"], {part}, "options": [{{"name": "flat", "type": "bool"}},
            {{"name": "rate", "default": "4"}}, {{"name": "kind", "values": {{"a": "a", "b": "b", "c": "c"}}}}]}}"#
    );
    manager.add_recipe_spec(&spec).map_err(|error| error.to_string())?;
    let parsed = manager.check(&format!("mine({options})"), false).map_err(|error| error.to_string())?;
    Ok(parsed.recipes[0].settings().into_iter().find(|(own, _)| own == name).unwrap_or_default().1)
}

#[test]
fn conditions_choose_clauses_settings_and_services() {
    let part = r#""services": ["report", {"if": "flat", "then": ["event", "timer"]}],
        "config": [{"if": {"kind": ["a", "b"], "flat": false}, "then": {"CALI_REPORT_TITLE": "{kind} {1/rate} {x} {output}"}}],
        "query": {"serial": ["select x", {"if": "flat", "then": "format table", "else": {"if": "rate", "then": "limit {rate}"}}]}"#;
    for (options, name, expected) in [
        ("", "CALI_SERVICES_ENABLE", "report"),
        ("flat", "CALI_SERVICES_ENABLE", "event,report,timer"),
        ("flat", "CALI_REPORT_CONFIG", "select x format table"),
        ("flat=false", "CALI_REPORT_CONFIG", "select x"),
        ("rate=7", "CALI_REPORT_CONFIG", "select x limit 7"),
        ("kind=b,output={rate}", "CALI_REPORT_TITLE", "b 0.25 {x} {rate}"),
        ("kind=b,flat", "CALI_REPORT_TITLE", ""),
        ("kind=c", "CALI_REPORT_TITLE", ""),
    ] {
        assert_eq!(setting_of_mine(part, options, name).as_deref(), Ok(expected), "{options}");
    }
}

#[test]
fn a_mistake_in_a_condition_is_named() {
    for (condition, message) in [
        (r#"{"if": "flatt", "then": "x"}"#, "mine: a condition names the unknown option flatt"),
        (r#"{"if": {"kind": "d"}, "then": "x"}"#, "kind=d, a value that it never has"),
        (r#"{"if": "flat", "than": "x"}"#, "not \"than\""),
        (r#"{"iff": "flat"}"#, "not \"iff\""),
        (r#"{"if": "flat"}"#, "needs \"if\", and \"then\" or \"else\""),
        (r#"{"if": ["flat"], "then": "x"}"#, "\"if\" takes an option's name"),
    ] {
        let error = setting_of_mine(&format!(r#""query": {{"serial": [{condition}]}}"#), "", "").unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_query_of_the_first_release_keeps_its_meaning() {
    let part = r#""query": {"serial": ["select scale_count({1/rate|0.5})", "format {flat kind=a?table(column-width={rate|9})|tree}"]}"#;
    for (options, expected) in [
        ("", "select scale_count(0.5) format tree"),
        ("flat,kind=a", "select scale_count(0.5) format table(column-width=9)"),
        ("kind=a,rate=10", "select scale_count(0.1) format table(column-width=10)"),
    ] {
        assert_eq!(setting_of_mine(part, options, "CALI_REPORT_CONFIG").as_deref(), Ok(expected));
    }
}
