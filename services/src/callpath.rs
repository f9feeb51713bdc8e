//! The callpath service: the call stack of each snapshot. Its addresses get their names at a flush.
//!
//! `CALI_CALLPATH_SKIP_FRAMES` counts the frames that LLNL Caliper has, so that a number that was tuned for it keeps
//! the same frames of the program. Ours are others, and their number changes with the build.

use caliper_core::{
    Amender, Attribute, CallContext, Declaration, Flush, Moment, Node, Service, Setup, ThreadService, settings,
};
use caliper_format::{Properties, RecordBuf, Type, Value};

use crate::ServiceSpec;
use crate::code::headers::{self, Approach};
use crate::code::memory::OwnStack;
use crate::code::own;
use crate::code::placeless::{self, Reason};
use crate::code::unwind::{Rules, callee_before};
use crate::symbollookup::{Translation, address_attribute};

settings! { SETTINGS:
    USE_NAME = "CALI_CALLPATH_USE_NAME", "false", "Adds the functions' names as callpath.regname.";
    USE_ADDRESS = "CALI_CALLPATH_USE_ADDRESS", "true", "Writes callpath.address.";
    SKIP_FRAMES = "CALI_CALLPATH_SKIP_FRAMES", "0", "How many of the innermost frames are left out. As in LLNL Caliper, the first 4 of a mark or a hook are the library's.";
    SKIP_INTERNAL = "CALI_CALLPATH_SKIP_INTERNAL", "true", "Leaves out the frames of this library.";
    SAMPLES_ONLY = "CALI_CALLPATH_SAMPLES_ONLY", "false", "Gives a call stack only to samples, so that marks cost no more than without it.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "callpath",
    description: "Adds the call stack as callpath.address, outermost first, up to 1,024 frames.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

pub(crate) const ADDRESS: &str = "callpath.address";
pub(crate) const NAME: &str = "callpath.regname";

/// How many frames an optimised LLNL Caliper has between a mark or a hooked call and its call path.
const USUAL_DEPTH: usize = 4;
/// The same for a sample of libpfm, which it takes in a signal handler. The path of the sampler's starts at the sample.
const COUNTER_SAMPLE_DEPTH: usize = 3;

/// The same for what enters by a function here. Where one serves several of LLNL's, the deepest counts, so that no
/// frame of the program is lost: `cali_begin_int` is also the iteration of a `cali::Loop`.
fn depth_of(entry: &str) -> usize {
    match entry {
        "cali_impl_push_replacing" => 1,
        "cali_push_snapshot" | "cali_channel_push_snapshot" | "cali_channel_pull_snapshot" => 2,
        "cali_impl_caliper_begin" | "cali_impl_caliper_set" | "cali_impl_caliper_end" | "cali_impl_end_value" => 3,
        "cali_impl_async_begin" | "cali_impl_async_end" => 3,
        "cali_begin_int" | "cali_impl_begin_string" | "cali_impl_begin_value" | "cali_impl_set_value" => 5,
        _ if headers::is_of_fortran_module(entry) => 5 + usize::from(entry.contains("scopeannotation_begin")),
        _ => USUAL_DEPTH,
    }
}

#[derive(Clone, Copy)]
struct Callpath {
    address: &'static Attribute,
    name: Option<&'static Attribute>,
    keeps_address: bool,
    skipped: usize,
    skips_internal: bool,
    samples_only: bool,
    sample_depth: usize,
    approach: &'static Approach,
}

/// Whether a channel's call paths leave the library's frames out.
pub(crate) fn skips_internal(setup: &Setup<'_>) -> bool {
    setup.settings.flag(&SKIP_INTERNAL)
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (runtime, settings) = (setup.runtime, setup.settings);
    crate::code::keep_addresses_unique(runtime)?;
    own::find();
    let name = || runtime.tree.create_attribute(NAME.as_bytes(), Type::String, Properties::SKIP_EVENTS, &[]);
    Ok(Box::new(Callpath {
        address: address_attribute(runtime, ADDRESS, Properties::DEFAULT),
        name: settings.flag(&USE_NAME).then(name),
        keeps_address: settings.flag(&USE_ADDRESS),
        skipped: settings.number(&SKIP_FRAMES),
        skips_internal: skips_internal(setup),
        samples_only: settings.flag(&SAMPLES_ONLY),
        sample_depth: if crate::sampler::SPEC.is_in(setup) { 0 } else { COUNTER_SAMPLE_DEPTH },
        approach: Approach::find(),
    }))
}

impl Service for Callpath {
    fn declare(&self) -> Declaration {
        Declaration { measures: !self.samples_only, ..Declaration::default() }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Walker {
            service: *self,
            rules: None,
            memory: OwnStack::default(),
            stack: Vec::new(),
            last: Vec::new(),
        }))
    }

    fn amender<'a>(&'a self, flush: &'a Flush<'_>) -> Option<Amender<'a>> {
        let (tree, mut translation) = (flush.runtime.tree, Translation::new(flush));
        let amend = move |record: &mut RecordBuf| {
            let Some(position) = record.nodes.iter().position(|&id| tree.get(id).attribute == self.address.id()) else {
                return;
            };
            let names = self.name.and_then(|name| {
                translation.of_branch(record, record.nodes[position], self.address, |outer, meaning| {
                    let add = |outer, function: &str| Some(tree.child(outer, name.id(), function.into()));
                    meaning.places.iter().fold(outer, |outer, place| add(outer, &place.function))
                })
            });
            record.nodes.extend(names.map(|node| node.id));
            if !self.keeps_address {
                record.nodes.remove(position);
            }
        };
        (self.name.is_some() || !self.keeps_address).then(|| Box::new(amend) as _)
    }
}

