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
        if manager.add_recipe_spec(&format!("{{{key}: {value}, name: mine}}")).is_ok() {
            prop_assert!(reference::recipe(&manager, "mine").is_some());
            drop(manager.check("mine", false));
        }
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
