//! The calls for input and output of each file, within a limit on files. The service `io_profile` keeps them so for a
//! process, and the merger for a run.
//!
//! Beyond the limit, the files that matter least become a sum for their folder, `DIR/*`. Beyond a tenth as many of
//! those, the sums move up the tree. No call, byte or time is ever lost from the whole.

use std::cmp::Reverse;
use std::hash::Hash;

use hashbrown::HashMap;

/// What a call does with its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Operation {
    Read,
    Write,
    Metadata,
}

impl Operation {
    /// In the order of their numbers.
    pub const ALL: [Operation; 3] = [Operation::Read, Operation::Write, Operation::Metadata];

    /// As files have it.
    pub const fn name(self) -> &'static str {
        ["read", "write", "metadata"][self as usize]
    }
}

/// A kind of call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Request {
    /// What it does.
    pub operation: Operation,
    /// Whether it goes through a buffer of the C library.
    pub is_buffered: bool,
    /// The binary logarithm of [`Request::size`].
    pub size_class: Option<u8>,
}

impl Request {
    /// One that has moved so many bytes, if it is of a kind that moves any.
    #[inline]
    pub fn new(operation: Operation, is_buffered: bool, bytes: Option<u64>) -> Request {
        let class = |bytes: u64| (u64::BITS - bytes.saturating_sub(1).leading_zeros()).min(u64::BITS - 1) as u8;
        Request { operation, is_buffered, size_class: bytes.map(class) }
    }

    /// The least power of two that is not below its bytes.
    pub fn size(self) -> Option<u64> {
        self.size_class.map(|class| 1 << class)
    }

    /// `stdio` or `posix`.
    pub const fn interface(is_buffered: bool) -> &'static str {
        if is_buffered { "stdio" } else { "posix" }
    }
}

/// The sums of some calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// How many there were.
    pub calls: u64,
    /// What they have moved.
    pub bytes: u64,
    /// How long they took, in a unit of the caller's choice.
    pub time: u64,
}

impl Counts {
    /// Adds others.
    #[inline]
    pub fn add(&mut self, other: Counts) {
        self.calls = self.calls.saturating_add(other.calls);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.time = self.time.saturating_add(other.time);
    }

    fn sum(all: impl Iterator<Item = Counts>) -> Counts {
        let mut sum = Counts::default();
        all.for_each(|counts| sum.add(counts));
        sum
    }
}

type Rows<Caller> = HashMap<(Caller, Request), Counts>;
/// A path, with the sums of all its rows.
type Weighed = (Vec<u8>, Counts);

/// Rows by file, caller and kind of call. The default `Caller` is one that is not known.
#[derive(Clone, Debug)]
pub struct Files<Caller> {
    /// How many files [`Files::limited`] leaves their names.
    pub limit: usize,
    by_path: HashMap<Vec<u8>, Rows<Caller>>,
    rows: usize,
    /// With calls of many sizes, even rows without a caller can be too many. The next cut waits until they double.
    rows_after_cut: usize,
}

/// The default of the limit on files.
pub const USUAL_LIMIT: usize = 1000;
/// What the path of a folder's sum ends with.
const OTHERS: &[u8] = b"/*";
/// So many rows keep their caller, or so many for each file if that is more.
const MOST_ROWS: (usize, usize) = (50_000, 8);

/// The sum for the folder that has a file, or that has a sum's own folder.
fn sum_above(path: &[u8]) -> Vec<u8> {
    let inner = path.strip_suffix(OTHERS).unwrap_or(path);
    [&inner[..inner.iter().rposition(|&byte| byte == b'/').unwrap_or(0)], OTHERS].concat()
}

fn is_of_kernel(path: &[u8]) -> bool {
    ["/proc/", "/sys/", "/dev/"].iter().any(|start| path.starts_with(start.as_bytes()))
        && !path.starts_with(b"/dev/shm/")
}

/// All but the `count` that matter most. Those are in turn the next by bytes, by calls and by time. Time counts only from
/// a hundredth of all, so that chance has no say, and ranks that do the same choose the same.
fn beyond(count: usize, mut all: Vec<Weighed>) -> Vec<Weighed> {
    if all.len() <= count {
        return Vec::new();
    }
    all.sort_unstable_by(|(one, a), (other, b)| (b.bytes, b.calls, one).cmp(&(a.bytes, a.calls, other)));
    let mut by_calls = Vec::from_iter(0..all.len());
    by_calls.sort_by_key(|&position| Reverse(all[position].1.calls));
    let least_time = Counts::sum(all.iter().map(|(_, counts)| *counts)).time / 100;
    let mut by_time = Vec::from_iter((0..all.len()).filter(|&position| all[position].1.time > least_time));
    by_time.sort_by_key(|&position| Reverse(all[position].1.time));
    let in_turn = (0..all.len()).flat_map(|rank| [Some(rank), Some(by_calls[rank]), by_time.get(rank).copied()]);
    let mut is_kept = vec![false; all.len()];
    in_turn.flatten().filter(|&position| !std::mem::replace(&mut is_kept[position], true)).take(count).for_each(drop);
    all.into_iter().zip(is_kept).filter_map(|(file, is_kept)| (!is_kept).then_some(file)).collect()
}

