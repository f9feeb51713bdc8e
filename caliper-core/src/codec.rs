//! Records as bytes, for buffers that never leave the process.

use caliper_format::{NodeId, Record, RecordBuf, Type, Value};

/// Appends a record.
#[inline]
pub fn encode(record: Record<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(&(record.nodes.len() as u32).to_ne_bytes());
    record.nodes.iter().for_each(|id| out.extend_from_slice(&id.0.to_ne_bytes()));
    out.extend_from_slice(&(record.values().len() as u32).to_ne_bytes());
    for (attribute, value) in record.values() {
        let (value_type, bits, bytes) = value.parts();
        out.extend_from_slice(&attribute.0.to_ne_bytes());
        out.push(value_type as u8);
        out.extend_from_slice(&(bits + bytes.len() as u64).to_ne_bytes());
        out.extend_from_slice(bytes);
    }
}

/// Takes four bytes off the front.
#[inline]
pub fn take_u32(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_ne_bytes(bytes.split_off(..4)?.try_into().ok()?))
}

/// Takes eight bytes off the front.
#[inline]
pub fn take_u64(bytes: &mut &[u8]) -> Option<u64> {
    Some(u64::from_ne_bytes(bytes.split_off(..8)?.try_into().ok()?))
}

/// Takes a record off the front, and puts each of its values through `convert`.
#[inline]
pub fn decode<'a>(
    bytes: &mut &'a [u8],
    record: &mut RecordBuf,
    mut convert: impl FnMut(NodeId, Value<'a>) -> Value<'a>,
) -> Option<()> {
    record.clear();
    for _ in 0..take_u32(bytes)? {
        record.nodes.push(NodeId(take_u32(bytes)?));
    }
    for _ in 0..take_u32(bytes)? {
        let attribute = NodeId(take_u32(bytes)?);
        let (value_type, bits) = (Type::from_number((*bytes.split_off_first()?).into())?, take_u64(bytes)?);
        let length = if matches!(value_type, Type::String | Type::Usr) { bits as usize } else { 0 };
        record.push(attribute, convert(attribute, Value::from_parts(value_type, bits, bytes.split_off(..length)?)));
    }
    Some(())
}
