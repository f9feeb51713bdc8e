//! Pairs begins with ends, so that slices nest whatever a trace lacks.
//!
//! - An end without a begin gets one where its region first shows in the context of records. A first pass finds those.
//! - A region that has left the context without an end is closed there.
//! - An end with others open inside it cuts them in two.

use hashbrown::HashMap;

/// Beyond so many ends without a begin on one track, each gives a slice of no length.
const MOST_OPENINGS: usize = 100_000;

/// What begins or ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Item {
    pub name: u32,
    /// Whether records have it in their context while it is open.
    pub is_region: bool,
}

/// The regions that a record was taken in.
pub(super) trait Context {
    /// Whether this one is the innermost. It is asked for nearly every record.
    fn is_innermost(&mut self, name: u32) -> bool;
    /// Outermost first.
    fn path(&mut self) -> Vec<u32>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Begin {
        name: u32,
        is_own: bool,
    },
    /// `is_own` says that it is the record's own event, and not one that the trace lacks.
    End {
        name: u32,
        began: u64,
        is_own: bool,
    },
}

/// The open slices of one track.
#[derive(Debug, Default)]
pub(super) struct Stack {
    open: Vec<(Item, u64)>,
    /// Whether the trace has shown that it has contexts.
    has_context: bool,
    /// The regions around all slices, each with the number of the record from which on it has been there.
    base: Vec<(u32, u64)>,
    /// By name: the number of the record after the latest end without a begin.
    orphans: HashMap<u32, u64>,
    /// The begins that the trace lacks, with the numbers of the records that they belong before, in the order of their ends.
    pub openings: Vec<(u64, Item)>,
}

impl Stack {
    pub fn innermost(&self) -> Option<(Item, u64)> {
        self.open.last().copied()
    }

    pub fn find(&self, is_wanted: impl Fn(u32) -> bool) -> Option<Item> {
        self.open.iter().map(|(item, _)| *item).rfind(|item| is_wanted(item.name))
    }

    #[inline]
    pub fn push(&mut self, item: Item, time: u64, is_own: bool, steps: &mut Vec<Step>) {
        self.open.push((item, time));
        steps.push(Step::Begin { name: item.name, is_own });
    }

    /// Closes all but `depth` slices.
    pub fn close(&mut self, depth: usize, steps: &mut Vec<Step>) {
        steps.extend(self.open.drain(depth..).rev().map(|(item, began)| Step::End {
            name: item.name,
            began,
            is_own: false,
        }));
    }

    #[inline]
    fn follow(&mut self, number: u64, context: &mut impl Context, steps: &mut Vec<Step>) {
        let innermost = self.open.iter().rfind(|(item, _)| item.is_region);
        if self.has_context && innermost.is_some_and(|(item, _)| !context.is_innermost(item.name)) {
            let path = context.path();
            while let Some(depth) = self.open.iter().rposition(|(item, _)| item.is_region)
                && !path.contains(&self.open[depth].0.name)
            {
                self.close(depth, steps);
            }
        }
        if self.open.is_empty() {
            let path = context.path();
            let same = self.base.iter().zip(&path).take_while(|((known, _), name)| known == *name).count();
            self.base.truncate(same);
            self.base.extend(path[same..].iter().map(|&name| (name, number)));
        }
    }

    #[inline]
    pub fn begin(&mut self, item: Item, number: u64, time: u64, context: &mut impl Context, steps: &mut Vec<Step>) {
        self.follow(number, context, steps);
        self.push(item, time, true, steps);
    }

    #[inline]
    pub fn end(&mut self, item: Item, number: u64, time: u64, context: &mut impl Context, steps: &mut Vec<Step>) {
        self.has_context = self.has_context || item.is_region && context.is_innermost(item.name);
        match self.open.pop_if(|(open, _)| open.name == item.name) {
            Some((_, began)) => steps.push(Step::End { name: item.name, began, is_own: true }),
            None => self.end_out_of_turn(item, number, time, context, steps),
        }
    }

