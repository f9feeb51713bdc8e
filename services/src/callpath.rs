//! The callpath service: the call stack of each snapshot. Its addresses get their names at a flush.

use caliper_core::{Amender, Attribute, CallContext, Flush, Moment, Node, Service, Setup, ThreadService, settings};
use caliper_format::{Properties, RecordBuf, Type, Value};

use crate::ServiceSpec;
use crate::code::memory::OwnStack;
use crate::code::own;
use crate::code::unwind::Rules;
use crate::symbollookup::{Translation, address_attribute};

settings! { SETTINGS:
    USE_NAME = "CALI_CALLPATH_USE_NAME", "false", "Adds the functions' names as callpath.regname.";
    USE_ADDRESS = "CALI_CALLPATH_USE_ADDRESS", "true", "Writes callpath.address.";
    SKIP_FRAMES = "CALI_CALLPATH_SKIP_FRAMES", "0", "How many of the innermost frames are left out.";
    SKIP_INTERNAL = "CALI_CALLPATH_SKIP_INTERNAL", "true", "Leaves out the frames of this library.";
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

#[derive(Clone, Copy)]
struct Callpath {
    address: &'static Attribute,
    name: Option<&'static Attribute>,
    keeps_address: bool,
    skipped: usize,
    skips_internal: bool,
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
    }))
}

impl Service for Callpath {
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
                translation.of_branch(record.nodes[position], self.address, |outer, meaning| {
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

impl ThreadService for Walker {
    fn measure(&mut self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        self.stack.clear();
        match moment.sample {
            Some(sample) => self.stack.extend(&sample.stack),
            None if moment.context == CallContext::Visitor => {}
            None => self.rules.get_or_insert_with(Rules::boxed).walk_own(&mut self.memory, |pc| self.stack.push(pc)),
        }
        if self.service.skips_internal {
            self.stack.retain(|&pc| !own::contains(pc));
        }
        let mut tip = None;
        for (depth, &pc) in self.stack.iter().skip(self.service.skipped).rev().enumerate() {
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
