//! The regions of all runs in one tree, with a few sums for each. Memory does not grow with the number of runs.
//!
//! The exception is a run with a file for each rank. It is whole only once its folder has been read, and until then keeps
//! two numbers for each of its regions.

use std::path::{Path, PathBuf};

use caliper_query::Profile;
use hashbrown::HashMap;

use super::noise::Sample;
use crate::input::Source;

/// Each pair is of the base and of the new runs.
#[derive(Default)]
pub(super) struct Region {
    pub parent: usize,
    pub name: String,
    /// Of the runs that have it: their values with the regions inside.
    pub totals: [Sample; 2],
    /// The sum of their values without those.
    pub own: [f64; 2],
}

/// The sums over the ranks that have been read.
#[derive(Default)]
struct Run {
    ranks: usize,
    /// By region: the total and the own value.
    sums: HashMap<usize, [f64; 2]>,
}

/// A folder that has files of single ranks.
struct Folder {
    side: usize,
    path: PathBuf,
    runs: Vec<Run>,
    /// By rank: how many of the runs have it.
    counts: HashMap<i64, usize>,
}

#[derive(Default)]
pub(super) struct Summary {
    /// Each comes after its parent. Number 0 is the whole.
    pub regions: Vec<Region>,
    pub run_counts: [usize; 2],
    /// The title of the first file's metric, and whether that is a time.
    pub metric: (Option<String>, bool),
    by_name: HashMap<(usize, String), usize>,
    /// Those that may have more files, outermost first.
    folders: Vec<Folder>,
}

impl Summary {
    /// The numbers that a profile's regions have here.
    fn numbers(&mut self, profile: &Profile) -> Vec<usize> {
        if self.regions.is_empty() {
            self.regions.push(Region::default());
            self.metric = (profile.metric.clone(), profile.is_time);
        }
        let mut numbers = vec![0];
        for region in &profile.regions[1..] {
            let entry = self.by_name.entry((numbers[region.parent], region.name.clone()));
            numbers.push(*entry.or_insert_with_key(|(parent, name)| {
                self.regions.push(Region { parent: *parent, name: name.clone(), ..Region::default() });
                self.regions.len() - 1
            }));
        }
        numbers
    }

    fn add_run(&mut self, side: usize, values: impl Iterator<Item = (usize, [f64; 2])>) {
        self.run_counts[side] += 1;
        for (number, [total, own]) in values {
            self.regions[number].totals[side].add(total);
            self.regions[number].own[side] += own;
        }
    }

    fn close_folders(&mut self, is_done: impl Fn(&Folder) -> bool) {
        while let Some(Folder { side, runs, .. }) = self.folders.pop_if(|folder| is_done(folder)) {
            for Run { ranks, sums } in runs {
                self.add_run(side, sums.into_iter().map(|(number, sums)| (number, sums.map(|sum| sum / ranks as f64))));
            }
        }
    }

    /// Takes in a file. They must come in the order of a walk through the folders, those of the base first.
    ///
    /// The ranks of a run are no repeats. A rank's file joins the first run in its folder that lacks that rank.
    pub fn add(&mut self, side: usize, source: &Source, profile: &Profile) {
        let name = source.name();
        let path = Path::new(&name).parent().unwrap_or(Path::new(""));
        self.close_folders(|folder| folder.side != side || !path.starts_with(&folder.path));
        let pairs = profile.total.iter().zip(&profile.own).map(|(total, own)| [*total, *own]);
        let values = self.numbers(profile).into_iter().zip(pairs);
        let Some(rank) = profile.rank else { return self.add_run(side, values) };
        let mut folder = (self.folders.pop_if(|folder| folder.path == path)).unwrap_or_else(|| Folder {
            side,
            path: path.to_owned(),
            runs: Vec::new(),
            counts: HashMap::new(),
        });
        let count = folder.counts.entry(rank).or_default();
        *count += 1;
        folder.runs.resize_with(folder.runs.len().max(*count), Run::default);
        let run = &mut folder.runs[*count - 1];
        run.ranks += 1;
        for (number, [total, own]) in values {
            let sums = run.sums.entry(number).or_default();
            *sums = [sums[0] + total, sums[1] + own];
        }
        self.folders.push(folder);
    }

    /// Call it after the last file.
    pub fn finish(&mut self) {
        self.close_folders(|_| true);
    }
}
