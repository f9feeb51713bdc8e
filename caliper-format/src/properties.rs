//! The flags that say how an attribute is stored and treated.

use std::ops::BitOr;

/// Whose blackboard holds an attribute's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// One value for all threads.
    Process,
    /// A value for each thread.
    Thread,
}

/// An attribute's flags, with the bits of the C API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Properties(pub u32);

impl Properties {
    /// No flag.
    pub const DEFAULT: Self = Self(0);
    /// Records hold the value itself, not a node of the tree.
    pub const AS_VALUE: Self = Self(1);
    /// Carried in files for older releases; it changes nothing in Caliper 2.10 and later.
    pub const NO_MERGE: Self = Self(2);
    /// See [`Scope::Process`].
    pub const PROCESS: Self = Self(12);
    /// See [`Scope::Thread`].
    pub const THREAD: Self = Self(20);
    /// A task's values are those of the thread that runs it.
    pub const TASK: Self = Self(24);
    /// Changes trigger no snapshot.
    pub const SKIP_EVENTS: Self = Self(64);
    /// Snapshots leave the attribute out.
    pub const HIDDEN: Self = Self(128);
    /// The values are regions: together with those of other nested attributes they form the path.
    pub const NESTED: Self = Self(256);
    /// The value describes the whole run.
    pub const GLOBAL: Self = Self(512);
    /// The values begin and end independently of regions.
    pub const UNALIGNED: Self = Self(1024);
    /// The `aggregate` service keeps statistics of the values.
    pub const AGGREGATABLE: Self = Self(2048);
    /// Those of an attribute that only describes others.
    pub const KEY: Self = Self(Self::SKIP_EVENTS.0 | Self::HIDDEN.0);
    /// The bits that hold the scope.
    pub const SCOPE_MASK: Self = Self(60);
    const LEVEL_MASK: Self = Self(0x70000);

    /// Each name, its bits, and the field that they lie in.
    fn named() -> impl Iterator<Item = (&'static str, Self, Self)> {
        let flag = |name, bits| (name, bits, bits);
        let scope = |name, bits| (name, bits, Self::SCOPE_MASK);
        let levels = ["level_0", "level_1", "level_2", "level_3", "level_4", "level_5", "level_6", "level_7"];
        let others = [
            flag("default", Self::DEFAULT),
            flag("asvalue", Self::AS_VALUE),
            flag("nomerge", Self::NO_MERGE),
            scope("process_scope", Self::PROCESS),
            scope("thread_scope", Self::THREAD),
            scope("task_scope", Self::TASK),
            flag("skip_events", Self::SKIP_EVENTS),
            flag("hidden", Self::HIDDEN),
            flag("nested", Self::NESTED),
            flag("global", Self::GLOBAL),
            flag("unaligned", Self::UNALIGNED),
            flag("aggregatable", Self::AGGREGATABLE),
        ];
        let levels = levels.into_iter().zip(0..).map(|(name, level)| (name, Self::at_level(level), Self::LEVEL_MASK));
        others.into_iter().chain(levels)
    }

    /// The property with this name, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::named().find(|(known, ..)| known.eq_ignore_ascii_case(name)).map(|(_, bits, _)| bits)
    }

    /// The names of the properties that are set.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        Self::named().filter(move |(_, bits, field)| self.0 & field.0 == bits.0).map(|(name, ..)| name)
    }

    /// The bits of a region level, from 0 to 7.
    pub const fn at_level(level: u32) -> Self {
        Self(level << 16 & Self::LEVEL_MASK.0)
    }

    /// The region level, from 0 to 7.
    pub const fn level(self) -> u32 {
        (self.0 & Self::LEVEL_MASK.0) >> 16
    }

    /// Whether all of `flags` are set.
    #[inline]
    pub const fn has(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }

    /// These properties with `flags` cleared.
    pub const fn without(self, flags: Self) -> Self {
        Self(self.0 & !flags.0)
    }

    /// The scope, if one is set.
    #[inline]
    pub const fn scope(self) -> Option<Scope> {
        match self.0 & Self::SCOPE_MASK.0 {
            0 => None,
            12 => Some(Scope::Process),
            _ => Some(Scope::Thread),
        }
    }
}

impl BitOr for Properties {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
