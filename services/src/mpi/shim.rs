//! Loads the shim that fits an MPI. The library carries one for each compiler of its build.

use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::FromRawFd;
use std::sync::atomic::AtomicI32;

use caliper_core::descriptors::privately;
use object::{Object, ObjectSection};

use crate::descriptor::Descriptor;
use crate::library::{Library, functions};

const CARRIED: &[&[u8]] = include!(concat!(env!("OUT_DIR"), "/shims.rs"));

/// The structs are those of `shim.c`.
#[repr(C)]
#[derive(Default)]
pub(super) struct Facts {
    pub world: usize,
    pub status_ignore: usize,
    pub statuses_ignore: usize,
    pub in_place: usize,
    pub status_size: usize,
    pub handle_size: usize,
    pub root: c_int,
    pub error_in_status: c_int,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    pub rank: c_int,
    pub size: c_int,
    /// For an intercommunicator, the size of the other side.
    pub peer_count: c_int,
    pub is_inter: c_int,
    pub is_world: c_int,
}

#[repr(C)]
pub(super) struct Arrival {
    pub bytes: i64,
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
}

functions! {
    pub(super) struct Functions {
        init = c"cali_shim_init": fn() -> c_int;
        finalize = c"cali_shim_finalize": fn();
        may_call = c"cali_shim_may_call": fn(c_int) -> c_int;
        at_finalize = c"cali_shim_at_finalize": fn(extern "C" fn());
        group = c"cali_shim_group": fn(usize, &mut Group) -> c_int;
        world_ranks = c"cali_shim_world_ranks": fn(usize, &Group, *const c_int, *mut c_int);
        new_key = c"cali_shim_new_key": fn() -> c_int;
        set_note = c"cali_shim_set_note": fn(usize, c_int, *const c_void);
        note = c"cali_shim_note": fn(usize, c_int) -> *const c_void;
        type_size = c"cali_shim_type_size": fn(usize) -> i64;
        arrival = c"cali_shim_arrival": fn(usize) -> Arrival;
        connect = c"cali_shim_connect": fn(usize) -> usize;
        send = c"cali_shim_send": fn(usize, c_int, *const u8, c_int) -> usize;
        barrier = c"cali_shim_barrier": fn(usize) -> usize;
        is_done = c"cali_shim_is_done": fn(usize) -> c_int;
        probe = c"cali_shim_probe": fn(usize, &mut c_int) -> c_int;
        receive = c"cali_shim_receive": fn(usize, c_int, *mut u8, c_int);
        disconnect = c"cali_shim_disconnect": fn(usize);
    }
}

functions! {
    /// What the shims of version 1 lack, which users have built for `CALI_MPI_SHIM`. Their `connect` begins an
    /// `MPI_Comm_idup`, and gives an operation.
    pub(super) struct NameService {
        publish = c"cali_shim_publish": fn(*const c_char, *const c_char) -> c_int;
        lookup = c"cali_shim_lookup": fn(*const c_char) -> i64;
        unpublish = c"cali_shim_unpublish": fn(*const c_char, *const c_char);
        progress = c"cali_shim_progress": fn();
    }
}

functions! {
    /// What earlier shims lack. They use `MPI_COMM_WORLD` beside any other communicator.
    pub(super) struct Sessions {
        choose = c"cali_shim_choose_session": fn(usize);
        place_in_world = c"cali_shim_place_in_world": fn(&mut Group) -> c_int;
    }
}

/// The start of a communicator's note. A word of 32 bits for each peer follows.
#[repr(C)]
pub(super) struct PeerList {
    pub count: c_int,
    pub is_inter: c_int,
    pub is_whole: AtomicI32,
}

#[repr(C)]
pub(super) struct Constants {
    pub request_null: usize,
    pub any_source: c_int,
}

