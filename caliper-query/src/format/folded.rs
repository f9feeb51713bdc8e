//! The folded format: the names of a path with `;` between them, a space, and the path's own value.

use std::io::{self, Write};

use super::profile::Profile;

pub(super) fn print(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let names: Vec<_> =
        profile.regions.iter().map(|region| region.name.replace(';', ":").replace(char::is_control, " ")).collect();
    let mut text = Vec::new();
    for (number, own) in profile.own.iter().enumerate().skip(1) {
        // Not all readers take fractions.
        let value = if profile.is_time { (own * 1e9).round() } else { *own };
        if value > 0.0 && !profile.regions[number].is_left_out {
            let path: Vec<_> = profile.path(number).into_iter().map(|region| names[region].as_str()).collect();
            writeln!(text, "{} {value}", path.join(";"))?;
            super::drain(&mut text, out)?;
        }
    }
    out.write_all(&text)
}
