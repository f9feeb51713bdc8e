//! A comparison in each format.

use std::io::{self, Write};

use caliper_format::text;
use caliper_format::text::floor_char_boundary;
use caliper_profile::{Base, Frame, Page};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::comparison::{Comparison, Row, TIMES};
use super::noise::FALSE_ALARMS;

/// The most items of a list.
const LISTED: usize = 10;

/// The most bytes of a name or path that people get to see.
const LONGEST: usize = 120;

/// A name that cannot disturb a terminal, and is of a length that fits one.
pub(super) fn printable(name: &str) -> String {
    let cut = floor_char_boundary(name, name.len().saturating_sub(LONGEST));
    format!("{}{}", if cut > 0 { "..." } else { "" }, text::printable(&name[cut..]))
}

/// A name that stays text in a table of Markdown.
fn code(name: &str) -> String {
    let (name, longest) = (printable(name), name.split(|letter| letter != '`').map(str::len).max().unwrap_or(0));
    let fence = "`".repeat(longest + 1);
    if name.is_empty() { name } else { format!("{fence} {} {fence}", name.replace('|', "\\|")) }
}

/// Some lines in columns. Those from `numbers` on are to the right.
struct Section {
    title: String,
    numbers: usize,
    rows: Vec<Vec<String>>,
}

impl Comparison {
    /// More of a path than [`printable`] keeps, since each level adds a byte at least.
    fn end_of_path(&self, number: usize) -> String {
        self.path(number, LONGEST + 2)
    }

    fn amount(&self, value: Option<f64>) -> String {
        let is_whole = |value: f64| !self.headline.is_time && value.fract() == 0.0;
        value.map_or("-".to_owned(), |value| if is_whole(value) { value.to_string() } else { format!("{value:.6}") })
    }

    fn method(&self) -> String {
        match self.least_change {
            Some(least) => format!(
                "One run each cannot tell change from noise, so any change beyond {least}% counts. Give folders of repeated runs."
            ),
            None => format!(
                "A change counts if a t-test tells it from noise, at the level of {}% for all regions together.",
                100.0 * FALSE_ALARMS
            ),
        }
    }

    fn sides(&self, quote: fn(&str) -> String) -> String {
        let [base, new] = [0, 1].map(|side| {
            let count = self.run_counts[side];
            format!("{} ({count} run{})", quote(&self.names[side]), if count == 1 { "" } else { "s" })
        });
        format!("from {base} to {new}")
    }

