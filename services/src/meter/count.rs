//! The numbers that other libraries give, and how a counter has grown.

use caliper_format::Value;

/// A reading, in the type that its library has for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Count {
    I32(i32),
    U32(u32),
    I64(i64),
    U64(u64),
    F64(f64),
}

impl Count {
    pub fn value(self) -> Value<'static> {
        match self {
            Count::I32(number) => Value::Int(number.into()),
            Count::U32(number) => Value::Uint(number.into()),
            Count::I64(number) => Value::Int(number),
            Count::U64(number) => Value::Uint(number),
            Count::F64(number) => Value::Double(number),
        }
    }

    /// A counter of 32 bits that has gone back has wrapped. A wider one has been reset, so its growth is not known.
    pub fn growth_since(self, previous: Count) -> Option<Value<'static>> {
        Some(match (self, previous) {
            (Count::I32(now), Count::I32(then)) => Value::Uint(now.wrapping_sub(then).cast_unsigned().into()),
            (Count::U32(now), Count::U32(then)) => Value::Uint(now.wrapping_sub(then).into()),
            (Count::I64(now), Count::I64(then)) if now >= then => Value::Uint(now.abs_diff(then)),
            (Count::U64(now), Count::U64(then)) => Value::Uint(now.checked_sub(then)?),
            (Count::F64(now), Count::F64(then)) if now >= then => Value::Double(now - then),
            _ => return None,
        })
    }
}

/// The sum of two numbers of one type.
pub(crate) fn plus(one: Value<'static>, other: Value<'static>) -> Value<'static> {
    match (one, other) {
        (Value::Int(one), Value::Int(other)) => Value::Int(one.saturating_add(other)),
        (Value::Uint(one), Value::Uint(other)) => Value::Uint(one.saturating_add(other)),
        _ => Value::Double(one.as_double().unwrap_or(0.0) + other.as_double().unwrap_or(0.0)),
    }
}
