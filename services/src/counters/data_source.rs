//! Words for the `data_src` of a sample, which says where a load or store was served. See `perf_event_open(2)`.

/// Each attribute, with the bits of the value that have a word. The first that is set counts.
pub(super) const FIELDS: [(&str, &[(u32, &str)]); 5] = [
    ("libpfm.operation", &[(1, "Load"), (2, "Store"), (3, "Prefetch"), (4, "Exec")]),
    ("libpfm.hit_type", &[(6, "Hit"), (7, "Miss")]),
    (
        "libpfm.memory_level",
        &[
            (8, "L1"),
            (9, "LFB"),
            (10, "L2"),
            (11, "L3"),
            (12, "Local RAM"),
            (13, "Remote RAM 1 Hop"),
            (14, "Remote RAM 2 Hops"),
            (15, "Remote Cache 1 Hops"),
            (16, "Remote Cache 2 Hops"),
            (17, "I/O Memory"),
            (18, "Uncached Memory"),
        ],
    ),
    ("libpfm.snoop", &[(20, "None"), (21, "Hit"), (22, "Miss"), (23, "Hit Modified")]),
    (
        "libpfm.tlb",
        &[(27, "Hit"), (28, "Miss"), (29, "L1"), (30, "L2"), (31, "Hardware Walker"), (32, "OS Fault Handler")],
    ),
];

/// The word for each of [`FIELDS`].
pub(super) fn words(source: u64) -> [&'static str; 5] {
    FIELDS.map(|(_, words)| {
        words.iter().find(|(bit, _)| source >> bit & 1 == 1).map_or("Not Available", |(_, word)| word)
    })
}

#[cfg(test)]
mod tests {
    use perf_event_open_sys::bindings::*;

    #[test]
    fn the_bits_are_those_of_the_kernel() {
        let parts = [
            (PERF_MEM_OP_STORE, PERF_MEM_OP_SHIFT),
            (PERF_MEM_LVL_MISS | PERF_MEM_LVL_UNC, PERF_MEM_LVL_SHIFT),
            (PERF_MEM_SNOOP_NA, PERF_MEM_SNOOP_SHIFT),
            (PERF_MEM_TLB_OS, PERF_MEM_TLB_SHIFT),
        ];
        let source = parts.iter().map(|&(bits, shift)| u64::from(bits) << shift).sum();
        assert_eq!(super::words(source), ["Store", "Miss", "Uncached Memory", "Not Available", "OS Fault Handler"]);
    }
}
