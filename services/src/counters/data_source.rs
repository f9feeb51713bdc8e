//! Words for the `data_src` of a sample, which says where a load or store was served: Linux's `union perf_mem_data_src`.
//!
//! It has the level twice: as a bit of `mem_lvl`, and as `mem_lvl_num` with `mem_remote` and `mem_hops`. Older CPUs give
//! only the first. From Skylake on, remote memory and the newer kinds of memory have only the second.

pub(super) const ATTRIBUTES: [&str; 6] =
    ["libpfm.operation", "libpfm.hit_type", "libpfm.memory_level", "libpfm.snoop", "libpfm.tlb", "libpfm.blocked"];

/// Bits of the value that have a word. The first that is set counts.
type Bits = &'static [(u32, &'static str)];

const OPERATION: Bits = &[(1, "Load"), (2, "Store"), (3, "Prefetch"), (4, "Exec")];
const HIT: Bits = &[(6, "Hit"), (7, "Miss")];
const LOCAL: Bits =
    &[(8, "L1"), (9, "LFB"), (10, "L2"), (11, "L3"), (12, "Local RAM"), (17, "I/O Memory"), (18, "Uncached Memory")];
const REMOTE: Bits =
    &[(13, "Remote RAM 1 Hop"), (14, "Remote RAM 2 Hops"), (15, "Remote Cache 1 Hops"), (16, "Remote Cache 2 Hops")];
const SNOOP: Bits = &[(38, "Forward"), (39, "Peer"), (20, "None"), (21, "Hit"), (22, "Miss"), (23, "Hit Modified")];
const TLB: Bits =
    &[(27, "Hit"), (28, "Miss"), (29, "L1"), (30, "L2"), (31, "Hardware Walker"), (32, "OS Fault Handler")];
const BLOCKED: Bits = &[(41, "Data"), (42, "Address")];

const ANY_CACHE: u64 = 11;
const RAM: u64 = 13;
/// Each `mem_lvl_num`, with its words if it is local and if it is remote.
const LEVELS: [(u64, [&str; 2]); 14] = [
    (1, ["L1", "Remote L1"]),
    (2, ["L2", "Remote L2"]),
    (3, ["L3", "Remote L3"]),
    (4, ["L4", "Remote L4"]),
    (5, ["L2 MHB", "Remote L2 MHB"]),
    (6, ["Memory-side Cache", "Remote Memory-side Cache"]),
    (7, ["L0", "Remote L0"]),
    (8, ["Uncached Memory", "Remote Uncached Memory"]),
    (9, ["CXL", "Remote CXL"]),
    (10, ["I/O Memory", "Remote I/O Memory"]),
    (ANY_CACHE, ["Any Cache", "Remote Cache"]),
    (12, ["LFB", "Remote LFB"]),
    (RAM, ["Local RAM", "Remote RAM"]),
    (14, ["PMEM", "Remote PMEM"]),
];

fn word(source: u64, bits: Bits) -> Option<&'static str> {
    bits.iter().find(|(bit, _)| source >> bit & 1 == 1).map(|(_, word)| *word)
}

fn level(source: u64) -> Option<&'static str> {
    let (number, is_remote) = (source >> 33 & 15, source >> 37 & 1 == 1);
    let numbered = LEVELS.iter().find(|(known, _)| *known == number).map(|(_, words)| words[usize::from(is_remote)]);
    if !is_remote {
        return word(source, LOCAL).or(word(source, REMOTE)).or(numbered);
    }
    // The field is 0 where the hops are not known, and else one more than they.
    let with_hops = match (number, source >> 43 & 7) {
        (RAM, hops @ 2..) => Some(REMOTE[usize::from(hops > 2)].1),
        (ANY_CACHE, hops @ 2..) => Some(REMOTE[2 + usize::from(hops > 2)].1),
        _ => None,
    };
    // The bits go first, since Linux gives some remote RAM the number of L3.
    word(source, REMOTE).or(with_hops).or(numbered).or(Some("Remote"))
}

/// The word for each of [`ATTRIBUTES`].
pub(super) fn words(source: u64) -> [&'static str; 6] {
    let of = |bits| word(source, bits);
    [of(OPERATION), of(HIT), level(source), of(SNOOP), of(TLB), of(BLOCKED)].map(|word| word.unwrap_or("Not Available"))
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
            (PERF_MEM_BLK_ADDR, PERF_MEM_BLK_SHIFT),
        ];
        let source = parts.iter().map(|&(bits, shift)| u64::from(bits) << shift).sum();
        let words = ["Store", "Miss", "Uncached Memory", "Not Available", "OS Fault Handler", "Address"];
        assert_eq!(super::words(source), words);
    }
}