    fn remark(&self, row: &Row) -> &'static str {
        match (row.is_significant, row.difference() > 0.0, self.headline.is_time) {
            (false, ..) => "",
            _ if row.total.contains(&None) => "",
            (true, true, true) => "slower",
            (true, false, true) => "faster",
            (true, is_more, false) => ["less", "more"][usize::from(is_more)],
        }
    }

    /// `label` gives the first cell of a region in the tree, which has at most so many.
    fn sections(&self, quote: fn(&str) -> String, label: impl Fn(usize) -> String, most: usize) -> Vec<Section> {
        let section = |title: &str, numbers, headings: &[&str], rows: Vec<Vec<String>>| Section {
            title: title.to_owned(),
            numbers,
            rows: [headings.iter().map(|heading| heading.to_string()).collect()].into_iter().chain(rows).collect(),
        };
        let greatest = |mut numbers: Vec<usize>, size: &dyn Fn(&Row) -> f64, most: usize| {
            numbers.sort_by(|&left, &right| size(&self.rows[right]).total_cmp(&size(&self.rows[left])));
            numbers.truncate(most);
            numbers
        };
        let (all, mut is_shown) = (self.in_order(), vec![false; self.rows.len()]);
        greatest(all.clone(), &Row::size, most).into_iter().for_each(|number| is_shown[number] = true);
        (1..self.frame_count).rev().for_each(|number| is_shown[self.rows[number].frame.parent] |= is_shown[number]);
        let in_tree = |&number: &usize| {
            let row = &self.rows[number];
            vec![
                label(number),
                self.amount(row.total[0]),
                self.amount(row.total[1]),
                change(row),
                self.remark(row).to_owned(),
            ]
        };
        let mut tree: Vec<_> = all.iter().filter(|&&number| is_shown[number]).map(in_tree).collect();
        tree.extend((tree.len() < all.len()).then(|| vec![format!("and {} smaller regions", all.len() - tree.len())]));
        let whole_run = Vec::from_iter(self.frame_count..self.rows.len()).iter().map(in_tree).collect();
        let own_change = |row: &Row| row.own[1] - row.own[0];
        let changed = all
            .iter()
            .copied()
            .filter(|_| self.headline.combining.is_additive())
            .filter(|&number| self.amount(Some(own_change(&self.rows[number]).abs())) != self.amount(Some(0.0)));
        let own = greatest(changed.collect(), &|row| own_change(row).abs(), LISTED).into_iter().map(|number| {
            let row = &self.rows[number];
            let difference =
                format!("{}{}", if own_change(row) > 0.0 { "+" } else { "" }, self.amount(Some(own_change(row))));
            vec![
                quote(&self.end_of_path(number)),
                self.amount(Some(row.own[0])),
                self.amount(Some(row.own[1])),
                difference,
            ]
        });
        let is_outermost = |&number: &usize| {
            let is_lone = |number: usize| self.rows[number].total.iter().flatten().count() == 1;
            is_lone(number) && !is_lone(self.rows[number].frame.parent)
        };
        let lone: Vec<_> = all.iter().copied().filter(is_outermost).collect();
        let mut came_or_went: Vec<_> = (greatest(lone.clone(), &Row::size, most).into_iter())
            .map(|number| {
                vec![
                    quote(&self.end_of_path(number)),
                    change(&self.rows[number]),
                    self.amount(Some(self.rows[number].size())),
                ]
            })
            .collect();
        came_or_went.extend((lone.len() > most).then(|| vec![format!("and {} smaller regions", lone.len() - most)]));
        let (metric, own_metric) = match (self.headline.combining.is_additive(), self.headline.is_time) {
            (true, true) => ("Inclusive time in seconds", "own time"),
            (true, false) => ("Inclusive values", "own value"),
            (false, is_time) => (if is_time { "Values in seconds" } else { "Values" }, ""),
        };
        let sections = [
            section(metric, 1, &["Path", "Base", "New", "Change", ""], tree),
            section(
                &format!("The greatest changes of {own_metric}"),
                1,
                &["Path", "Base", "New", "Difference"],
                own.collect(),
            ),
            section("Regions that came or went", 2, &["Path", "", "Inclusive"], came_or_went),
            section("The whole run in seconds", 1, &["", "Base", "New", "Change", ""], whole_run),
            section(
                "Metadata that differs",
                3,
                &["Name", "Base", "New"],
                self.facts.iter().map(|cells| cells.iter().map(|cell| quote(cell)).collect()).collect(),
            ),
        ];
        sections.into_iter().filter(|section| section.rows.len() > 1).collect()
    }

    fn summary(&self, quote: fn(&str) -> String) -> String {
        let (whole, metric) = (&self.rows[self.whole], if self.whole > 0 { TIMES[1] } else { &self.metric });
        let metric = if TIMES.contains(&metric) { metric.to_owned() } else { quote(metric) };
        let remark = Some(self.remark(whole)).filter(|remark| !remark.is_empty()).unwrap_or("not significant");
        let verdict = whole.total[0].map(|_| format!(": {}, {remark}", change(whole)));
        format!("{metric} {}{}", self.sides(quote), verdict.unwrap_or_default())
    }
}

fn change(row: &Row) -> String {
    match (row.change(), row.total) {
        (Some(change), _) if change.abs() < 0.05 => "0.0%".to_owned(),
        (Some(change), _) => format!("{change:+.1}%"),
        (_, [None, None]) => String::new(),
        (_, [_, None]) => "gone".to_owned(),
        _ => "new".to_owned(),
    }
}

/// What `--fail-above` has found.
pub(super) fn verdict(comparison: &Comparison, quote: fn(&str) -> String) -> String {
    let (limit, failures) = (comparison.fail_above.unwrap_or_default(), &comparison.failures);
    // The regions around one that has failed say less.
    let around: hashbrown::HashSet<_> =
        failures.iter().filter(|&&number| number > 0).map(|&number| comparison.rows[number].frame.parent).collect();
    let innermost: Vec<_> = failures.iter().filter(|number| !around.contains(*number)).collect();
    let named = innermost
        .iter()
        .take(LISTED)
        .map(|&&number| format!("{} {}", quote(&comparison.end_of_path(number)), change(&comparison.rows[number])));
    let listed: Vec<_> =
        named.chain((innermost.len() > LISTED).then(|| format!("and {} more", innermost.len() - LISTED))).collect();
    if listed.is_empty() {
        format!("Nothing has grown significantly by more than {limit}%")
    } else {
        format!("Beyond the limit of {limit}%: {}", listed.join(", "))
    }
}