struct Walker {
    service: Callpath,
    rules: Option<Box<Rules>>,
    memory: OwnStack,
    stack: Vec<u64>,
    /// The nodes of the last path, outermost first. The next mostly starts with the same.
    last: Vec<(u64, &'static Node)>,
}

impl Walker {
    /// How many of the stack's innermost frames are the library's, and how many LLNL Caliper would have in their place.
    fn frames_of_call(&mut self) -> (usize, usize) {
        let Callpath { approach, skipped, .. } = self.service;
        let inside = approach.frames_inside(&self.stack);
        // A mark jumps on from its entry, so only the instruction that called it tells which that was.
        let calls = self.stack.iter().take(inside + 1).filter(|&&pc| skipped > 0 && !own::contains(pc));
        let callees = calls.filter_map(|pc| callee_before(pc + 1, &mut self.memory).flatten());
        (inside, callees.flat_map(|callee| approach.entries_at(callee)).map(depth_of).max().unwrap_or(USUAL_DEPTH))
    }

    /// The same for a sample, in which a [`Reason`] stands for the library's frames unless they are wanted.
    fn frames_of_sample(&mut self) -> (usize, usize) {
        let reason = self.stack.first().copied().filter(|&pc| placeless::name(pc).is_some());
        let start = usize::from(reason.is_some());
        match start + self.service.approach.frames_inside(&self.stack[start..]) {
            0 => (0, self.service.sample_depth),
            inside if !self.service.skips_internal => (inside, USUAL_DEPTH),
            inside => {
                self.stack.splice(..inside, [reason.unwrap_or(Reason::Library.address())]);
                (1, USUAL_DEPTH)
            }
        }
    }

    /// Takes the frames that are not wanted out of the stack.
    fn trim(&mut self, is_sample: bool) {
        let Callpath { skipped, skips_internal, .. } = self.service;
        let (inside, depth) = if is_sample { self.frames_of_sample() } else { self.frames_of_call() };
        let left_out = match skipped.checked_sub(depth) {
            Some(of_program) => inside.saturating_add(of_program),
            None if skips_internal && !is_sample => inside,
            None if skipped == 0 => 0,
            None => inside.saturating_sub(depth - skipped),
        };
        self.stack.drain(..left_out.min(self.stack.len()));
        if skips_internal {
            self.stack.retain(|&pc| !own::contains(pc));
        }
    }
}

impl ThreadService for Walker {
    fn measure(&mut self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        self.stack.clear();
        match moment.sample {
            Some(sample) => self.stack.extend(&sample.stack),
            None if self.service.samples_only => return,
            None if moment.context == CallContext::Visitor => {}
            None => self.rules.get_or_insert_with(Rules::boxed).walk_own(&mut self.memory, |pc| self.stack.push(pc)),
        }
        self.trim(moment.sample.is_some());
        let mut tip = None;
        for (depth, &pc) in self.stack.iter().rev().enumerate() {
            if self.last.get(depth).is_none_or(|(known, _)| *known != pc) {
                self.last.truncate(depth);
                self.last.push((
                    pc,
                    moment.nodes.child(moment.runtime.tree, tip, self.service.address.id(), Value::Addr(pc)),
                ));
            }
            tip = Some(self.last[depth].1);
        }
        snapshot.nodes.extend(tip.map(|node| node.id));
    }
}
