//! The symbollookup service: at a flush, adds the function, file, line and module of each address of code.

use std::sync::Arc;

use caliper_core::settings::{Setting, split_list};
use caliper_core::{
    Amender, Attribute, Declaration, Description, Flush, Node, Runtime, Service, Setup, SharedTree, log, settings, warn,
};
use caliper_format::names::Generation;
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
use hashbrown::HashMap;

use crate::code::placeless::{self, Reason};
use crate::code::symbols::{self, Meaning, Place};
use crate::code::{headers, mpi, python};
use crate::{ServiceSpec, sampler};

settings! { SETTINGS:
    ATTRIBUTES = "CALI_SYMBOLLOOKUP_ATTRIBUTES", "", "The attributes with addresses. Without any, all that have class.symboladdress.";
    FUNCTIONS = "CALI_SYMBOLLOOKUP_LOOKUP_FUNCTIONS", "true", "Adds source.function#NAME.";
    SOURCELOC = "CALI_SYMBOLLOOKUP_LOOKUP_SOURCELOC", "true", "Adds sourceloc#NAME, which is file:line.";
    FILE = "CALI_SYMBOLLOOKUP_LOOKUP_FILE", "false", "Adds source.file#NAME. With classic names it is on, except in recipes.";
    LINE = "CALI_SYMBOLLOOKUP_LOOKUP_LINE", "false", "Adds source.line#NAME. With classic names it is on, except in recipes.";
    MODULE = "CALI_SYMBOLLOOKUP_LOOKUP_MODULE", "true", "Adds module#NAME, the path of the program or library.";
    SYSTEM_LINES = "CALI_SYMBOLLOOKUP_SYSTEM_LINES", "true",
        "Also finds the lines and inlined functions of the C and C++ libraries, if their debug files are installed.";
    PYTHON_FRAMES = "CALI_SYMBOLLOOKUP_PYTHON_FRAMES", "true",
        "Gives the call paths of sampler, heap_profile and io_profile Python's functions in place of the interpreter's own.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "symbollookup",
    description: "Adds the function, source location and module of each address of code, and the global cali.build_ids.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

/// What the attributes' names start with.
pub(crate) const FACTS: [&str; 5] = ["module", "source.file", "source.function", "source.line", "sourceloc"];

const CLASS: &[u8] = b"class.symboladdress";

/// An attribute whose values are addresses of code.
pub(crate) fn address_attribute(runtime: &Runtime, name: &str, properties: Properties) -> &'static Attribute {
    let class = runtime.tree.find_attribute(CLASS).map(|class| (class, true.into()));
    let properties = properties | Properties::SKIP_EVENTS | Properties::THREAD;
    runtime.tree.create_attribute(name.as_bytes(), Type::Addr, properties, class.as_slice())
}

/// Whether a channel's call stacks are to have Python's frames. Their addresses mean nothing without this service.
pub(crate) fn shows_python(setup: &Setup<'_>) -> bool {
    SPEC.is_in(setup) && setup.settings.flag(&PYTHON_FRAMES)
}

/// What an address is. One that stands for a [`Reason`] has that as its function and module.
fn look_up(address: u64) -> Arc<Meaning> {
    let Some(reason) = placeless::name(address) else { return symbols::look_up(address) };
    let place = Place { function: reason.into(), file: reason.into(), line: 0 };
    Arc::new(Meaning { module: reason.into(), places: vec![place] })
}

/// Which of the functions at an address is the outermost of the library's headers. The file counts only for one that
/// is inlined, since compilers give a header's lines to some instructions of the function around it.
fn first_of_headers(meaning: &Meaning) -> Option<usize> {
    let mut places = meaning.places.iter().enumerate();
    places.position(|(at, place)| headers::is_of_headers(&place.function) || at > 0 && headers::is_header(&place.file))
}

type Branch = Option<&'static Node>;

/// What a branch of addresses means.
#[derive(Clone, Copy, Default)]
struct Translated {
    branch: Branch,
    /// Whether it ends in the headers, or in a standard library that they have called. Neither is in `branch`.
    is_in_headers: bool,
}

