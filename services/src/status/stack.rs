//! Names the frames of a stack, and tells the program's from those of libraries. The library's own frames are left out.

use caliper_core::cpu::Memory;

use crate::code::placeless::{self, Reason};
use crate::code::symbols::look_up;
use crate::code::unwind::callee_before;
use crate::code::{headers, mpi};
use crate::sampler::stacks::Runtimes;

/// Everything has its innermost frame first.
#[derive(Debug, Default)]
pub(super) struct Stack {
    /// With the inlined ones.
    pub functions: Vec<String>,
    pub lines: Vec<Option<String>>,
    /// How many of those are in a call to MPI, to the C library or to another runtime.
    pub library_frames: usize,
    pub mpi_call: Option<String>,
    /// Those that are not the library's.
    pub addresses: Vec<u64>,
}

fn is_own(module: &str) -> bool {
    let file = module.rsplit('/').next().unwrap_or(module);
    ["libcaliper.so", "libcaliper-preload", "memfd:caliper-mpi-shim"].iter().any(|start| file.starts_with(start))
}

/// The function of MPI that the call which ends at an address leads to. That may have jumped on, and have no frame.
fn called_from(site: u64, memory: &mut impl Memory) -> Option<String> {
    let callee = look_up(callee_before(site + 1, memory)??);
    mpi::standard_name(&callee.module, &callee.places[0].function)
}

impl Stack {
    pub fn new(addresses: &[u64], mut memory: impl Memory) -> Stack {
        let (mut stack, runtimes) = (Stack::default(), Runtimes::default());
        for (position, &address) in addresses.iter().enumerate() {
            let (meaning, before) = (look_up(address), stack.functions.len());
            if let Some(name) = placeless::name(address) {
                stack.push(name, None);
            } else if !is_own(&meaning.module) {
                let places = meaning.places.iter().rev();
                for place in places.filter(|it| !headers::is_of_headers(&it.function) && !headers::is_header(&it.file))
                {
                    stack.push(&place.function, (place.line > 0).then(|| format!("{}:{}", place.file, place.line)));
                }
            }
            if stack.functions.len() > before {
                stack.addresses.push(address);
            } else if position == 0 {
                stack.push(placeless::name(Reason::Library.address()).unwrap_or_default(), None);
            }
            let is_in_mpi = mpi::is_interface(&meaning.module);
            if is_in_mpi {
                let own = || mpi::standard_name(&meaning.module, &meaning.places[0].function);
                let site = addresses.get(position + 1).filter(|&&site| !mpi::is_interface(&look_up(site).module));
                stack.mpi_call = site.and_then(|&site| called_from(site, &mut memory)).or_else(own).or(stack.mpi_call);
            }
            if is_in_mpi || stack.library_frames == before && (runtimes.may_be_idle(address) || is_own(&meaning.module))
            {
                stack.library_frames = stack.functions.len();
            }
        }
        stack
    }

    fn push(&mut self, function: &str, line: Option<String>) {
        self.functions.push(function.to_owned());
        self.lines.push(line);
    }

    /// For a stack that starts at the caller of a library's function.
    pub fn add_callee(&mut self, function: &str) {
        self.functions.insert(0, function.to_owned());
        self.lines.insert(0, None);
        self.library_frames += 1;
    }
}
