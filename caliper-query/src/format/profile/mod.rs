//! Rows of any recipe as one tree of regions, with the inclusive and the own value of one metric.

mod column;
mod profiler;

pub use profiler::Profiler;

/// A place in the tree.
#[derive(Clone, Debug, Default)]
pub struct Region {
    /// The number of the one around it, which is less than its own.
    pub parent: usize,
    /// Its name.
    pub name: String,
    /// Whether it is there only for those inside it, as when LIMIT has left it out.
    pub is_left_out: bool,
}

/// Each list has an item for each region. Number 0 is the whole.
#[derive(Debug, Default)]
pub struct Profile {
    /// The tree.
    pub regions: Vec<Region>,
    /// The title of the metric, unless there is none and records are counted.
    pub metric: Option<String>,
    /// Whether the values are seconds.
    pub is_time: bool,
    /// With the regions inside. For several ranks it is their mean.
    pub total: Vec<f64>,
    /// Without those.
    pub own: Vec<f64>,
    /// The least and the greatest of the ranks' totals, if they differ anywhere.
    pub spread: Option<[Vec<f64>; 2]>,
    /// The rank, if the rows name just one.
    pub rank: Option<i64>,
    /// The other metrics, with their titles. One that a region lacks is NaN.
    pub others: Vec<(String, Vec<f64>)>,
}

impl Profile {
    /// The numbers of a region and of those around it, outermost first.
    pub fn path(&self, region: usize) -> Vec<usize> {
        let mut path: Vec<_> = std::iter::successors(Some(region), |&inner| Some(self.regions[inner].parent))
            .take_while(|&outer| outer > 0)
            .collect();
        path.reverse();
        path
    }

    /// Keeps only the `listed` regions and those around them, in that order. Their values stay as they are.
    pub(super) fn restrict(&mut self, listed: &[usize]) {
        self.regions[1..].iter_mut().for_each(|region| region.is_left_out = true);
        let (mut kept, mut numbers) = (vec![0], vec![0; self.regions.len()]);
        for &region in listed {
            self.regions[region].is_left_out = false;
            let (first, outward) =
                (kept.len(), std::iter::successors(Some(region), |&inner| Some(self.regions[inner].parent)));
            kept.extend(outward.take_while(|&outer| outer > 0 && numbers[outer] == 0));
            kept[first..].reverse();
            (first..kept.len()).for_each(|number| numbers[kept[number]] = number);
        }
        let renumbered = |region: &Region| Region { parent: numbers[region.parent], ..region.clone() };
        self.regions = kept.iter().map(|&number| renumbered(&self.regions[number])).collect();
        let lists = [&mut self.total, &mut self.own].into_iter().chain(self.spread.iter_mut().flatten());
        for values in lists.chain(self.others.iter_mut().map(|(_, values)| values)) {
            *values = kept.iter().map(|&number| values[number]).collect();
        }
    }
}