functions! {
    /// The ranks in the world of a communicator's peers, which earlier shims lack.
    pub(super) struct Peers {
        new_key = c"cali_shim_new_key_of_peers": fn() -> c_int;
        known = c"cali_shim_peers": fn(usize) -> *const PeerList;
        find = c"cali_shim_find_peers": fn(usize, c_int, c_int, c_int) -> *const PeerList;
        constants = c"cali_shim_constants": fn() -> Constants;
    }
}

#[repr(C)]
pub(super) struct Variable {
    pub name: [u8; 256],
    /// Positions in the lists of `cali_shim_describe_variable`.
    pub class: c_int,
    pub value_type: c_int,
}

functions! {
    /// MPI_T, which earlier shims lack.
    pub(super) struct ToolInterface {
        open = c"cali_shim_open_variables": fn() -> c_int;
        describe = c"cali_shim_describe_variable": fn(c_int, &mut Variable) -> c_int;
        start = c"cali_shim_start_variable": fn(c_int, &mut usize) -> c_int;
        read = c"cali_shim_read_variable": fn(usize, *mut u64) -> c_int;
        close = c"cali_shim_close_variables": fn();
    }
}

pub(super) struct Shim {
    pub call: Functions,
    pub variables: Option<ToolInterface>,
    /// The address of Open MPI's pointer to the MTL component that it uses.
    pub transport: Option<usize>,
    pub names: Option<NameService>,
    pub sessions: Option<Sessions>,
    pub peers: Option<Peers>,
    pub is_open_mpi: bool,
    pub facts: Facts,
}

/// The libraries and functions that a shim refers to.
fn names(shim: &[u8]) -> Vec<String> {
    let strings =
        object::File::parse(shim).ok().and_then(|file| Some(file.section_by_name(".dynstr")?.data().ok()?.to_vec()));
    String::from_utf8_lossy(&strings.unwrap_or_default()).split('\0').map(str::to_owned).collect()
}

/// A shim for Debian's MPICH, changed to need the soname that MPICH has elsewhere. Intel MPI and MVAPICH have that too,
/// with the same ABI. Open MPI 1.10 had it with another.
fn with_usual_soname(shim: &[u8]) -> Option<Vec<u8>> {
    const NAMES: [&[u8]; 2] = [b"libmpich.so.12\0", b"libmpi.so.12\0\0\0"];
    let start = shim.windows(NAMES[0].len()).position(|name| name == NAMES[0])?;
    let changed = [&shim[..start], NAMES[1], &shim[start + NAMES[0].len()..]].concat();
    crate::code::definition("MPIR_Dup_fn").map(|_| changed)
}

/// This uses the program's table of descriptors, as `dlopen` does. That cannot run on another thread, since the caller
/// may be a constructor, which holds the dynamic linker's lock.
fn open(bytes: &[u8], flags: c_int) -> std::io::Result<Option<Library>> {
    // SAFETY: the name is a C string, and a result that is not negative is a new descriptor.
    let mut file = match unsafe { libc::memfd_create(c"caliper-mpi-shim".as_ptr(), libc::MFD_CLOEXEC) } {
        ..0 => return Err(std::io::Error::last_os_error()),
        // SAFETY: as above.
        number => unsafe { File::from_raw_fd(number) },
    };
    file.write_all(bytes)?;
    // It stays open, or a later library with the same path would be taken for this one.
    let number = std::mem::ManuallyDrop::new(Descriptor::new(file.into())?).number();
    Ok(Library::open_with(format!("/proc/self/fd/{number}"), flags))
}

