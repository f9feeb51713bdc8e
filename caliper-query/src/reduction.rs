//! The tree along which processes merge their results.

/// A process in a 4-nomial tree with 0 at the root. It and those below it have consecutive numbers, so merging its
/// children in turn keeps the order of the processes.
///
/// Three processes in four are leaves, which merge nothing. Two levels of a binomial tree would cost the root two imports
/// and have it wait for two exports, where one of these has three imports and one export.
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
        // That clears the lowest digit in base 4 that is not 0.
        (self.rank > 0).then(|| self.rank & !(3 << (self.rank.trailing_zeros() & !1)))
    }

    /// Whether it has a parent and no children.
    pub fn is_leaf(self) -> bool {
        self.rank > 0 && self.children().next().is_none()
    }

    /// Those whose results it gets, in order.
    pub fn children(self) -> impl Iterator<Item = u32> {
        let steps = (0..self.rank.trailing_zeros() / 2).flat_map(|level| [1, 2, 3].map(|digit| digit << (2 * level)));
        steps.map(move |step: u32| self.rank + step).take_while(move |&child| child < self.size)
    }
}