/// Turns branches of addresses into branches of what they mean, each node once.
pub(crate) struct Translation {
    tree: &'static SharedTree,
    /// The attribute that tells a sample.
    pc: Option<NodeId>,
    /// Whether MPI's functions get the names of the standard, whatever their symbols are.
    folds_mpi: bool,
    done: HashMap<NodeId, Translated>,
}

impl Translation {
    pub fn new(flush: &Flush<'_>) -> Translation {
        symbols::prepare(flush, flush.channel.settings.flag(&SYSTEM_LINES));
        let tree = flush.runtime.tree;
        let pc = tree.find_attribute(sampler::PC.as_bytes()).map(Attribute::id);
        Translation { tree, pc, folds_mpi: flush.channel.settings.flag(&sampler::FOLD_MPI), done: HashMap::new() }
    }

    fn frame_at(&self, address: u64) -> Arc<Meaning> {
        let meaning = look_up(address);
        let Meaning { module, places } = &*meaning;
        let Some(name) = self.folds_mpi.then(|| mpi::standard_name(module, &places[0].function)).flatten() else {
            return meaning;
        };
        Arc::new(Meaning { module: module.clone(), places: vec![Place { function: name.into(), ..places[0].clone() }] })
    }

    /// What a single address is. The code of the headers is the library's, though it is compiled into the program.
    fn meaning_of(&self, address: u64) -> Arc<Meaning> {
        let meaning = self.frame_at(address);
        if first_of_headers(&meaning).is_some() { look_up(Reason::Library.address()) } else { meaning }
    }

    /// `tip` is one of the record's nodes, and `extend` adds the meaning of one of the attribute's addresses to that of
    /// those outside it. The path of a sample in the headers ends as that of one in the library does.
    pub fn of_branch(
        &mut self,
        record: &RecordBuf,
        tip: NodeId,
        attribute: &Attribute,
        extend: impl Fn(Branch, &Meaning) -> Branch,
    ) -> Branch {
        let new: Vec<_> = self.tree.get(tip).branch().take_while(|node| !self.done.contains_key(&node.id)).collect();
        for node in new.into_iter().rev() {
            let outer = node.parent.map(|parent| self.done[&parent.id]).unwrap_or_default();
            let meaning = (node.attribute == attribute.id()).then(|| self.frame_at(node.value.parts().1));
            self.done.insert(node.id, meaning.map_or(outer, |meaning| outer.with(&meaning, &extend)));
        }
        let Translated { branch, is_in_headers } = self.done[&tip];
        let is_sample = || record.view().values().any(|(id, _)| Some(id) == self.pc);
        if is_in_headers && is_sample() { extend(branch, &look_up(Reason::Library.address())) } else { branch }
    }
}

impl Translated {
    /// The same with one more frame. What the headers call back of the program's stays in the path.
    fn with(self, frame: &Meaning, extend: impl Fn(Branch, &Meaning) -> Branch) -> Translated {
        let end = first_of_headers(frame);
        let places = frame.places[..end.unwrap_or(frame.places.len())].iter();
        let is_called_for_us =
            |place: &&Place| headers::is_standard(&place.function) || headers::is_of_system(&frame.module);
        let places: Vec<_> =
            places.skip_while(|place| self.is_in_headers && is_called_for_us(place)).cloned().collect();
        let is_in_headers = end.is_some() || places.is_empty();
        Translated { branch: extend(self.branch, &Meaning { module: frame.module.clone(), places }), is_in_headers }
    }
}

struct SymbolLookup {
    names: Vec<String>,
    /// By [`FACTS`].
    wanted: [bool; 5],
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let settings = setup.settings;
    crate::code::keep_addresses_unique(setup.runtime)?;
    let is_classic = setup.runtime.generation == Generation::Classic && !settings.is_recipe;
    let flag = |setting: Setting| settings.flag(&setting) || is_classic && !settings.is_set(&setting);
    Ok(Box::new(SymbolLookup {
        names: split_list(settings.text(&ATTRIBUTES), &[',', ':']).map(str::to_owned).collect(),
        wanted: [MODULE, FILE, FUNCTIONS, LINE, SOURCELOC].map(flag),
    }))
}

