//! Collection periods: when, counted from some start, data is collected.

use std::time::Duration;

use crate::settings::split_list;

/// The units of periods, with their nanoseconds.
pub const UNITS: [(&str, f64); 6] =
    [("hour", 3.6e12), ("min", 6e10), ("sec", 1e9), ("msec", 1e6), ("usec", 1e3), ("nsec", 1.0)];

/// About 30 years, which keeps sums of times from overflowing.
const LONGEST: f64 = 1e18;

/// In nanoseconds. Each repetition waits, and then records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Period {
    delay: u64,
    duration: u64,
    /// 0 is for ever.
    repeat: u64,
}

/// Periods that run in turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule(Vec<Period>);

impl Period {
    fn parse(text: &str, unit: f64) -> Result<Period, String> {
        let &[delay, duration, repeat] = &text.split(':').collect::<Vec<_>>()[..] else {
            return Err(format!("\"{text}\" is not DELAY:DURATION:REPEAT"));
        };
        let time = |name: &str, number: &str| {
            let nanoseconds = number.parse().ok().map(|number: f64| number * unit);
            let time = nanoseconds.filter(|time| (0.0..LONGEST).contains(time)).map(|time| time.round() as u64);
            time.ok_or_else(|| format!("the {name} in \"{text}\" is not a number from 0 up to 30 years"))
        };
        let period = Period {
            delay: time("delay", delay)?,
            duration: time("duration", duration)?,
            repeat: repeat.parse().map_err(|_| format!("the repeat in \"{text}\" is not a whole number from 0 on"))?,
        };
        if period.duration == 0 { Err(format!("the duration in \"{text}\" is 0")) } else { Ok(period) }
    }
}

impl Schedule {
    /// Reads `DELAY:DURATION:REPEAT` triplets with spaces, commas or semicolons between them. `unit` is one of [`UNITS`].
    pub fn parse(text: &str, unit: &str) -> Result<Schedule, String> {
        let (_, unit) = UNITS
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()))
            .ok_or_else(|| format!("\"{unit}\" is none of the units {}", UNITS.map(|(name, _)| name).join(", ")))?;
        let tight = text.split(':').map(str::trim).collect::<Vec<_>>().join(":");
        let periods = split_list(&tight, &[' ', '\t', '\n', ',', ';']).map(|period| Period::parse(period, unit));
        match periods.collect::<Result<Vec<_>, _>>()?.as_slice() {
            [] => Err("no period is given".to_owned()),
            [earlier @ .., _] if earlier.iter().any(|period| period.repeat == 0) => {
                Err("a repeat of 0 is for ever, so no period can follow it".to_owned())
            }
            periods => Ok(Schedule(periods.to_vec())),
        }
    }

    /// Whether data is collected so long after the start, and how long it is until that can change.
    pub fn at(&self, elapsed: Duration) -> (bool, Option<Duration>) {
        let mut left = elapsed.as_nanos();
        for &Period { delay, duration, repeat } in &self.0 {
            let round = u128::from(delay + duration);
            let whole = round * u128::from(repeat);
            if repeat != 0 && left >= whole {
                left -= whole;
                continue;
            }
            let (is_open, rest) = match (left % round) as u64 {
                _ if delay == 0 => (true, (repeat != 0).then(|| u64::try_from(whole - left).unwrap_or(u64::MAX))),
                within if within < delay => (false, Some(delay - within)),
                within => (true, Some(delay + duration - within)),
            };
            return (is_open, rest.map(Duration::from_nanos));
        }
        (false, None)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn periods_are_read_as_people_type_them() {
        let clean = Schedule::parse("200:300:1 300:200:2", "msec");
        assert_eq!(Schedule::parse(" 0.2 : .3 :1,  3e-1:0.2:2; ", " SEC "), clean);
        for (text, cause) in [
            ("", "no period"),
            ("1:2", "not DELAY:DURATION:REPEAT"),
            ("-1:2:3", "the delay"),
            ("1:nan:3", "the duration"),
            ("1:0:3", "is 0"),
            ("1:2:1.5", "the repeat"),
            ("1:2:0 1:2:1", "no period can follow"),
        ] {
            assert!(Schedule::parse(text, "sec").unwrap_err().contains(cause), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..ProptestConfig::default() })]

        #[test]
        fn a_schedule_agrees_with_counting_step_by_step(
            periods in prop::collection::vec((0_usize..4, 1_usize..4, 1_usize..4), 1..4)
        ) {
            let text: Vec<_> = periods.iter().map(|(delay, duration, repeat)| format!("{delay}:{duration}:{repeat}")).collect();
            let schedule = Schedule::parse(&text.join(" "), "nsec").unwrap();
            let rounds = periods.iter().map(|&(delay, duration, repeat)| [vec![false; delay], vec![true; duration]].concat().repeat(repeat));
            let steps: Vec<_> = rounds.flatten().chain([false]).collect();
            for (step, &expected) in steps.iter().enumerate() {
                let (is_open, rest) = schedule.at(Duration::from_nanos(step as u64));
                let until = rest.map_or(steps.len(), |rest| step + rest.as_nanos() as usize);
                prop_assert!(is_open == expected && until > step && steps[step..until].iter().all(|&later| later == expected));
            }
        }

        #[test]
        fn no_text_makes_it_panic(text in "[0-9:.e, -]{0,24}", elapsed: u64) {
            Schedule::parse(&text, "hour").iter().for_each(|schedule| _ = schedule.at(Duration::from_nanos(elapsed)));
        }
    }
}
