//! `cali_variant_t`, and the names of types and properties.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use caliper::{Properties, Type, Value, guarded};

use crate::convert::{Sink, array, send, text};

/// The low byte of the first word is the type. For a string or blob, three bytes of a checksum and the length follow.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Variant {
    type_and_size: u64,
    bits: u64,
}

impl Variant {
    pub const EMPTY: Variant = Variant { type_and_size: 0, bits: 0 };

    fn value_type(self) -> Option<Type> {
        Type::from_number(self.type_and_size & 0xFF)
    }

    /// The value, with a string's bytes as they were given.
    unsafe fn exact<'a>(self) -> Option<Value<'a>> {
        let value_type = self.value_type()?;
        let bits = match value_type {
            // The rest of the union is not always cleared.
            Type::Bool => self.bits.to_ne_bytes()[0].into(),
            Type::Type => self.bits as u32 as u64,
            _ => self.bits,
        };
        // SAFETY: a variant of another type has the length 0, and else points to that many bytes.
        let bytes = unsafe { array(std::ptr::with_exposed_provenance(self.bits as usize), self.type_and_size >> 32) };
        Some(Value::from_parts(value_type, bits, bytes))
    }

    /// The value. Programs often count a string's NUL in its length, which makes no difference.
    pub unsafe fn value<'a>(self) -> Option<Value<'a>> {
        // SAFETY: as for the caller.
        Some(match unsafe { self.exact() }? {
            Value::String([bytes @ .., 0]) => Value::String(bytes),
            value => value,
        })
    }

    fn number(self) -> Option<Value<'static>> {
        // SAFETY: these types point to nothing.
        unsafe {
            self.value_type()
                .filter(|own| !matches!(own, Type::String | Type::Usr | Type::Ptr))
                .and_then(|_| self.exact())
        }
    }
}

impl From<Value<'_>> for Variant {
    fn from(value: Value<'_>) -> Variant {
        match value.parts() {
            (value_type @ (Type::String | Type::Usr), _, bytes) => {
                // Programs that were built against Caliper's own headers compare these bits themselves.
                let samples = [0, bytes.len() / 2, bytes.len().wrapping_sub(1)]
                    .map(|place| bytes.get(place).copied().unwrap_or(0));
                let low = u32::from_be_bytes([samples[0], samples[1], samples[2], value_type as u8]);
                Variant {
                    type_and_size: (bytes.len() as u64) << 32 | u64::from(low),
                    bits: bytes.as_ptr().expose_provenance() as u64,
                }
            }
            (value_type, bits, _) => Variant { type_and_size: value_type as u64, bits },
        }
    }
}

