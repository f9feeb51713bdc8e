//! The functions that OpenMP's runtime and Kokkos look for in a tool. No header declares these.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use caliper::{ConfigManager, on_own_stack};
use caliper_services::runtimes::{kokkos, kokkos_lookup};

use crate::kokkos_args::config_string;
use crate::nvtx::narrow;

/// If this library does not want it, the turn goes to any other tool that the program is linked with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ompt_start_tool(version: c_uint, runtime: *const c_char) -> *const c_void {
    type Start = unsafe extern "C" fn(c_uint, *const c_char) -> *const c_void;
    if let Some(tool) = caliper::openmp_tool() {
        return std::ptr::from_ref(tool).cast();
    }
    // SAFETY: any function of this name has this type.
    unsafe {
        let next: Option<Start> = std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"ompt_start_tool".as_ptr()));
        libc::dlerror();
        next.map_or(std::ptr::null(), |next| next(version, runtime))
    }
}

/// What Kokkos has asked for. A process can have several copies of Kokkos, as in two modules of Python, and from release
/// 3.6 on each gives its arguments twice.
struct Tool {
    /// How many copies have been initialized and not yet finalized.
    users: usize,
    /// Those that the manager has been given.
    configs: Vec<String>,
    manager: Option<ConfigManager>,
}

static TOOL: Mutex<Tool> = Mutex::new(Tool { users: 0, configs: Vec::new(), manager: None });

fn with_tool(act: impl FnOnce(&mut Tool)) {
    on_own_stack(|| TOOL.lock().map(|mut tool| act(&mut tool)).is_ok());
}

#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_init_library() {
    kokkos::IS_TOOL.store(true, Ordering::Relaxed);
    caliper::init();
    with_tool(|tool| tool.users += 1);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kokkosp_parse_args(count: c_int, arguments: *const *const c_char) {
    with_tool(|tool| {
        // SAFETY: there are so many C strings.
        let words = (0..count).map(|position| unsafe { narrow(*arguments.offset(position as isize)) });
        let config = config_string(&Vec::from_iter(words.map(|word| String::from_utf8_lossy(&word).into_owned())));
        if config.is_empty() {
            return;
        }
        let manager = tool.manager.get_or_insert_default();
        if !tool.configs.contains(&config) {
            if let Err(error) = manager.add_known(&config) {
                caliper_core::warn!("--kokkos-tools-args: {error}");
            }
            tool.configs.push(config);
        }
        manager.start();
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_print_help() {
    on_own_stack(|| {
        let help = ConfigManager::new().check("help", false).map(|parsed| parsed.help).unwrap_or_default();
        caliper_core::warn!("--kokkos-tools-args takes a config string with these recipes:\n{help}");
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_finalize_library() {
    with_tool(|tool| {
        let was_last = tool.users == 1;
        tool.users = tool.users.saturating_sub(1);
        // The manager stays, so that a copy which starts later adds to the same outputs.
        if let Some(manager) = tool.manager.as_ref().filter(|_| was_last) {
            manager.flush();
            manager.stop();
        }
    });
}

/// `Kokkos_Profiling_SpaceHandle`: the name of a memory space.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Space([u8; 64]);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kokkosp_allocate_data(space: Space, label: *const c_char, address: *const c_void, size: u64) {
    let space = space.0.split(|&byte| byte == 0).next().unwrap_or_default();
    // SAFETY: it is null or a C string.
    kokkos_lookup::allocated(space, &unsafe { narrow(label) }, address.addr() as u64, size);
}

#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_deallocate_data(_: Space, _: *const c_char, address: *const c_void) {
    kokkos_lookup::deallocated(address.addr() as u64);
}

#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_begin_deep_copy(
    _: Space,
    _: *const c_char,
    destination: *const c_void,
    _: Space,
    _: *const c_char,
    source: *const c_void,
    size: u64,
) {
    kokkos_lookup::copying(destination.addr() as u64, source.addr() as u64, size);
}

/// A begin is also given a device and a place for an id, and an end that id. Nothing here needs them.
macro_rules! regions {
    ($($kind:literal: $begin:ident, $end:ident;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $begin(name: *const c_char) {
            // SAFETY: it is null or a C string.
            kokkos::begin($kind, &unsafe { narrow(name) });
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $end() {
            kokkos::end();
        }
    )*};
}

regions! {
    "kokkos.parallel_for": kokkosp_begin_parallel_for, kokkosp_end_parallel_for;
    "kokkos.parallel_reduce": kokkosp_begin_parallel_reduce, kokkosp_end_parallel_reduce;
    "kokkos.parallel_scan": kokkosp_begin_parallel_scan, kokkosp_end_parallel_scan;
    "kokkos.fence": kokkosp_begin_fence, kokkosp_end_fence;
    "kokkos.user_region": kokkosp_push_profile_region, kokkosp_pop_profile_region;
}
