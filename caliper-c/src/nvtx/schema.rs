//! The schemas of NVTX's payloads, as far as it takes to find an event's message. Any thread may call.
//!
//! A schema lists the entries of a struct. An entry without an offset follows the one before it, as in C, so the size of
//! each type matters. Schemas are never freed, and are read without a lock.

use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, Ordering};

use caliper_core::{os, tls};

use super::{Name, narrow};

/// `nvtxPayloadSchemaEntry_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Entry {
    flags: u64,
    /// A predefined type, or the id of a schema or an enum.
    kind: u64,
    names: [usize; 2],
    /// A length, or the index of the entry that has it.
    detail: usize,
    offset: usize,
    unread: [usize; 2],
}

/// `nvtxPayloadSchemaAttr_t`. A field counts only if the mask has its bit, from bit 1 on.
#[repr(C)]
pub(super) struct SchemaAttributes {
    mask: u64,
    name: *const c_char,
    kind: u64,
    flags: u64,
    entries: *const Entry,
    entry_count: usize,
    size: usize,
    pack: usize,
    id: u64,
}

/// `nvtxPayloadEnumAttr_t`, with a mask of the same kind.
#[repr(C)]
pub(super) struct EnumAttributes {
    mask: u64,
    unread: [usize; 3],
    size: usize,
    id: u64,
}

const POINTER: u64 = 1 << 1;
const OFFSET_FROM_BASE: u64 = 1 << 2;
const OFFSET_FROM_HERE: u64 = 1 << 3;
const ARRAY: u64 = 7 << 4;
const FIXED_SIZE: u64 = 1 << 4;
const ZERO_TERMINATED: u64 = 2 << 4;
const LENGTH_INDEX: u64 = 3 << 4;
const DEEP_COPY: u64 = 1 << 8;
const ROLE: u64 = 3 << 10;
const MESSAGE: u64 = 1 << 10;

const REGISTERED_STRING: u64 = 80;
/// The ids from here on are for the tool to give.
const FIRST_OWN_ID: u64 = 1 << 32;

#[derive(Clone, Copy)]
struct Layout {
    size: usize,
    align: usize,
}

#[derive(Default)]
struct Schema {
    domain: usize,
    /// The program's, or 0.
    id: u64,
    /// As an entry of another schema. One of varying size has none.
    layout: Option<Layout>,
    /// As in `#pragma pack`.
    pack: usize,
    /// Up to the last message.
    entries: Vec<Entry>,
}

static SCHEMAS: boxcar::Vec<Schema> = boxcar::Vec::new();
static HAS_MESSAGES: AtomicBool = AtomicBool::new(false);

/// NCCL's have none, so its events need no search.
pub(super) fn any_has_a_message() -> bool {
    HAS_MESSAGES.load(Ordering::Acquire)
}

fn find(domain: usize, id: u64) -> Option<&'static Schema> {
    match id.checked_sub(FIRST_OWN_ID) {
        Some(index) => SCHEMAS.get(index as usize),
        None => SCHEMAS.iter().map(|(_, it)| it).find(|it| id != 0 && (it.domain, it.id) == (domain, id)),
    }
}

/// Returns its id.
fn keep(schema: Schema) -> u64 {
    let (id, has_message) = (schema.id, !schema.entries.is_empty());
    let index = SCHEMAS.push(schema) as u64;
    HAS_MESSAGES.fetch_or(has_message, Ordering::Release);
    if id == 0 { FIRST_OWN_ID + index } else { id }
}

/// The size of a predefined type, which is also its alignment. That of a string is the size of its code unit.
fn size_of_predefined(kind: u64) -> Option<usize> {
    Some(match kind {
        1 | 2 | 11 | 12 | 25 | 32 | 75 | 76 => 1,
        3 | 4 | 13 | 14 | 26 | 42 | 50 | 77 => 2,
        5 | 6 | 15 | 16 | 19 | 24 | 27 | 43 | 52 | 68 | 69 | 71 | 73 | 78 => 4,
        7..=10 | 17 | 18 | 20 | 22 | 23 | 44 | 67 | 70 | 72 | 74 | REGISTERED_STRING => 8,
        21 | 33 | 34 | 45 => 16,
        _ => return None,
    })
}

impl Entry {
    fn is_string(&self) -> bool {
        (75..=78).contains(&self.kind)
    }

    /// A string with neither a length nor a flag is a `char*`.
    fn is_bare_string(&self) -> bool {
        self.is_string() && self.detail == 0 && self.flags & (ARRAY | POINTER | DEEP_COPY) == 0
    }

