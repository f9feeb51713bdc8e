//! What each frame is to a reader: in which region it lies, and which function of the program it belongs to.
//!
//! The frames that start a process or a thread call nothing here, and all that lies inside a call to MPI is that call.

use hashbrown::{HashMap, HashSet};

use super::names;
use crate::frames::outward;
use crate::overview::UNSAMPLED;
use crate::{Frame, Kind};

/// All numbers but `name` are those of frames, and 0 is none.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    /// The innermost region, which may be the frame itself.
    pub region: usize,
    /// The outermost region that is a call to MPI.
    pub mpi_region: usize,
    /// The function that has its own time. It is the frame itself, unless that is inside MPI.
    pub function: usize,
    /// The function that has called that.
    pub caller: usize,
    /// The innermost function of the program, and the outermost of those inside it.
    pub program: usize,
    pub call: usize,
    /// The number of its plain name in [`Places::names`].
    pub name: usize,
    pub is_mpi: bool,
    is_start_up: bool,
    /// Whether it is a function of Python, or one of those has led to it.
    is_in_python: bool,
}

#[derive(Debug)]
pub(super) struct Places {
    pub frames: Vec<Frame>,
    /// By frame.
    pub all: Vec<Place>,
    pub names: Vec<String>,
}

/// The names so far, and for each symbol the number of its name and whether it is of a library.
#[derive(Default)]
struct Names<'a> {
    all: Vec<String>,
    numbers: HashMap<String, usize>,
    symbols: HashMap<&'a str, (usize, bool)>,
    /// See [`python_namesakes`].
    namesakes: HashSet<&'a str>,
}

/// The functions of Python that keep their files in their names, since names such as `run` and `main` are everywhere.
/// One in a script or a module outside all packages gives way only to another such.
fn python_namesakes(frames: &[Frame]) -> HashSet<&str> {
    let functions = frames.iter().filter(|frame| frame.kind == Kind::Function);
    let symbols: HashSet<&str> = functions.map(|frame| frame.name.as_str()).collect();
    let mut counts = HashMap::<&str, [usize; 2]>::new();
    for &symbol in &symbols {
        let python = names::of_python(symbol);
        let [all, outside_packages] = counts.entry(python.map_or(symbol, |(name, _)| name)).or_default();
        *all += 1;
        *outside_packages += usize::from(python.is_some_and(|(_, file)| !file.contains('/')));
    }
    let is_namesake = |(name, file): (&str, &str)| counts[name][usize::from(!file.contains('/'))] > 1;
    symbols.into_iter().filter(|symbol| names::of_python(symbol).is_some_and(is_namesake)).collect()
}

impl<'a> Names<'a> {
    fn number(&mut self, name: &str) -> usize {
        let number = *self.numbers.entry_ref(name).or_insert(self.all.len());
        self.all.extend((number == self.all.len()).then(|| name.to_owned()));
        number
    }

    fn of(&mut self, symbol: &'a str) -> (usize, bool) {
        if let Some(&known) = self.symbols.get(symbol) {
            return known;
        }
        let name = if self.namesakes.contains(symbol) { symbol.to_owned() } else { names::plain(symbol) };
        let name = names::mpi_call(&name).unwrap_or(&name);
        let known = (self.number(name), names::is_library(name, symbol));
        self.symbols.insert(symbol, known);
        known
    }
}