pub(super) fn text(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}\n{}", comparison.summary(printable), comparison.method())?;
    let label = |number: usize| {
        "  ".repeat((comparison.rows[number].depth - 1).min(40)) + &printable(&comparison.rows[number].frame.name)
    };
    for Section { title, numbers, rows } in comparison.sections(printable, label, 200) {
        let widths: Vec<_> = (0..rows[0].len())
            .map(|column| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0))
            .collect();
        writeln!(out, "\n{title}:")?;
        for row in rows {
            let padded = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
                let padding = " ".repeat(width - cell.width());
                if column < numbers { format!("{cell}{padding}") } else { padding + cell }
            });
            writeln!(out, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
        }
    }
    Ok(())
}

pub(super) fn markdown(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "### {}\n", comparison.summary(code))?;
    if comparison.fail_above.is_some() {
        writeln!(out, "**{}.**\n", verdict(comparison, code))?;
    }
    writeln!(out, "{}", comparison.method())?;
    comparison.warnings.iter().try_for_each(|warning| writeln!(out, "\nWarning: {}", code(warning)))?;
    for (place, Section { title, numbers, rows }) in
        comparison.sections(code, |number| code(&comparison.end_of_path(number)), 30).into_iter().enumerate()
    {
        writeln!(out, "\n<details{}><summary>{title}</summary>\n", if place == 0 { " open" } else { "" })?;
        let rule = (0..rows[0].len()).map(|column| if column < numbers { "---" } else { "--:" }.to_owned()).collect();
        [&rows[0], &rule].into_iter().chain(&rows[1..]).try_for_each(|row| writeln!(out, "| {} |", row.join(" | ")))?;
        writeln!(out, "\n</details>")?;
    }
    Ok(())
}

pub(super) fn json(comparison: &Comparison, has_whole_run: bool, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "[")?;
    let frames = comparison.in_order().into_iter().filter(|&number| !comparison.rows[number].is_start_up);
    let whole_run = (comparison.frame_count..comparison.rows.len()).filter(|_| has_whole_run);
    for (place, number) in frames.chain(whole_run).enumerate() {
        let row @ Row { total: [base, new], is_significant, .. } = &comparison.rows[number];
        let path = comparison.path(number, usize::MAX);
        let object = json!({ "path": path, "base": base, "new": new, "change_percent": row.change(), "significant": is_significant });
        write!(out, "{}\n{object}", if place > 0 { "," } else { "" })?;
    }
    writeln!(out, "\n]")
}

pub(super) fn page(comparison: &Comparison) -> Page {
    let ([base, new], order) = (&comparison.names, Vec::from_iter([0].into_iter().chain(comparison.in_order())));
    let mut places = vec![0; comparison.rows.len()];
    order.iter().enumerate().for_each(|(place, &number)| places[number] = place);
    let rows = || order.iter().map(|&number| &comparison.rows[number]);
    let totals = |side: usize| rows().map(|row| row.total[side].unwrap_or(f64::NAN)).collect();
    let own = |side: usize| rows().map(|row| row.total[side].map_or(f64::NAN, |_| row.own[side])).collect();
    let whole_run = comparison.rows[comparison.frame_count..].iter().map(|row| {
        let [base, new] = row.total.map(|seconds| seconds.unwrap_or_default());
        format!(
            "The whole run's {}: from {base:.3} s to {new:.3} s, {}.",
            row.frame.name.trim_matches(['(', ')']),
            change(row)
        )
    });
    let verdict = comparison.fail_above.map(|_| verdict(comparison, printable));
    let headings = ["Name", "Base", "New"].map(str::to_owned);
    let frames = rows().map(|row| Frame { parent: places[row.frame.parent], ..row.frame.clone() });
    Page {
        title: format!("{base} \u{2192} {new}"),
        notes: [comparison.summary(printable), comparison.method()]
            .into_iter()
            .chain(whole_run)
            .chain(verdict)
            .collect(),
        warnings: comparison.warnings.clone(),
        total: totals(1),
        own: own(1),
        base: Some(Base { total: totals(0), own: own(0), significant: rows().map(|row| row.is_significant).collect() }),
        facts: [&headings].into_iter().chain(&comparison.facts).map(|cells| cells.to_vec()).collect(),
        ..Page::new(frames, comparison.metric.clone(), &comparison.headline)
    }
}
