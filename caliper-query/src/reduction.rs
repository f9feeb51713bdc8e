//! The tree along which processes merge their results.

/// A process in a binomial tree with 0 at the root. It and those below it have consecutive numbers, so merging its
/// children in turn keeps the order of the processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// Its number.
    pub rank: u32,
    /// How many processes there are.
    pub size: u32,
}

impl Position {
    /// The one that gets its result.
    pub fn parent(self) -> Option<u32> {
        self.rank.checked_sub(1).map(|before| self.rank & before)
    }

    /// Those whose results it gets, in order.
    pub fn children(self) -> impl Iterator<Item = u32> {
        (0..self.rank.trailing_zeros())
            .map(move |level| self.rank + (1 << level))
            .take_while(move |&child| child < self.size)
    }
}