/// One attribute's lookups in one flush.
struct Lookups {
    source: &'static Attribute,
    /// By [`FACTS`].
    results: [Option<NodeId>; 5],
    in_tree: Translation,
    by_address: HashMap<u64, Branch>,
}

fn extended(tree: &SharedTree, results: &[Option<NodeId>; 5], outer: Branch, module: &str, place: &Place) -> Branch {
    let location = format!("{}:{}", place.file, place.line);
    let values = [
        module.into(),
        (&*place.file).into(),
        (&*place.function).into(),
        Value::Uint(place.line.into()),
        (&*location).into(),
    ];
    results
        .iter()
        .zip(values)
        .fold(outer, |outer, (result, value)| result.map(|id| tree.child(outer, id, value)).or(outer))
}

impl Lookups {
    /// A single address is in the innermost function that is inlined there. A path gets all of them.
    fn amend(&mut self, record: &mut RecordBuf) {
        let (tree, results) = (self.in_tree.tree, &self.results);
        let address = record.view().values().find(|(id, _)| *id == self.source.id()).map(|(_, value)| value.parts().1);
        let found = match address {
            Some(address) => *self.by_address.entry(address).or_insert_with(|| {
                let meaning = self.in_tree.meaning_of(address);
                extended(tree, results, None, &meaning.module, meaning.places.last()?)
            }),
            None if self.source.has(Properties::AS_VALUE) => None,
            None => record.nodes.iter().find_map(|&tip| {
                self.in_tree.of_branch(record, tip, self.source, |outer, meaning| {
                    meaning
                        .places
                        .iter()
                        .fold(outer, |outer, place| extended(tree, results, outer, &meaning.module, place))
                })
            }),
        };
        record.nodes.extend(found.map(|node| node.id));
    }
}

impl Service for SymbolLookup {
    fn declare(&self) -> Declaration {
        Declaration::default()
    }

    fn describe(&self, flush: &Flush<'_>, description: &mut Description) {
        let obstacle = python::own::obstacle().filter(|_| flush.channel.settings.flag(&PYTHON_FRAMES));
        if let Some(obstacle) = obstacle.filter(|&obstacle| log::is_first(obstacle)) {
            warn!("{obstacle}");
        }
        // An output of all ranks has the globals of one, and the others may have samples in other modules.
        let ids = symbols::build_ids(flush.runtime.tree.find_attribute(b"mpi.world.size").is_some());
        if !ids.is_empty() {
            description.add("cali.build_ids", ids.join(",").as_str().into(), &[]);
        }
    }

    fn amender<'a>(&'a self, flush: &'a Flush<'_>) -> Option<Amender<'a>> {
        let tree = flush.runtime.tree;
        for name in
            self.names.iter().filter(|name| tree.find_attribute(name.as_bytes()).is_none() && log::is_first(name))
        {
            warn!("{}: symbollookup: There is no attribute \"{name}\"", flush.channel.name);
        }
        let class = tree.find_attribute(CLASS)?;
        let is_wanted = |attribute: &&Attribute| match &self.names[..] {
            [] => attribute.described(class) == Some(true.into()),
            names => names.contains(&attribute.name),
        };
        let lookups = |source: &'static Attribute| {
            let results = std::array::from_fn(|fact| {
                let (name, value_type) = (
                    format!("{}#{}", FACTS[fact], source.name),
                    if FACTS[fact] == "source.line" { Type::Uint } else { Type::String },
                );
                self.wanted[fact]
                    .then(|| tree.create_attribute(name.as_bytes(), value_type, Properties::SKIP_EVENTS, &[]).id())
            });
            Lookups { source, results, in_tree: Translation::new(flush), by_address: HashMap::new() }
        };
        let sources: Vec<_> = (0..).map_while(|index| tree.attribute_at(index)).filter(is_wanted).collect();
        let mut all: Vec<_> = sources.into_iter().map(lookups).collect();
        Some(Box::new(move |record| all.iter_mut().for_each(|lookups| lookups.amend(record))))
    }
}