impl Places {
    /// `mpi_calls` are the regions that are calls to MPI. `in_mpi` are functions without callers in MPI's libraries.
    pub fn new(frames: Vec<Frame>, mpi_calls: &HashSet<usize>, in_mpi: &HashSet<usize>) -> Places {
        let entry_points = frames.iter().filter(|frame| names::is_libc_start(&frame.name)).map(|frame| frame.parent);
        let entry_points: HashSet<_> = entry_points.collect();
        let mut known = Names { namesakes: python_namesakes(&frames), ..Names::default() };
        let mut all = vec![Place::default()];
        for (number, frame) in frames.iter().enumerate().skip(1) {
            let outer = all[frame.parent];
            let mut place = Place { region: outer.region, mpi_region: outer.mpi_region, ..Place::default() };
            match frame.kind {
                Kind::Region => {
                    place.region = number;
                    place.mpi_region =
                        if outer.mpi_region == 0 && mpi_calls.contains(&number) { number } else { outer.mpi_region };
                }
                Kind::Function if outer.is_mpi => place = outer,
                Kind::Function if outer.function > 0 && frames[frame.parent].name == UNSAMPLED => {
                    let name = known.number(&names::unsampled(&frame.name));
                    place = Place { function: number, call: number, name, ..place };
                }
                Kind::Function => {
                    let is_unnamed_mpi = in_mpi.contains(&number) && names::mpi_call(&frame.name).is_none();
                    let (name, is_library) = known.of(if is_unnamed_mpi { "(inside MPI)" } else { &frame.name });
                    let text = &known.all[name];
                    let mut caller = if outer.is_start_up { 0 } else { outer.function };
                    let is_mpi = is_unnamed_mpi || names::mpi_call(text).is_some();
                    while is_mpi && caller > 0 && names::is_binding_of(&known.all[all[caller].name], text) {
                        caller = all[caller].caller;
                    }
                    let python = names::of_python(&frame.name);
                    let starts =
                        python.map_or_else(|| names::is_start_up(text), |(_, file)| file == "stdlib/threading.py");
                    let is_start_up = caller == 0 && (starts || entry_points.contains(&number));
                    // To a program in Python, all native code is a library's.
                    let is_in_python = python.is_some() || all[caller].is_in_python;
                    let is_own = !(is_library || is_mpi || is_start_up) && python.is_some() == is_in_python;
                    let is_nameless = |name: usize| names::is_nameless_in_library(&known.all[name]);
                    let (program, call) = match all[caller] {
                        Place { program: program @ 1.., .. }
                            if is_own && is_nameless(name) && !is_nameless(all[program].name) =>
                        {
                            (program, 0)
                        }
                        _ if is_own => (number, 0),
                        Place { program, call, .. } => (program, if call == 0 || is_mpi { number } else { call }),
                    };
                    place = Place {
                        function: number,
                        caller,
                        program,
                        call,
                        name,
                        is_mpi,
                        is_start_up,
                        is_in_python,
                        ..place
                    };
                }
                Kind::Kernel | Kind::Outside => {}
            }
            all.push(place);
        }
        let names = std::mem::take(&mut known.all);
        drop(known);
        Places { frames, all, names }
    }

    /// The plain name of a function.
    pub fn name(&self, function: usize) -> Option<&str> {
        (function > 0).then(|| self.names[self.all[function].name].as_str())
    }

    /// The program's innermost function, or else the outermost of a library.
    pub fn owner(&self, frame: usize) -> usize {
        let Place { program, call, .. } = self.all[frame];
        if program > 0 { program } else { call }
    }

    /// The names of a region and those around it, outermost first.
    pub fn path(&self, region: usize) -> Vec<String> {
        let mut path = Vec::from_iter(outward(region, &self.frames).map(|outer| self.frames[outer].name.clone()));
        path.reverse();
        path
    }
}

/// Some frames with their depths, each before those inside it. `parent` gives one of them or 0, and siblings keep their order.
pub(super) fn depth_first(frames: &[usize], parent: impl Fn(usize) -> usize) -> Vec<(usize, usize)> {
    let mut children = HashMap::<usize, Vec<usize>>::new();
    frames.iter().for_each(|&frame| children.entry(parent(frame)).or_default().push(frame));
    let (mut order, mut waiting) = (Vec::new(), vec![(0, 0)]);
    while let Some((frame, depth)) = waiting.pop() {
        order.extend((frame > 0).then(|| (frame, depth - 1)));
        waiting.extend(children.remove(&frame).into_iter().flatten().rev().map(|child| (child, depth + 1)));
    }
    order
}