    #[cold]
    fn end_out_of_turn(
        &mut self,
        item: Item,
        number: u64,
        time: u64,
        context: &mut impl Context,
        steps: &mut Vec<Step>,
    ) {
        self.follow(number, context, steps);
        let Some(depth) = self.open.iter().rposition(|(open, _)| open.name == item.name) else {
            if self.open.is_empty() && self.openings.len() < MOST_OPENINGS {
                let own = self.base.iter().rposition(|(name, _)| *name == item.name);
                let since = own.map_or(self.base.last(), |own| self.base.get(own)).map_or(0, |(_, since)| *since);
                let earlier = self.orphans.insert(item.name, number + 1).filter(|_| own.is_none());
                self.openings.push((since.max(earlier.unwrap_or(0)), item));
                if let Some(own) = own {
                    _ = self.base.remove(own);
                }
            }
            return steps.extend([
                Step::Begin { name: item.name, is_own: false },
                Step::End { name: item.name, began: time, is_own: true },
            ]);
        };
        let inside: Vec<_> = self.open[depth + 1..].iter().map(|(item, _)| *item).collect();
        self.close(depth + 1, steps);
        steps.extend(self.open.pop().map(|(_, began)| Step::End { name: item.name, began, is_own: true }));
        inside.into_iter().for_each(|item| self.push(item, time, false, steps));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    impl Context for Vec<u32> {
        fn is_innermost(&mut self, name: u32) -> bool {
            self.last() == Some(&name)
        }

        fn path(&mut self) -> Vec<u32> {
            self.clone()
        }
    }

    /// Whether it is a begin, its name, and its context. Its time is its position.
    type Event = (bool, u32, Vec<u32>);

    /// The slices as (name, begin, end), after a check that they nest.
    fn slices(events: &[Event]) -> Vec<(u32, u64, u64)> {
        let pass = |openings: &[(u64, Item)]| {
            let (mut stack, mut all) = (Stack::default(), Vec::new());
            for (number, (is_begin, name, context)) in (0..).zip(events) {
                let (item, mut steps) = (Item { name: *name, is_region: true }, Vec::new());
                let due = openings.iter().rev().filter(|(since, _)| *since == number);
                due.for_each(|(_, item)| stack.push(*item, number, false, &mut steps));
                [Stack::end, Stack::begin][usize::from(*is_begin)](
                    &mut stack,
                    item,
                    number,
                    number,
                    &mut context.clone(),
                    &mut steps,
                );
                all.extend(steps.into_iter().map(|step| (number, step)));
            }
            let mut steps = Vec::new();
            stack.close(0, &mut steps);
            all.extend(steps.into_iter().map(|step| (events.len() as u64 - 1, step)));
            (stack.openings, all)
        };
        let (mut open, mut slices) = (Vec::new(), Vec::new());
        for (time, step) in pass(&pass(&[]).0).1 {
            match step {
                Step::Begin { name, .. } => open.push((name, time)),
                Step::End { name, began, .. } => {
                    assert_eq!(open.pop(), Some((name, began)));
                    slices.push((name, began, time));
                }
            }
        }
        assert!(open.is_empty());
        slices.sort_unstable();
        slices
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..ProptestConfig::default() })]

        #[test]
        fn a_stretch_of_a_trace_has_the_slices_of_its_events_clipped(
            moves in prop::collection::vec((any::<bool>(), 0_u32..3), 2..60), cuts: [prop::sample::Index; 2]
        ) {
            let (mut events, mut open, mut whole) = (Vec::new(), Vec::<(u32, u64)>::new(), Vec::new());
            for (time, (wants_end, name)) in (0..).zip(moves) {
                let context = open.iter().map(|(name, _)| *name).collect();
                match open.pop_if(|_| wants_end) {
                    Some((name, began)) => {
                        whole.push((name, began, time));
                        events.push((false, name, context));
                    }
                    None => {
                        open.push((name, time));
                        events.push((true, name, context));
                    }
                }
            }
            whole.extend(open.into_iter().map(|(name, began)| (name, began, u64::MAX)));
            let cuts = cuts.map(|cut| cut.index(events.len()) as u64);
            let kept = cuts[0].min(cuts[1])..=cuts[0].max(cuts[1]);
            let clip = |time: u64| time.clamp(*kept.start(), *kept.end()) - kept.start();
            let seen = whole.into_iter().filter(|(_, began, ended)| kept.contains(began) || kept.contains(ended));
            let mut expected: Vec<_> = seen.map(|(name, began, ended)| (name, clip(began), clip(ended))).collect();
            expected.sort_unstable();
            prop_assert_eq!(slices(&events[*kept.start() as usize..=*kept.end() as usize]), expected);
        }

        #[test]
        fn any_events_nest_and_each_has_a_slice(
            events in prop::collection::vec((any::<bool>(), 0_u32..4, prop::collection::vec(0_u32..4, 0..3)), 1..40)
        ) {
            let slices = slices(&events);
            for (time, (is_begin, name, _)) in (0..).zip(&events) {
                prop_assert!(slices.iter().any(|&(own, began, ended)| own == *name && time == [ended, began][usize::from(*is_begin)]));
            }
        }
    }
}
