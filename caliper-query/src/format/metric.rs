//! What the name of a column says about its numbers. Each `#` follows an operator, and the last one applied comes first.

/// The attributes that hold the time of regions, in any recipe and generation, with the seconds of their unit.
const TIMES: [(&str, f64); 7] = [
    ("time.duration.ns", 1e-9),
    ("time.duration", 1.0),
    ("report.t", 1.0),
    ("cupti.host.duration", 1e-9),
    ("scount", 1.0),
    ("time.inclusive.duration.ns", 1e-9),
    ("time.inclusive.duration", 1.0),
];

/// How several rows of one region become one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Merging {
    Sum,
    Mean,
    Least,
    Greatest,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Metric<'a>(pub &'a str);

impl<'a> Metric<'a> {
    fn operators(self) -> impl Iterator<Item = &'a str> + Clone {
        self.0.rsplit_once('#').into_iter().flat_map(|(operators, _)| operators.split('#'))
    }

    /// The attribute that it is made of.
    pub fn base(self) -> &'a str {
        self.0.rsplit('#').next().unwrap_or(self.0)
    }

    pub fn is_result(self) -> bool {
        let is_operator =
            |operator| !["iteration", "source.line"].contains(&operator) && !operator.starts_with("event.");
        self.operators().next().is_some_and(is_operator) && self.base() != "aggregate.slot"
            || ["count", "scount"].contains(&self.0)
    }

    pub fn merging(self) -> Merging {
        match self.operators().next() {
            None
            | Some("sum" | "inclusive" | "scale" | "iscale" | "count_values" | "percent_total" | "ipercent_total") => {
                Merging::Sum
            }
            Some("min" | "imin") => Merging::Least,
            Some("max" | "imax") => Merging::Greatest,
            Some(_) => Merging::Mean,
        }
    }

    /// Whether a region's number covers the regions inside it.
    pub fn is_inclusive(self) -> bool {
        let inclusive = ["inclusive", "iscale", "iratio", "ipercent_total", "imin", "imax"];
        self.base().contains("inclusive")
            || self.is_elapsed()
            || self.operators().any(|operator| inclusive.contains(&operator))
    }

    /// Whether it is the seconds for which any thread was in a region.
    pub fn is_elapsed(self) -> bool {
        self.base() == "thread.elapsed" && self.merging() == Merging::Greatest
    }

    /// For the ranks' mean of sums: the attribute that says of how many ranks it is.
    pub fn count_of_ranks(self) -> Option<String> {
        self.0.strip_prefix("avg#").filter(|_| self.is_additive()).map(|rest| format!("avg.count#{rest}"))
    }

    /// Whether the numbers of regions can be added up: they are sums, or the ranks' mean of sums.
    pub fn is_additive(self) -> bool {
        let is_sum = |operator| ["sum", "inclusive", "scale", "iscale"].contains(&operator);
        let is_over_ranks = self.0.starts_with("avg#") && (self.operators().count() > 1 || self.base() == "scount");
        self.operators().skip(is_over_ranks.into()).all(is_sum)
    }

    /// The seconds of its unit, if it is a time of regions.
    pub fn seconds(self) -> Option<f64> {
        if self.is_elapsed() {
            return Some(1.0);
        }
        let is_time = |operator| ["sum", "inclusive", "scale", "iscale", "avg", "min", "max"].contains(&operator);
        let (_, seconds) = TIMES.into_iter().find(|(base, _)| *base == self.base() && self.operators().all(is_time))?;
        Some(if self.operators().any(|operator| operator.ends_with("scale")) { 1.0 } else { seconds })
    }

    /// How well it stands for the time of a region on one rank. The least is best.
    pub fn rank_as_time(self) -> Option<u8> {
        self.seconds().filter(|_| self.is_additive())?;
        Some(match (self.merging(), self.is_inclusive()) {
            _ if self.base().contains("inclusive") => 5,
            _ if self.0.starts_with("sum#inclusive#") => 4,
            (Merging::Mean, is_inclusive) => 2 * u8::from(!is_inclusive),
            (_, is_inclusive) => 1 + 2 * u8::from(!is_inclusive),
        })
    }
}
