//! libotf2, as its headers of release 3 declare it. Release 2 lacks some last arguments, which do it no harm.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use caliper_services::library::{Library, functions};

pub(super) type Handle = *mut c_void;
type Status = c_int;

/// In place of a reference.
pub(super) const NONE: u32 = u32::MAX;

functions! {
    pub(super) struct Functions {
        open = c"OTF2_Archive_Open": fn(*const c_char, *const c_char, u8, u64, u64, u8, u8) -> Handle;
        close = c"OTF2_Archive_Close": fn(Handle) -> Status;
        set_flush = c"OTF2_Archive_SetFlushCallbacks": fn(Handle, &'static Flushing, Handle) -> Status;
        set_memory = c"OTF2_Archive_SetMemoryCallbacks": fn(Handle, &'static Memory, Handle) -> Status;
        set_serial = c"OTF2_Archive_SetSerialCollectiveCallbacks": fn(Handle) -> Status;
        open_events = c"OTF2_Archive_OpenEvtFiles": fn(Handle) -> Status;
        close_events = c"OTF2_Archive_CloseEvtFiles": fn(Handle) -> Status;
        event_writer = c"OTF2_Archive_GetEvtWriter": fn(Handle, u64) -> Handle;
        close_event_writer = c"OTF2_Archive_CloseEvtWriter": fn(Handle, Handle) -> Status;
        open_definitions = c"OTF2_Archive_OpenDefFiles": fn(Handle) -> Status;
        close_definitions = c"OTF2_Archive_CloseDefFiles": fn(Handle) -> Status;
        definition_writer = c"OTF2_Archive_GetDefWriter": fn(Handle, u64) -> Handle;
        close_definition_writer = c"OTF2_Archive_CloseDefWriter": fn(Handle, Handle) -> Status;
        global_writer = c"OTF2_Archive_GetGlobalDefWriter": fn(Handle) -> Handle;
        enter = c"OTF2_EvtWriter_Enter": fn(Handle, Handle, u64, u32) -> Status;
        leave = c"OTF2_EvtWriter_Leave": fn(Handle, Handle, u64, u32) -> Status;
        send = c"OTF2_EvtWriter_MpiSend": fn(Handle, Handle, u64, u32, u32, u32, u64) -> Status;
        receive = c"OTF2_EvtWriter_MpiRecv": fn(Handle, Handle, u64, u32, u32, u32, u64) -> Status;
        set_parameter = c"OTF2_EvtWriter_ParameterUnsignedInt": fn(Handle, Handle, u64, u32, u64) -> Status;
        parameter = c"OTF2_GlobalDefWriter_WriteParameter": fn(Handle, u32, u32, u8) -> Status;
        clock = c"OTF2_GlobalDefWriter_WriteClockProperties": fn(Handle, u64, u64, u64, u64) -> Status;
        string = c"OTF2_GlobalDefWriter_WriteString": fn(Handle, u32, *const c_char) -> Status;
        region = c"OTF2_GlobalDefWriter_WriteRegion": fn(Handle, u32, u32, u32, u32, u8, u8, u32, u32, u32, u32) -> Status;
        node = c"OTF2_GlobalDefWriter_WriteSystemTreeNode": fn(Handle, u32, u32, u32, u32) -> Status;
        location_group = c"OTF2_GlobalDefWriter_WriteLocationGroup": fn(Handle, u32, u32, u8, u32, u32) -> Status;
        location = c"OTF2_GlobalDefWriter_WriteLocation": fn(Handle, u64, u32, u8, u64, u32) -> Status;
        group = c"OTF2_GlobalDefWriter_WriteGroup": fn(Handle, u32, u32, u8, u8, u32, u32, *const u64) -> Status;
        communicator = c"OTF2_GlobalDefWriter_WriteComm": fn(Handle, u32, u32, u32, u32, u32) -> Status;
        describe = c"OTF2_Error_GetDescription": fn(Status) -> *const c_char;
    }
}

/// The library under its own names and under Debian's.
pub(super) fn functions() -> Result<&'static Functions> {
    static FUNCTIONS: OnceLock<Option<Functions>> = OnceLock::new();
    let names =
        ["libotf2", "libopen-trace-format2"].map(|name| ["", ".10", ".7"].map(|version| format!("{name}.so{version}")));
    FUNCTIONS.get_or_init(|| Functions::load(Library::open(names.concat())?)).as_ref().context(
        "otf2 needs libotf2, which was not found: install it (on Debian, otf2-tools has it), or add its folder to LD_LIBRARY_PATH",
    )
}

impl Functions {
    pub fn check(&self, status: Status) -> Result<()> {
        if status != 0 {
            // SAFETY: there is a C string for every status.
            bail!("libotf2 has failed: {}", unsafe { CStr::from_ptr((self.describe)(status)) }.to_string_lossy());
        }
        Ok(())
    }
}

pub(super) fn present(handle: Handle) -> Result<Handle> {
    Some(handle).filter(|handle| !handle.is_null()).context("libotf2 cannot create its files")
}

/// `OTF2_FlushCallbacks`.
#[repr(C)]
pub(super) struct Flushing {
    before: extern "C" fn(Handle, u8, u64, Handle, bool) -> u8,
    after: Option<extern "C" fn()>,
}

/// Has every full buffer written, and adds no event for that.
pub(super) static FLUSHING: Flushing = Flushing { before: always, after: None };

extern "C" fn always(_: Handle, _: u8, _: u64, _: Handle, _: bool) -> u8 {
    1
}

/// The one chunk of a buffer, if it has been given out.
type Chunk<'a> = &'a mut Handle;

/// `OTF2_MemoryCallbacks`.
#[repr(C)]
pub(super) struct Memory {
    allocate: extern "C" fn(Handle, u8, u64, Chunk<'_>, usize) -> Handle,
    free: extern "C" fn(Handle, u8, u64, Chunk<'_>, bool),
}

/// A buffer that gets no second chunk is full. By itself the library would keep 128 MiB for each.
pub(super) static MEMORY: Memory = Memory { allocate, free };

extern "C" fn allocate(_: Handle, _: u8, _: u64, chunk: Chunk<'_>, size: usize) -> Handle {
    if !chunk.is_null() {
        return std::ptr::null_mut();
    }
    // SAFETY: any size may be asked for.
    *chunk = unsafe { libc::malloc(size) };
    *chunk
}

extern "C" fn free(_: Handle, _: u8, _: u64, chunk: Chunk<'_>, _: bool) {
    // SAFETY: it is null or from `allocate`.
    unsafe { libc::free(std::mem::take(chunk)) };
}
