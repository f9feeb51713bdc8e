//! The two generations of built-in attribute names. Caliper 2.10 renamed them, and both are in use.

/// A set of built-in names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    /// The names of releases before 2.10.
    Classic,
    /// The names of release 2.10 and later.
    Current,
}

/// An attribute that has a name in each generation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Renamed {
    /// The name before 2.10.
    pub classic: &'static str,
    /// The name since.
    pub current: &'static str,
    /// For a time, the nanoseconds in the classic attribute's unit. The current one counts nanoseconds.
    pub nanoseconds: Option<f64>,
}

const fn region(classic: &'static str) -> Renamed {
    Renamed { classic, current: "region", nanoseconds: None }
}

/// Regions that the function macros mark.
pub const FUNCTION: Renamed = region("function");
/// Regions that `CALI_MARK_BEGIN`, scopes and `cali_begin_region` mark.
pub const ANNOTATION: Renamed = region("annotation");
/// Regions that `CALI_WRAP_STATEMENT` marks.
pub const STATEMENT: Renamed = region("statement");
/// The time since the thread's previous snapshot.
pub const DURATION: Renamed = Renamed { classic: "time.duration", current: "time.duration.ns", nanoseconds: Some(1e9) };
/// The time from a region's begin to its end.
pub const INCLUSIVE_DURATION: Renamed =
    Renamed { classic: "time.inclusive.duration", current: "time.inclusive.duration.ns", nanoseconds: Some(1e9) };
/// The time since the channel was created.
pub const OFFSET: Renamed = Renamed { classic: "time.offset", current: "time.offset.ns", nanoseconds: Some(1e3) };

/// Why records of the `timestamp` service lack [`OFFSET`], for a warning.
pub const WHY_NO_OFFSET: &str = "under the classic names, timestamp adds it only with CALI_TIMER_OFFSET=true. With CALI_NAMES=current it always does";

/// In a trace: the number of the task that a record is of. Tasks that live at the same time have different ones.
pub const TASK: &str = "cali.task";
/// In a trace: 1 in a record that has only a duration, that of a wait of a task or of a step outside its regions.
pub const TASK_RESUMED: &str = "cali.task.resumed";

const ALL: [Renamed; 6] = [FUNCTION, ANNOTATION, STATEMENT, DURATION, INCLUSIVE_DURATION, OFFSET];

/// Prefixes of derived names whose values keep the unit of what they derive from.
const DERIVING: [&str; 11] =
    ["event.begin", "event.end", "event.set", "sum", "min", "max", "avg", "any", "inclusive", "imin", "imax"];

impl Renamed {
    /// The name in one generation.
    pub fn name(self, generation: Generation) -> &'static str {
        match generation {
            Generation::Classic => self.classic,
            Generation::Current => self.current,
        }
    }
}

/// Splits `sum#max#x` into `sum#max#` and `x`.
fn split_derived(name: &str) -> (&str, &str) {
    let mut base = name;
    while let Some((prefix, rest)) = base.split_once('#')
        && DERIVING.contains(&prefix)
    {
        base = rest;
    }
    (&name[..name.len() - base.len()], base)
}

/// Whether this is a classic name of regions, or is derived from one.
pub fn is_classic_region(name: &str) -> bool {
    let base = split_derived(name).1;
    ALL.iter().any(|renamed| renamed.classic == base && renamed.nanoseconds.is_none())
}

/// Whether an attribute named `present` stands in for `wanted`, its name in the other generation. If so, this is the
/// factor that converts its values. `unit` is its `time.unit` metadata: some classic files count microseconds.
pub fn stand_in(wanted: &str, present: &str, unit: Option<&[u8]>) -> Option<f64> {
    let ((wanted_prefix, wanted), (present_prefix, present)) = (split_derived(wanted), split_derived(present));
    if wanted_prefix != present_prefix {
        return None;
    }
    ALL.iter().find_map(|renamed| {
        if (wanted, present) == (renamed.classic, renamed.current) {
            Some(renamed.nanoseconds.map_or(1.0, f64::recip))
        } else if (wanted, present) == (renamed.current, renamed.classic) {
            Some(renamed.nanoseconds.map_or(1.0, |usual| if unit == Some(b"usec") { 1e3 } else { usual }))
        } else {
            None
        }
    })
}

/// Whether a user who names `wanted` means an attribute named `present`, in either generation.
pub fn means(wanted: &str, present: &str) -> bool {
    wanted == present || stand_in(wanted, present, None).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derived_names_convert_like_their_source() {
        assert_eq!(stand_in("sum#time.duration", "sum#time.duration.ns", None), Some(1e-9));
        assert_eq!(stand_in("time.duration.ns", "time.duration", Some(b"usec")), Some(1e3));
        assert_eq!(stand_in("event.end#region", "event.end#statement", None), Some(1.0));
        assert_eq!(stand_in("function", "annotation", None), None);
        assert_eq!(stand_in("sum#time.duration", "max#time.duration.ns", None), None);
        assert_eq!(stand_in("percent_total#time.duration", "percent_total#time.duration.ns", None), None);
    }
}