impl<Caller: Copy + Default + Ord + Hash> Files<Caller> {
    /// One without rows.
    pub fn new(limit: usize) -> Self {
        Files { limit, by_path: HashMap::new(), rows: 0, rows_after_cut: 0 }
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.by_path.is_empty()
    }

    /// Adds calls. Until the end it keeps many more files than its limit, since any of them may yet come to matter.
    pub fn add(&mut self, path: &[u8], caller: Caller, request: Request, counts: Counts) {
        let rows = self.by_path.entry_ref(path).or_default();
        let before = rows.len();
        rows.entry((caller, request)).or_default().add(counts);
        self.rows += rows.len() - before;
        let candidates = self.limit.max(USUAL_LIMIT).saturating_mul(8);
        if self.by_path.len() / 2 > candidates {
            self.keep_files(candidates);
        }
        if self.rows / 2 > self.most_rows().max(self.rows_after_cut) {
            self.keep_callers();
        }
    }

    /// Moves all of another here.
    pub fn take_from(&mut self, other: &mut Self) {
        let other = std::mem::replace(other, Files::new(other.limit));
        for (path, rows) in other.by_path {
            rows.into_iter().for_each(|((caller, request), counts)| self.add(&path, caller, request, counts));
        }
    }

    /// All rows within the limit, sorted by path.
    pub fn limited(mut self) -> impl Iterator<Item = (Vec<u8>, Vec<(Caller, Request, Counts)>)> {
        self.keep_files(self.limit);
        self.keep_callers();
        let mut files = Vec::from_iter(self.by_path);
        files.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        files.into_iter().map(|(path, rows)| {
            let mut rows = Vec::from_iter(rows.into_iter().map(|((caller, request), sums)| (caller, request, sums)));
            rows.sort_unstable_by_key(|&(caller, request, _)| (caller, request));
            (path, rows)
        })
    }

    /// The files, or else the sums of folders. A name such as `(pipe)` is neither, and there are few of those.
    fn weighed(&self, of_folders: bool) -> Vec<Weighed> {
        let paths =
            self.by_path.iter().filter(|(path, _)| path.starts_with(b"/") && path.ends_with(OTHERS) == of_folders);
        paths.map(|(path, rows)| (path.clone(), Counts::sum(rows.values().copied()))).collect()
    }

    fn move_up(&mut self, path: &[u8]) {
        let Some(rows) = self.by_path.remove(path) else { return };
        let sum = self.by_path.entry(sum_above(path)).or_default();
        self.rows -= rows.len() + sum.len();
        rows.into_iter().for_each(|(key, counts)| sum.entry(key).or_default().add(counts));
        self.rows += sum.len();
    }

    /// The kernel's files, and names that nothing was read from or written to, get a tenth and the room that is left.
    fn keep_files(&mut self, count: usize) {
        let (minor, major): (Vec<_>, Vec<_>) =
            self.weighed(false).into_iter().partition(|(path, counts)| counts.bytes == 0 || is_of_kernel(path));
        let of_minor = (count / 10).max(count.saturating_sub(major.len())).min(minor.len());
        for (path, _) in beyond(of_minor, minor).into_iter().chain(beyond(count - of_minor, major)) {
            self.move_up(&path);
        }
        self.keep_folders((count / 10).max(2));
    }

    /// The kernel's folders give way first. Of the others, the half that matters most stays in place.
    fn keep_folders(&mut self, count: usize) {
        let split = |files: &Self| -> (Vec<_>, Vec<_>) {
            files.weighed(true).into_iter().partition(|(path, _)| is_of_kernel(path))
        };
        let (of_kernel, _) = split(self);
        self.move_up_until(count, of_kernel, 2);
        let (of_kernel, others) = split(self);
        self.move_up_until(count, [of_kernel, beyond(count / 2, others)].concat(), 1);
    }

    /// Moves some sums up, the deepest first, until there are only `count` in all or they have `least_depth` slashes.
    fn move_up_until(&mut self, count: usize, folders: Vec<Weighed>, least_depth: usize) {
        let depth = |path: &[u8]| path.iter().filter(|&&byte| byte == b'/').count();
        let mut present = self.by_path.keys().filter(|path| path.ends_with(OTHERS)).count();
        let mut by_depth = Vec::<Vec<Vec<u8>>>::new();
        for (path, _) in folders {
            by_depth.resize_with(by_depth.len().max(depth(&path)), Vec::new);
            by_depth[depth(&path) - 1].push(path);
        }
        while by_depth.len() > least_depth
            && present > count
            && let [.., above, deepest] = &mut by_depth[..]
        {
            for path in &*deepest {
                let sum = sum_above(path);
                if self.by_path.contains_key(&sum) {
                    present -= 1;
                } else {
                    above.push(sum);
                }
                self.move_up(path);
            }
            by_depth.pop();
        }
    }