impl Shim {
    /// Loads the first whose names `fit`, with flags for `dlopen`. `wanted` names the MPI for the user.
    pub fn load(wanted: &str, flags: c_int, fit: impl Fn(&[String]) -> bool) -> Result<Shim, String> {
        let (variable, remedy) = (super::SHIM.name, "See \"Building\" on the manual's page on MPI");
        let path = std::env::var(variable).ok().filter(|path| !path.trim().is_empty());
        let read = |path: &String| {
            privately(|| std::fs::read(path)).map_err(|error| format!("{variable}: cannot read {path}: {error}"))
        };
        let given = path.as_ref().map(read).transpose()?;
        let shims = given.as_deref().map_or(CARRIED.to_vec(), |given| vec![given]);
        let fitting = shims.iter().find(|shim| fit(&names(shim))).map(|shim| shim.to_vec());
        let adapted = || shims.iter().filter_map(|shim| with_usual_soname(shim)).find(|shim| fit(&names(shim)));
        let Some(bytes) = fitting.or_else(|| given.is_none().then(adapted)?) else {
            let mpis: Vec<_> =
                shims.iter().flat_map(|shim| names(shim)).filter(|name| name.starts_with("libmpi")).collect();
            let served = if mpis.is_empty() { "no MPI".to_owned() } else { mpis.join(", ") };
            return Err(format!(
                "the MPI is {wanted}, and {} is for {served}. {remedy}",
                path.as_deref().unwrap_or("this build")
            ));
        };
        let library = path.map_or_else(
            || open(&bytes, flags),
            |path| {
                std::path::absolute(path)
                    .map(|path| Library::open_with(path.into_os_string().into_encoded_bytes(), flags))
            },
        );
        let load = |library: Library| {
            let describe =
                [c"cali_shim_2_facts", c"cali_shim_1_facts"].into_iter().find_map(|name| library.address(name))?;
            crate::code::own::add_shim(describe.addr());
            let mut facts = Facts::default();
            // SAFETY: it has this type in both versions, and only fills them in.
            unsafe { std::mem::transmute::<*mut c_void, unsafe extern "C" fn(&mut Facts)>(describe)(&mut facts) };
            let (names, variables) = (NameService::load(library), ToolInterface::load(library));
            let transport = library.address(c"ompi_mtl_base_selected_component").map(|address| address.addr());
            let (sessions, is_open_mpi) = (Sessions::load(library), library.address(c"ompi_mpi_comm_world").is_some());
            let (call, peers) = (Functions::load(library)?, Peers::load(library));
            Some(Shim { call, variables, transport, names, sessions, peers, is_open_mpi, facts })
        };
        library.ok().flatten().and_then(load).ok_or_else(|| format!("the shim for {wanted} cannot be loaded. {remedy}"))
    }

    /// Whether two registers hold the same handle.
    pub fn is_same(&self, one: usize, other: usize) -> bool {
        (one ^ other) << (8 * (size_of::<usize>() - self.facts.handle_size)) == 0
    }

    /// The handle at an address, or 0 if that is null.
    ///
    /// # Safety
    /// Any other address has one.
    pub unsafe fn handle_at(&self, address: usize) -> usize {
        let (first, mut handle) = (std::ptr::with_exposed_provenance::<u8>(address), 0_usize);
        if !first.is_null() {
            // SAFETY: as for the caller.
            unsafe { first.copy_to_nonoverlapping((&raw mut handle).cast(), self.facts.handle_size) };
        }
        handle
    }

    /// `None` for `MPI_COMM_NULL`. MPI must be up, and the handle valid.
    pub fn group(&self, handle: usize) -> Option<Group> {
        let mut group = Group::default();
        // SAFETY: as the caller says.
        (unsafe { (self.call.group)(handle, &mut group) } != 0).then_some(group)
    }

    /// The ranks in `MPI_COMM_WORLD` of the peers in a communicator's `group`. That of another job's process is negative.
    pub fn world_ranks(&self, handle: usize, group: &Group) -> Vec<c_int> {
        let (peers, mut ranks): (Vec<_>, _) = ((0..group.peer_count).collect(), vec![0; group.peer_count as usize]);
        // SAFETY: both arrays have an entry for each peer.
        unsafe { (self.call.world_ranks)(handle, group, peers.as_ptr(), ranks.as_mut_ptr()) };
        ranks
    }
}