    fn is_elsewhere(&self) -> bool {
        self.flags & (POINTER | OFFSET_FROM_BASE | OFFSET_FROM_HERE | DEEP_COPY) != 0 || self.is_bare_string()
    }
}

/// A whole number of up to 8 bytes.
fn number(bytes: &[u8]) -> Option<usize> {
    let mut word = [0; 8];
    let part = if cfg!(target_endian = "big") { 8usize.checked_sub(bytes.len())?..8 } else { 0..bytes.len() };
    word.get_mut(part)?.copy_from_slice(bytes);
    Some(u64::from_ne_bytes(word) as usize)
}

/// Where an entry is in a payload.
#[derive(Clone, Copy)]
struct Field {
    offset: usize,
    layout: Layout,
    /// The elements of an array or the code units of a string, unless a zero ends them.
    count: Option<usize>,
}

impl Schema {
    /// Gives `visit` each entry whose place can be told. Returns `None` if the end of the last cannot.
    fn walk(&self, bytes: &[u8], mut visit: impl FnMut(&Entry, Field)) -> Option<()> {
        // For the lengths of arrays: where the first entries are, or `None` for those that are too large for one.
        let mut numbers = [None::<(u16, u8)>; 64];
        let mut end = Some(0usize);
        for (index, entry) in self.entries.iter().enumerate() {
            let predefined = size_of_predefined(entry.kind).map(|size| Layout { size, align: size });
            let element = predefined.or_else(|| find(self.domain, entry.kind)?.layout);
            let own = if entry.is_elsewhere() { Some(Layout { size: 8, align: 8 }) } else { element };
            let align = own.map(|own| if self.pack == 0 { own.align } else { own.align.min(self.pack) });
            let offset = match entry.offset {
                0 => end.zip(align).and_then(|(end, align)| end.checked_next_multiple_of(align)),
                given => Some(given),
            };
            let count = match entry.flags & ARRAY {
                0 if entry.is_string() => Some(Some(entry.detail).filter(|length| *length > 0)),
                0 => Some(Some(1)),
                FIXED_SIZE => Some(Some(entry.detail)),
                ZERO_TERMINATED => Some(None),
                LENGTH_INDEX => (numbers.get(entry.detail).copied().flatten())
                    .and_then(|(start, size)| number(bytes.get(start.into()..)?.get(..size.into())?).map(Some)),
                _ => None,
            };
            let field = || {
                let (offset, own, count) = (offset?, own?, count?);
                let is_zero = |element: &[u8]| element.iter().all(|&byte| byte == 0);
                let in_place = match count {
                    _ if entry.is_elsewhere() => 1,
                    Some(count) => count,
                    None => bytes.get(offset..)?.chunks_exact(own.size.max(1)).position(is_zero)? + 1,
                };
                Some(Field { offset, layout: Layout { size: own.size.checked_mul(in_place)?, align: align? }, count })
            };
            let field = field();
            end = field.and_then(|field| field.offset.checked_add(field.layout.size));
            if let Some(field) = field {
                if let Some(place) = numbers.get_mut(index) {
                    *place = field.offset.try_into().ok().zip(field.layout.size.try_into().ok());
                }
                visit(entry, field);
            }
        }
        end.map(drop)
    }
}

/// For `nvtxPayloadSchemaRegister`. Returns the id, or 0.
///
/// # Safety
/// It is null or as NVTX describes it.
pub(super) unsafe fn register(domain: usize, attributes: *const SchemaAttributes) -> u64 {
    const STATIC: u64 = 1;
    const DYNAMIC: u64 = 2;
    // SAFETY: the caller says so.
    let Some(given) = (unsafe { attributes.as_ref() }).filter(|given| !given.entries.is_null()) else { return 0 };
    let field = |bit: u32, value: usize| Some(value).filter(|value| given.mask & 1 << bit != 0 && *value != 0);
    let add = || {
        let all = 0..field(5, given.entry_count).unwrap_or(usize::MAX);
        // SAFETY: there are so many entries, or else one without a type ends them.
        let entries = all.map(|index| unsafe { *given.entries.add(index) }).take_while(|entry| entry.kind != 0);
        let (id, pack) = (field(8, given.id as usize).unwrap_or(0) as u64, field(7, given.pack).unwrap_or(0));
        let mut schema = Schema { domain, id, layout: None, pack, entries: entries.collect() };
        let (mut end, mut align) = (0, 1);
        let is_whole = schema.walk(&[], |_, Field { offset, layout, .. }| {
            (end, align) = (offset.saturating_add(layout.size).max(end), layout.align.max(align));
        });
        let size =
            field(6, given.size).or_else(|| end.checked_next_multiple_of(align).filter(|_| given.kind == STATIC));
        schema.layout = size.filter(|_| given.kind != DYNAMIC && is_whole.is_some()).map(|size| Layout { size, align });
        let last = schema.entries.iter().rposition(|entry| entry.flags & ROLE == MESSAGE);
        // Which entry of a union is there is not worked out.
        schema.entries.truncate(last.filter(|_| [STATIC, DYNAMIC].contains(&given.kind)).map_or(0, |last| last + 1));
        keep(schema)
    };
    tls::guarded(add).unwrap_or(0)
}

