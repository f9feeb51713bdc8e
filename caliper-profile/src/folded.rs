//! The folded format: the names of a path with `;` between them, a space, and the path's own value.

use std::io::{self, Write};

use caliper_query::{FormatSpec, Notes, drain};

use crate::frames::outward;
use crate::{Facts, Profile, Purpose, formatter};

/// The format `folded`.
pub static SPEC: FormatSpec = FormatSpec {
    name: "folded",
    description: "A line for each path with its own time or value, for flame graphs",
    extension: "txt",
    options: formatter::OPTIONS,
    create: Ok(|format, query| formatter::create(format, query, Purpose::Folding, print)),
};

fn print(profile: Profile, _: Facts, notes: &mut Notes, out: &mut dyn Write) -> io::Result<()> {
    let Profile { frames, headline, total, own, is_left_out, mut warnings, .. } = profile;
    let is_additive = headline.combining.is_additive();
    if !is_additive {
        warnings.push(format!("{} does not add up, so a flame graph of these lines will be wrong.", headline.title));
    }
    notes.warnings.append(&mut warnings);
    let names: Vec<_> =
        frames.iter().map(|frame| frame.name.replace(';', ":").replace(char::is_control, " ")).collect();
    let mut text = Vec::new();
    for (number, &value) in if is_additive { &own } else { &total }.iter().enumerate().skip(1) {
        // Not all readers take fractions.
        let value = if headline.is_time { (value * 1e9).round() } else { value };
        if value > 0.0 && !is_left_out[number] {
            let mut path: Vec<_> = outward(number, &frames).map(|outer| names[outer].as_str()).collect();
            path.reverse();
            writeln!(text, "{} {value}", path.join(";"))?;
            drain(&mut text, out)?;
        }
    }
    out.write_all(&text)
}
