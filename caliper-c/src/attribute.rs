//! Attributes.

use std::ffi::{c_char, c_int, c_uint};

use caliper::{Attribute, Properties, Type, Value, guarded};
use caliper_core::FIXED_ATTRIBUTES;

use crate::convert::{INVALID_ID, Id, array, attribute, bytes, id};
use crate::variant::{Variant, variant};

const fn fixed(name: &str) -> Id {
    const fn is_same(left: &[u8], right: &[u8]) -> bool {
        match (left, right) {
            ([first, left @ ..], [other, right @ ..]) => first.eq_ignore_ascii_case(other) && is_same(left, right),
            _ => left.is_empty() && right.is_empty(),
        }
    }
    let mut index = 0;
    while !is_same(FIXED_ATTRIBUTES[index].as_bytes(), name.as_bytes()) {
        index += 1;
    }
    id(Attribute::from_index(index as u32))
}

/// These never change, so it does not matter that programs get copies of them.
macro_rules! exported_ids {
    ($($symbol:ident = $id:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub static mut $symbol: Id = $id;
    )*};
}

exported_ids! {
    cali_class_aggregatable_attr_id = fixed("class.aggregatable");
    cali_class_symboladdress_attr_id = fixed("class.symboladdress");
    cali_class_memoryaddress_attr_id = fixed("class.memoryaddress");
    cali_class_iteration_attr_id = fixed("class.iteration");
    cali_subscription_event_attr_id = fixed("subscription_event");
    cali_loop_attr_id = fixed("loop");
    cali_region_attr_id = fixed("region");
    cali_phase_attr_id = fixed("phase");
    cali_annotation_attr_id = fixed("annotation");
    cali_function_attr_id = fixed("function");
    cali_statement_attr_id = fixed("statement");
    cali_alloc_fn_attr_id = INVALID_ID;
    cali_alloc_label_attr_id = INVALID_ID;
    cali_alloc_uid_attr_id = INVALID_ID;
    cali_alloc_addr_attr_id = INVALID_ID;
    cali_alloc_elem_size_attr_id = INVALID_ID;
    cali_alloc_num_elems_attr_id = INVALID_ID;
    cali_alloc_total_size_attr_id = INVALID_ID;
    cali_alloc_same_size_count_attr_id = INVALID_ID;
}

/// Two C arrays as pairs. Empty variants are left out.
pub unsafe fn pairs<'a>(
    count: c_int,
    ids: *const Id,
    values: *const Variant,
) -> impl Iterator<Item = (Attribute, Value<'a>)> {
    // SAFETY: the caller has that many of each, and its variants are valid.
    unsafe {
        array(ids, count)
            .iter()
            .zip(array(values, count))
            .filter_map(|(&id, value)| Some((attribute(id), value.value()?)))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_create_attribute_with_metadata(
    name: *const c_char,
    value_type: c_uint,
    properties: c_int,
    count: c_int,
    keys: *const Id,
    values: *const Variant,
) -> Id {
    // SAFETY: the caller has a C string.
    let Some(name) = (unsafe { bytes(name) }) else { return INVALID_ID };
    if let Some(value_type) = Type::from_number(value_type.into()).filter(|_| count == 0) {
        return id(Attribute::new(name, value_type, Properties(properties as u32)));
    }
    let create = || {
        let Some(value_type) = Type::from_number(value_type.into()) else {
            caliper::warn_of_misuse("An attribute with an invalid type is not created");
            return None;
        };
        // SAFETY: the caller has the two arrays.
        let metadata: Vec<_> = unsafe { pairs(count, keys, values) }.collect();
        Some(Attribute::with_metadata(name, value_type, Properties(properties as u32), &metadata))
    };
    guarded(create).flatten().map_or(INVALID_ID, id)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_create_attribute(name: *const c_char, value_type: c_uint, properties: c_int) -> Id {
    // SAFETY: the caller has a C string.
    unsafe { cali_create_attribute_with_metadata(name, value_type, properties, 0, std::ptr::null(), std::ptr::null()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_make_loop_iteration_attribute(name: *const c_char) -> Id {
    // SAFETY: the caller has a C string.
    unsafe { bytes(name) }.map_or(INVALID_ID, |name| id(Attribute::loop_iteration(name)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_find_attribute(name: *const c_char, length: usize) -> Id {
    // SAFETY: the caller has that many bytes.
    Attribute::find(unsafe { array(name.cast::<u8>(), length) }).map_or(INVALID_ID, id)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_find_attribute(name: *const c_char) -> Id {
    // SAFETY: the caller has a C string.
    unsafe { bytes(name) }.and_then(Attribute::find).map_or(INVALID_ID, id)
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_attribute_name(id: Id) -> *const c_char {
    attribute(id).name().map_or(std::ptr::null(), |name| name.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_attribute_type(id: Id) -> c_uint {
    attribute(id).value_type().map_or(0, |value_type| value_type as c_uint)
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_attribute_properties(id: Id) -> c_int {
    attribute(id).properties().map_or(0, |properties| properties.0 as c_int)
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_attribute_metadata(id: Id, key: Id) -> Variant {
    variant(attribute(id).metadata(attribute(key)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_attribute_after(previous: Id) -> Id {
    let next = guarded(|| Attribute::all().into_iter().map(id).find(|&id| previous == INVALID_ID || id > previous));
    next.flatten().unwrap_or(INVALID_ID)
}
