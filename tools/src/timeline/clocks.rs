//! Puts the processes of an MPI job on the clock of its rank 0, by the readings of that which their traces have.

use hashbrown::HashMap;

use super::sorting::Part;
use super::spool::Axis;

/// Readings that agree within so many nanoseconds besides their errors show no drift.
const NOISE: u64 = 200;

/// One moment by the time of day of a host, and by the reference.
#[derive(Clone, Copy, Debug)]
struct Reading {
    local: i64,
    reference: i64,
    error: u64,
}

/// How a host's clock relates to the reference.
#[derive(Clone, Copy, Debug)]
pub(super) struct Alignment {
    base: Reading,
    /// By how much the reference runs faster.
    drift: f64,
    /// By how many nanoseconds it can be off at a reading.
    pub error: u64,
    /// Whether it has a reading from the end of MPI too.
    is_final: bool,
}

impl Alignment {
    /// From the global of a stream that began at `start`.
    pub fn parse(text: &str, start: u64) -> Option<Alignment> {
        let reading = |text: &str| {
            let number = |text: &str| text.parse().ok().filter(|number: &i64| number.unsigned_abs() < 1 << 62);
            let mut numbers = text.split(':').map(number);
            let [offset, reference, error] = [numbers.next()??, numbers.next()??, numbers.next()??];
            Some(Reading { local: offset + i64::try_from(start).ok()?, reference, error: error.try_into().ok()? })
        };
        let readings: Vec<_> = text.split(' ').map(reading).collect::<Option<_>>()?;
        let (first, last) = (*readings.first()?, *readings.last()?);
        let passed = last.local.saturating_sub(first.local);
        let gained = (last.reference - first.reference).saturating_sub(passed);
        let (error, is_final) = (first.error.max(last.error), readings.len() > 1);
        if passed <= 0 || last.reference <= first.reference || gained.unsigned_abs() <= first.error + last.error + NOISE
        {
            let base = if last.error < first.error { last } else { first };
            return Some(Alignment { base, drift: 0.0, error, is_final });
        }
        Some(Alignment { base: first, drift: gained as f64 / passed as f64, error, is_final })
    }

    /// That of a stream which began at this time of day.
    pub fn axis(&self, start: u64) -> Axis {
        let from_base = Axis { start: self.base.reference.max(0) as u64, drift: self.drift };
        Axis { start: from_base.at((start as i64).saturating_sub(self.base.local)), drift: self.drift }
    }
}

/// Gives each part the best alignment of its stream, which an early flush lacks. One that has none, such as that of a
/// rank's child, gets the nearest of its host.
pub(super) fn share(parts: &mut [Part]) {
    let (mut by_stream, mut by_host) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    let stream = |part: &Part| (part.facts.host.clone(), part.facts.pid, part.facts.rank, part.facts.start);
    for (part, alignment) in parts.iter().filter_map(|part| Some((part, part.facts.alignment?))) {
        let best = by_stream.entry(stream(part)).or_insert(alignment);
        if alignment.is_final {
            *best = alignment;
        }
        if let Some(host) = &part.facts.host {
            by_host.entry(host.clone()).or_default().push(alignment);
        }
    }
    for part in parts {
        let nearest = || {
            let (start, known) = (part.facts.start? as i64, by_host.get(part.facts.host.as_ref()?)?);
            known.iter().min_by_key(|alignment| alignment.base.local.abs_diff(start))
        };
        part.facts.alignment = by_stream.get(&stream(part)).or_else(nearest).copied();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str, offset: i64) -> u64 {
        Alignment::parse(text, 5_000_000).unwrap().axis(5_000_000).at(offset)
    }

    #[test]
    fn one_reading_gives_an_offset_and_two_a_drift() {
        assert_eq!(time("-1000:90000:10", 3000), 94000);
        assert_eq!(
            [0, 1000, 51000].map(|offset| time("1000:90000:10 101000:140000:10", offset)),
            [89500, 90000, 115000]
        );
    }

    #[test]
    fn a_drift_within_the_errors_is_none_and_the_better_reading_holds() {
        assert_eq!(time("1000:90000:900 11000:100700:10", 21000), 110700);
    }

    #[test]
    fn what_is_no_reading_is_no_alignment() {
        assert!(["", "1:2", "a:b:c", "1:2:-3", "1:2:3 4"].iter().all(|text| Alignment::parse(text, 0).is_none()));
    }
}