pub fn variant(value: Option<Value<'_>>) -> Variant {
    value.map(Variant::from).unwrap_or_default()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_make_variant(value_type: c_uint, data: *const c_void, size: usize) -> Variant {
    // SAFETY: the caller has that many bytes.
    let bytes = unsafe { array(data.cast::<u8>(), size) };
    let (half, whole) = (bytes.first_chunk().copied(), bytes.first_chunk().copied());
    variant(Type::from_number(value_type.into()).and_then(|value_type| match value_type {
        Type::String | Type::Usr => Some(Value::from_parts(value_type, 0, bytes)),
        Type::Ptr => Some(Value::Ptr(data.expose_provenance() as u64)),
        Type::Bool => Some(Value::Bool(bytes.iter().any(|byte| *byte != 0))),
        Type::Type => Type::from_number(u32::from_ne_bytes(half?).into()).map(Value::Type),
        _ if whole.is_some() => Some(Value::from_parts(value_type, u64::from_ne_bytes(whole?), &[])),
        Type::Int => Some(i32::from_ne_bytes(half?).into()),
        Type::Double => Some(f32::from_ne_bytes(half?).into()),
        Type::Uint | Type::Addr => Some(Value::from_parts(value_type, u32::from_ne_bytes(half?).into(), &[])),
    }))
}

macro_rules! constructors {
    ($($name:ident($argument:ident: $source:ty) = $value:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name($argument: $source) -> Variant {
            variant($value)
        }
    )*};
}

constructors! {
    cali_make_variant_from_bool(truth: bool) = Some(truth.into());
    cali_make_variant_from_int(number: c_int) = Some(number.into());
    cali_make_variant_from_int64(number: i64) = Some(number.into());
    cali_make_variant_from_uint(number: u64) = Some(number.into());
    cali_make_variant_from_double(number: f64) = Some(number.into());
    cali_make_variant_from_type(number: c_uint) = Type::from_number(number.into()).map(Value::Type);
    cali_make_variant_from_ptr(pointer: *mut c_void) = Some(Value::Ptr(pointer.expose_provenance() as u64));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_make_variant_from_string(string: *const c_char) -> Variant {
    // SAFETY: the caller has a C string.
    variant((!string.is_null()).then(|| Value::String(unsafe { CStr::from_ptr(string) }.to_bytes())))
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_make_empty_variant() -> Variant {
    Variant::default()
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_variant_is_empty(variant: Variant) -> bool {
    variant.value_type().is_none()
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_variant_get_type(variant: Variant) -> c_uint {
    variant.value_type().map_or(0, |value_type| value_type as c_uint)
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_variant_get_size(variant: Variant) -> usize {
    match variant.value_type() {
        None => 0,
        Some(Type::String | Type::Usr) => (variant.type_and_size >> 32) as usize,
        Some(Type::Bool) => size_of::<bool>(),
        Some(Type::Type) => size_of::<c_uint>(),
        Some(_) => size_of::<u64>(),
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_variant_get_data(variant: Option<&Variant>) -> *const c_void {
    match variant.and_then(|variant| Some((variant, variant.value_type()?))) {
        None => std::ptr::null(),
        Some((variant, Type::String | Type::Usr | Type::Ptr)) => {
            std::ptr::with_exposed_provenance(variant.bits as usize)
        }
        Some((variant, _)) => (&raw const variant.bits).cast(),
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_variant_get_ptr(variant: Variant) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(if variant.value_type() == Some(Type::Ptr) {
        variant.bits as usize
    } else {
        0
    })
}

/// A double loses its fraction.
fn whole(value: Value<'_>) -> Option<i128> {
    match value {
        Value::Double(number) => number.is_finite().then_some(number as i128),
        Value::Type(named) => Some(named as i128),
        _ => value.as_integer(),
    }
}

macro_rules! conversions {
    ($($name:ident -> $target:ty = $convert:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name(variant: Variant, succeeded: Option<&mut bool>) -> $target {
            let converted: Option<$target> = variant.number().and_then($convert);
            if let Some(succeeded) = succeeded { *succeeded = converted.is_some(); }
            converted.unwrap_or_default()
        }
    )*};
}

conversions! {
    cali_variant_to_int -> c_int = |value| whole(value)?.try_into().ok();
    cali_variant_to_int64 -> i64 = |value| whole(value)?.try_into().ok();
    cali_variant_to_uint -> u64 = |value| whole(value)?.try_into().ok();
    cali_variant_to_double -> f64 = |value| value.as_double().or_else(|| Some(whole(value)? as f64));
    cali_variant_to_bool -> bool = |value| value.as_integer().map(|number| number != 0);
    cali_variant_to_type -> c_uint = |value| if let Value::Type(named) = value { Some(named as c_uint) } else { None };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_variant_compare(left: Variant, right: Variant) -> c_int {
    // SAFETY: the caller's variants are valid.
    match unsafe { (left.value(), right.value()) } {
        (Some(left), Some(right)) if left.value_type() == right.value_type() => left.compare(right) as c_int,
        _ => left.value_type().cmp(&right.value_type()) as c_int,
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_variant_eq(left: Variant, right: Variant) -> bool {
    // SAFETY: the caller's variants are valid.
    unsafe { left.value() == right.value() }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn _cali_variant_value_eq(left: Variant, right: Variant) -> bool {
    // SAFETY: the caller's variants are valid.
    unsafe { cali_variant_eq(left, right) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_variant_pack(variant: Variant, buffer: *mut u8) -> usize {
    let bytes = [variant.type_and_size, variant.bits].into_iter().flat_map(crate::snapshot::packed);
    // SAFETY: the caller has room for 20 bytes.
    bytes.zip(0..).map(|(byte, place)| unsafe { buffer.add(place).write(byte) }).count()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_variant_unpack(
    buffer: *const u8,
    read: Option<&mut usize>,
    succeeded: Option<&mut bool>,
) -> Variant {
    let mut length = 0;
    // SAFETY: the caller has what `cali_variant_pack` wrote.
    let [type_and_size, bits] = [(); 2].map(|()| unsafe { crate::snapshot::unpacked(buffer, &mut length) });
    let is_valid = type_and_size & 0xFF <= Type::Ptr as u64;
    if let Some(succeeded) = succeeded {
        *succeeded = is_valid;
    }
    read.into_iter().filter(|_| is_valid).for_each(|read| *read += length);
    if is_valid { Variant { type_and_size, bits } } else { Variant::default() }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_spell_value(variant: Variant, sink: Sink, context: *mut c_void) {
    let mut spelled = Vec::new();
    // SAFETY: the caller's variant is valid, and its function takes its context.
    unsafe {
        guarded(|| variant.value().map(|value| caliper_format::text::push_escaped(&mut spelled, value)));
        send(sink, context, &spelled);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_type2string(number: c_uint) -> *const c_char {
    const NAMES: [&CStr; 10] =
        [c"inv", c"usr", c"int", c"uint", c"string", c"addr", c"double", c"bool", c"type", c"ptr"];
    NAMES.get(number as usize).unwrap_or(&NAMES[0]).as_ptr()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_string2type(name: *const c_char) -> c_uint {
    // SAFETY: the caller has a C string.
    guarded(|| Type::from_name(unsafe { text(name) }.as_bytes())).flatten().map_or(0, |named| named as c_uint)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_prop2string(properties: c_int, buffer: *mut c_char, size: usize) -> c_int {
    let write = || {
        let names = Properties(properties as u32).names().collect::<Vec<_>>().join(":") + "\0";
        (names.len() <= size && !buffer.is_null()).then(|| {
            // SAFETY: the caller has `size` bytes.
            unsafe { buffer.copy_from_nonoverlapping(names.as_ptr().cast(), names.len()) };
            names.len() as c_int - 1
        })
    };
    guarded(write).flatten().unwrap_or(-1)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_string2prop(names: *const c_char) -> c_int {
    let read = || {
        // SAFETY: the caller has a C string.
        let names = unsafe { text(names) };
        let words = names.split(|character: char| !character.is_alphanumeric() && character != '_');
        words.filter_map(Properties::from_name).fold(0, |all, property| all | property.0 as c_int)
    };
    guarded(read).unwrap_or(0)
}
