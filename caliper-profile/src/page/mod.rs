//! The html format: one file with its data as JSON, and the scripts that draw it. Names never become markup.

use std::io::{self, Write};

use caliper_query::FormatSpec;
use serde::Serialize;

use crate::profile::combine;
use crate::{Column, Facts, Frame, Kind, Profile, Purpose, Spread, formatter};

/// The format `html`.
pub static SPEC: FormatSpec = FormatSpec {
    name: "html",
    description: "A page with a tree to sort and search, a flame graph and the run's metadata",
    extension: "html",
    options: formatter::OPTIONS,
    create: Ok(|format, query| {
        formatter::create(format, query, Purpose::Showing, |profile, facts, _, out| Page::of(profile, facts).write(out))
    }),
};

/// For a comparison, the runs before the change.
#[derive(Debug, Serialize)]
pub struct Base {
    /// With the frames inside.
    pub total: Vec<f64>,
    /// Without them.
    pub own: Vec<f64>,
    /// Whether a frame has changed by more than noise.
    pub significant: Vec<bool>,
}

/// What a page shows. Each list of numbers has one for each frame, with NaN for none. Frame 0 is the whole.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    /// The heading.
    pub title: String,
    /// Lines below it.
    pub notes: Vec<String>,
    /// Lines that stand out.
    pub warnings: Vec<String>,
    /// What the values are.
    pub metric: String,
    /// Whether they are seconds.
    pub is_time: bool,
    /// Whether they add up, and so have shares and a flame graph.
    pub is_additive: bool,
    /// As [`Column::combine`], for the totals.
    pub combine: &'static str,
    /// Of the frames.
    pub names: Vec<String>,
    /// Each comes before its children.
    pub parents: Vec<usize>,
    /// What each is.
    pub kinds: Vec<Kind>,
    /// With the frames inside.
    pub total: Vec<f64>,
    /// Without them.
    pub own: Vec<f64>,
    /// Over the ranks.
    pub spread: Option<Spread>,
    /// What the values are compared with.
    pub base: Option<Base>,
    /// More columns.
    pub others: Vec<Column>,
    /// A table of metadata. Its first row has the headings.
    pub facts: Vec<Vec<String>>,
}

impl Page {
    /// One with a tree and a metric, and no numbers yet.
    pub fn new(frames: impl IntoIterator<Item = Frame>, metric: String, headline: &crate::Headline) -> Page {
        let (parents, (names, kinds)) =
            frames.into_iter().map(|frame| (frame.parent, (frame.name, frame.kind))).unzip();
        let (is_additive, combine) = (headline.combining.is_additive(), combine(headline.combining, true));
        Page { metric, is_time: headline.is_time, is_additive, combine, names, parents, kinds, ..Page::default() }
    }

    /// That of a profile and its metadata.
    pub fn of(profile: Profile, facts: Facts) -> Page {
        let Profile { frames, headline, total, own, spread, others, notes, warnings, .. } = profile;
        let fact = |name| facts.0.get(name).map(|values| values.join(", "));
        let title =
            [fact("executable").or(Some("Profile".to_owned())), fact("hostname").map(|host| format!("on {host}"))];
        let title = title.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let rows = facts.0.iter().map(|(name, values)| vec![name.clone(), values.join(", ")]);
        let facts = [vec!["Name".to_owned(), "Value".to_owned()]].into_iter().chain(rows).collect();
        let metric = if headline.is_region_time { "Time".to_owned() } else { headline.title.clone() };
        Page { title, notes, warnings, total, own, spread, others, facts, ..Page::new(frames, metric, &headline) }
    }

    /// Writes the whole file.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_with(None::<()>, out)
    }

    /// The same with the sections of a report above the tree, if there is one.
    pub(crate) fn write_with(&self, report: Option<impl Serialize>, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Data<'a, R> {
            #[serde(flatten)]
            page: &'a Page,
            #[serde(skip_serializing_if = "Option::is_none")]
            report: Option<R>,
        }
        const REPORT_SCRIPTS: &[&str] = &[
            include_str!("report/listing.js"),
            include_str!("report/charts.js"),
            include_str!("report/sections.js"),
            include_str!("report/ranks.js"),
            include_str!("report/scaling.js"),
            include_str!("report/main.js"),
        ];
        const SCRIPTS: &[&str] = &[
            include_str!("model.js"),
            include_str!("text.js"),
            include_str!("names.js"),
            include_str!("columns.js"),
            include_str!("view.js"),
            include_str!("rows.js"),
            include_str!("table.js"),
            include_str!("flame.js"),
            include_str!("paper.js"),
            include_str!("input.js"),
            include_str!("main.js"),
        ];
        let (style, scripts) =
            if report.is_some() { (include_str!("report/report.css"), REPORT_SCRIPTS) } else { Default::default() };
        let page = include_str!("page.html")
            .replace("/*STYLE*/", &[include_str!("page.css"), style].concat())
            .replace("/*SCRIPTS*/", &[SCRIPTS, scripts].concat().concat());
        let (before, after) = page.split_once("/*DATA*/").expect("the page has a place for its data");
        // Nothing else can end the element that holds it.
        write!(out, "{before}{}{after}", serde_json::to_string(&Data { page: self, report })?.replace('<', "\\u003c"))
    }
}
