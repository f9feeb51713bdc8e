//! The events of PAPI's net component. It repeats its values for up to a second, which would put traffic into a later
//! region, so they are read from its own source, `/proc/net/dev`.

const COLUMNS: [(&str, [&str; 8]); 2] = [
    ("rx", ["bytes", "packets", "errors", "dropped", "fifo", "frame", "compressed", "multicast"]),
    ("tx", ["bytes", "packets", "errors", "dropped", "fifo", "colls", "carrier", "compressed"]),
];

pub(super) fn table() -> Option<String> {
    caliper_core::descriptors::read("/proc/net/dev").ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// The value of an event such as `net:::eth0:rx:bytes`. Some releases of PAPI cut off the last letter.
pub(super) fn value(table: &str, event: &str) -> Option<i64> {
    let event = event.to_lowercase();
    let mut parts = event.rsplit(':');
    let (column, direction, interface) = (parts.next()?, parts.next()?, parts.next()?);
    let position = COLUMNS
        .iter()
        .flat_map(|(direction, columns)| columns.map(|column| (*direction, column)))
        .position(|known| known.0 == direction && known.1.starts_with(column))?;
    let mut rows = table.lines().filter_map(|line| line.split_once(':'));
    let (_, numbers) = rows.find(|(name, _)| name.trim().eq_ignore_ascii_case(interface))?;
    numbers.split_whitespace().nth(position)?.parse().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_event_names_a_row_and_a_column() {
        let table = "Inter-| Receive\n    lo: 9 9\nib0.8001:1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16\n";
        let events = ["net:::ib0.8001:rx:bytes", "ib0.8001:tx:coll", "net:::lo:tx:bytes", "net:::ib0:rx:bytes"];
        assert_eq!(events.map(|event| super::value(table, event)), [Some(1), Some(14), None, None]);
    }
}