/// For `nvtxPayloadEnumRegister`. Returns the id, or 0.
///
/// # Safety
/// It is null or as NVTX describes it.
pub(super) unsafe fn register_enum(domain: usize, attributes: *const EnumAttributes) -> u64 {
    // SAFETY: the caller says so.
    let Some(given) = (unsafe { attributes.as_ref() }) else { return 0 };
    let layout = (given.mask & 1 << 4 != 0 && given.size > 0).then_some(Layout { size: given.size, align: given.size });
    let id = if given.mask & 1 << 5 != 0 { given.id } else { 0 };
    tls::guarded(|| keep(Schema { domain, id, layout, ..Schema::default() })).unwrap_or(0)
}

/// The text in code units of `unit` bytes, up to a zero.
///
/// # Safety
/// So many units can be read, or else those up to a zero.
unsafe fn text<'a>(start: *const u8, unit: usize, most: usize) -> Name<'a> {
    // SAFETY: the caller says so.
    let units = (0..most).map(|index| unsafe { std::slice::from_raw_parts(start.add(index * unit), unit) });
    let units = units.map(|unit| number(unit).unwrap_or(0) as u32).take_while(|unit| *unit != 0);
    let known = |letter: Option<char>| letter.unwrap_or(char::REPLACEMENT_CHARACTER);
    let letters: String = match unit {
        // SAFETY: they have just been read.
        1 => return unsafe { std::slice::from_raw_parts(start, units.count()) }.into(),
        2 => char::decode_utf16(units.map(|unit| unit as u16)).map(|letter| known(letter.ok())).collect(),
        _ => units.map(|unit| known(char::from_u32(unit))).collect(),
    };
    letters.into_bytes().into()
}

/// # Safety
/// The payload is as the entry describes it.
unsafe fn read<'a>(entry: &Entry, field: Field, bytes: &'a [u8]) -> Option<Name<'a>> {
    let (own, unit) = (bytes.get(field.offset..)?.get(..field.layout.size)?, size_of_predefined(entry.kind)?);
    let most = field.count.unwrap_or(usize::MAX);
    let address = || number(own).filter(|address| *address != 0);
    // SAFETY: the caller says so. A handle is the address of a C string.
    unsafe {
        let inside =
            |start: usize| bytes.get(start..).map(|rest| text(rest.as_ptr(), unit, most.min(rest.len() / unit)));
        match entry.flags {
            _ if entry.kind == REGISTERED_STRING && !entry.is_elsewhere() => Some(narrow(address()? as *const c_char)),
            _ if !entry.is_string() => None,
            flags if flags & OFFSET_FROM_BASE != 0 => inside(number(own)?),
            flags if flags & OFFSET_FROM_HERE != 0 => inside(field.offset.wrapping_add(number(own)?)),
            // Later releases of NVTX no longer say that a bare string is a pointer.
            _ if entry.is_bare_string() && !os::is_readable(address()?) => None,
            _ if entry.is_elsewhere() => Some(text(address()? as *const u8, unit, most)),
            _ => inside(field.offset),
        }
    }
}

/// The last message in a payload.
///
/// # Safety
/// The payload is as the schema with this id describes it.
pub(super) unsafe fn message(domain: usize, id: u64, bytes: &[u8]) -> Option<Name<'_>> {
    let mut message = None;
    find(domain, id)?.walk(bytes, |entry, field| {
        if entry.flags & ROLE == MESSAGE {
            // SAFETY: the caller says so.
            message = unsafe { read(entry, field, bytes) }.or(message.take());
        }
    });
    message
}