    fn most_rows(&self) -> usize {
        MOST_ROWS.0.max(MOST_ROWS.1 * self.by_path.len())
    }

    /// Beyond the most rows, those with the least time lose their caller.
    fn keep_callers(&mut self) {
        let count = self.most_rows();
        if self.rows <= count {
            return;
        }
        let mut times = Vec::from_iter(self.by_path.values().flat_map(|rows| rows.values().map(|counts| counts.time)));
        let (_, &mut bar, _) = times.select_nth_unstable_by_key(count, |&time| Reverse(time));
        for rows in self.by_path.values_mut() {
            for ((_, request), counts) in Vec::from_iter(rows.extract_if(|_, counts| counts.time <= bar)) {
                rows.entry((Caller::default(), request)).or_default().add(counts);
            }
            rows.shrink_to_fit();
        }
        self.rows = self.by_path.values().map(HashMap::len).sum();
        self.rows_after_cut = self.rows;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn write(files: &mut Files<u32>, path: &str, caller: u32, calls: u64, bytes: u64) {
        let request = Request::new(Operation::Write, false, Some(bytes / calls));
        files.add(path.as_bytes(), caller, request, Counts { calls, bytes, time: calls });
    }

    fn sums(files: Files<u32>) -> Vec<(String, u64)> {
        let bytes = |rows: Vec<(u32, Request, Counts)>| rows.iter().map(|(.., counts)| counts.bytes).sum();
        files.limited().map(|(path, rows)| (String::from_utf8_lossy(&path).into_owned(), bytes(rows))).collect()
    }

    #[test]
    fn a_size_is_the_next_power_of_two() {
        let sizes = [0, 1, 2, 3, 8, 9, u64::MAX].map(|bytes| Request::new(Operation::Read, false, Some(bytes)).size());
        assert_eq!(sizes, [1, 1, 2, 4, 8, 16, 1 << 63].map(Some));
    }

    #[test]
    fn the_files_that_matter_keep_their_names_among_very_many() {
        let mut files = Files::new(2);
        write(&mut files, "/run/busy", 0, 500, 500);
        (0..40_000).for_each(|number| write(&mut files, &format!("/lib/{}/{number}", number / 4), 0, 1, 1000));
        write(&mut files, "/dev/zero", 0, 9000, 1 << 30);
        write(&mut files, "/run/large", 0, 1, 1 << 20);
        write(&mut files, "(pipe)", 0, 1, 1);
        assert!(files.by_path.len() <= 16_001);
        let expected =
            [("(pipe)", 1), ("/dev/*", 1 << 30), ("/lib/*", 40_000_000), ("/run/busy", 500), ("/run/large", 1 << 20)];
        assert_eq!(sums(files), expected.map(|(path, bytes)| (path.to_owned(), bytes)));
    }

    #[test]
    fn the_kernels_folders_do_not_push_the_programs_up() {
        let mut files = Files::new(0);
        (0..50).for_each(|number| write(&mut files, &format!("/sys/{number}/size"), 0, 9, 900));
        write(&mut files, "/home/case/parts/1", 0, 1, 5);
        assert_eq!(sums(files), [("/home/case/parts/*".to_owned(), 5), ("/sys/*".to_owned(), 45_000)]);
    }

    #[test]
    fn very_many_callers_take_bounded_room() {
        let mut files = Files::new(2);
        write(&mut files, "/a", 7, 100, 100);
        (10..120_000).for_each(|caller| write(&mut files, "/a", caller, 1, 1));
        let (_, rows) = files.limited().next().unwrap();
        assert!(
            rows.len() <= MOST_ROWS.0 && rows.iter().any(|(caller, _, counts)| (*caller, counts.calls) == (7, 100))
        );
        assert_eq!(rows.iter().map(|(.., counts)| counts.calls).sum::<u64>(), 120_090);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]
        #[test]
        fn the_limit_holds_and_no_byte_is_lost_or_misplaced(
            calls in prop::collection::vec(("(/[a-c*]){1,5}", 0..99_u64), 0..120),
            limit in 0..60_usize,
        ) {
            let mut files = Files::new(limit);
            calls.iter().for_each(|(path, bytes)| write(&mut files, path, 0, 1, *bytes));
            let of = |is_wanted: &dyn Fn(&str) -> bool| calls.iter().filter(|call| is_wanted(&call.0)).map(|call| call.1).sum::<u64>();
            let sums = sums(files);
            prop_assert_eq!(sums.iter().map(|(_, bytes)| bytes).sum::<u64>(), of(&|_| true));
            let (folders, named): (Vec<_>, Vec<_>) = sums.iter().partition(|(path, _)| path.ends_with("/*"));
            prop_assert!(named.len() <= limit && folders.len() <= (limit / 10).max(2));
            prop_assert!(named.iter().all(|(path, bytes)| *bytes == of(&|own| own == path)));
            prop_assert!(folders.iter().all(|(path, bytes)| *bytes <= of(&|own| own.starts_with(&path[..path.len() - 1]))));
        }
    }
}
