//! Values and their types.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

/// The type of an attribute's values. The numbers are those of the C API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Type {
    /// Opaque bytes.
    Usr = 1,
    /// A signed 64-bit integer.
    Int,
    /// An unsigned 64-bit integer.
    Uint,
    /// Text. Any bytes are allowed.
    String,
    /// An address, shown in hexadecimal.
    Addr,
    /// A 64-bit floating-point number.
    Double,
    /// True or false.
    Bool,
    /// One of these types.
    Type,
    /// A pointer, which means something only inside the process.
    Ptr,
}

impl Type {
    /// Every type, in the order of its number.
    pub const ALL: [Type; 9] =
        [Type::Usr, Type::Int, Type::Uint, Type::String, Type::Addr, Type::Double, Type::Bool, Type::Type, Type::Ptr];

    /// The type with this number in the C API.
    pub fn from_number(number: u64) -> Option<Type> {
        Self::ALL.get(usize::try_from(number).ok()?.checked_sub(1)?).copied()
    }

    /// The type with this name.
    pub fn from_name(name: &[u8]) -> Option<Type> {
        Self::ALL.into_iter().find(|candidate| candidate.name().as_bytes() == name)
    }

    /// The name that files and queries use.
    pub fn name(self) -> &'static str {
        ["usr", "int", "uint", "string", "addr", "double", "bool", "type", "ptr"][self as usize - 1]
    }

    /// Whether values of this type are quantities.
    pub fn is_number(self) -> bool {
        matches!(self, Type::Int | Type::Uint | Type::Double)
    }
}

/// A value of an attribute. Two values are equal if their types and bits are, so a NaN equals itself.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant is the `Type` of the same name")]
// With a whole word for the tag, and the numbers of `Type`, taking one apart or putting one together needs no branch.
#[repr(u64)]
pub enum Value<'a> {
    Usr(&'a [u8]) = 1,
    Int(i64),
    Uint(u64),
    String(&'a [u8]),
    Addr(u64),
    Double(f64),
    Bool(bool),
    Type(Type),
    Ptr(u64),
}

impl<'a> Value<'a> {
    /// The value's type.
    #[inline]
    pub fn value_type(self) -> Type {
        self.parts().0
    }

    /// The type, the bits of a fixed-size value (else 0), and the bytes of a string or blob (else none).
    #[inline]
    pub fn parts(self) -> (Type, u64, &'a [u8]) {
        match self {
            Value::Usr(bytes) => (Type::Usr, 0, bytes),
            Value::Int(number) => (Type::Int, number as u64, &[]),
            Value::Uint(number) => (Type::Uint, number, &[]),
            Value::String(bytes) => (Type::String, 0, bytes),
            Value::Addr(address) => (Type::Addr, address, &[]),
            Value::Double(number) => (Type::Double, number.to_bits(), &[]),
            Value::Bool(truth) => (Type::Bool, truth.into(), &[]),
            Value::Type(named) => (Type::Type, named as u64, &[]),
            Value::Ptr(address) => (Type::Ptr, address, &[]),
        }
    }

    /// The inverse of [`Value::parts`].
    #[inline]
    pub fn from_parts(value_type: Type, bits: u64, bytes: &'a [u8]) -> Self {
        match value_type {
            Type::Usr => Value::Usr(bytes),
            Type::Int => Value::Int(bits as i64),
            Type::Uint => Value::Uint(bits),
            Type::String => Value::String(bytes),
            Type::Addr => Value::Addr(bits),
            Type::Double => Value::Double(f64::from_bits(bits)),
            Type::Bool => Value::Bool(bits != 0),
            Type::Type => Value::Type(Type::from_number(bits).unwrap_or(Type::Usr)),
            Type::Ptr => Value::Ptr(bits),
        }
    }

    /// The exact value of an integer, address or truth value.
    #[inline]
    pub fn as_integer(self) -> Option<i128> {
        match self {
            Value::Int(number) => Some(number.into()),
            Value::Uint(number) | Value::Addr(number) => Some(number.into()),
            Value::Bool(truth) => Some(truth.into()),
            _ => None,
        }
    }

    /// The nearest double of anything that counts as a number.
    #[inline]
    pub fn as_double(self) -> Option<f64> {
        match self {
            Value::Double(number) => Some(number),
            Value::Int(number) => Some(number as f64),
            Value::Uint(number) | Value::Addr(number) => Some(number as f64),
            Value::Bool(truth) => Some(u8::from(truth).into()),
            _ => None,
        }
    }

    /// The same value in another type, where that type can hold it.
    #[inline]
    pub fn converted(self, to: Type) -> Option<Self> {
        if self.value_type() == to {
            return Some(self);
        }
        let whole = || match self {
            Value::Double(number) => (number.fract() == 0.0).then_some(number as i128),
            _ => self.as_integer(),
        };
        match to {
            Type::Double => self.as_double().map(Value::Double),
            Type::Int => whole()?.try_into().ok().map(Value::Int),
            Type::Uint => whole()?.try_into().ok().map(Value::Uint),
            Type::Addr => whole()?.try_into().ok().map(Value::Addr),
            Type::Bool => whole().filter(|number| (0..=1).contains(number)).map(|number| Value::Bool(number == 1)),
            _ => None,
        }
    }

    /// A total order: numbers of any type by their size (NaN last), then everything else by type and bytes.
    #[inline]
    pub fn compare(self, other: Value<'_>) -> Ordering {
        match (self, other) {
            (Value::Uint(left), Value::Uint(right)) => left.cmp(&right),
            (Value::Double(left), Value::Double(right)) => {
                left.partial_cmp(&right).unwrap_or_else(|| self.compare_any(other))
            }
            _ => self.compare_any(other),
        }
    }

    fn compare_any(self, other: Value<'_>) -> Ordering {
        fn doubles(left: f64, right: f64) -> Ordering {
            left.partial_cmp(&right).unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
        }
        let mixed = |left: i128, right: f64| doubles(left as f64, right).then_with(|| left.cmp(&(right as i128)));
        match (self, self.as_integer(), other, other.as_integer()) {
            (_, Some(left), _, Some(right)) => left.cmp(&right),
            (Value::Double(left), _, Value::Double(right), _) => doubles(left, right),
            (_, Some(left), Value::Double(right), _) => mixed(left, right),
            (Value::Double(left), _, _, Some(right)) => mixed(right, left).reverse(),
            _ => (self.as_double().is_none(), self.parts()).cmp(&(other.as_double().is_none(), other.parts())),
        }
    }
}

impl PartialEq for Value<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let ((own_type, bits, bytes), (other_type, other_bits, other_bytes)) = (self.parts(), other.parts());
        // `memcmp` is slow on the dangling pointer of an empty slice.
        (own_type, bits, bytes.len()) == (other_type, other_bits, other_bytes.len())
            && (bytes.is_empty() || bytes == other_bytes)
    }
}

impl Eq for Value<'_> {}

impl Hash for Value<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.parts() {
            (_, bits, []) => state.write_u64(bits),
            (_, _, bytes) => state.write(bytes),
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        crate::text::push_exact(&mut text, *self);
        formatter.write_str(&String::from_utf8_lossy(&text))
    }
}

macro_rules! values_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value<'_> {
            #[inline]
            fn from(value: $source) -> Self {
                Value::$variant(value as _)
            }
        }
    )*};
}

values_from!(i32 => Int, i64 => Int, u32 => Uint, u64 => Uint, usize => Uint, f32 => Double, f64 => Double, bool => Bool);

impl<'a> From<&'a str> for Value<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        Value::String(text.as_bytes())
    }
}

/// A value without a lifetime: the bytes of a string lie in a buffer that its owner keeps.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(4))]
pub(crate) struct Packed {
    pub value_type: Type,
    pub bits: u64,
}

impl Packed {
    /// A string's start takes 36 bits and its length 28, which is the longest line that the reader accepts.
    const LENGTH_BITS: u32 = 28;

    #[inline(always)]
    pub fn new(value: Value<'_>, buffer: &mut Vec<u8>) -> Self {
        match value {
            Value::Uint(bits) => Packed { value_type: Type::Uint, bits },
            Value::Int(number) => Packed { value_type: Type::Int, bits: number as u64 },
            Value::Double(number) => Packed { value_type: Type::Double, bits: number.to_bits() },
            _ => Self::of_other(value, buffer),
        }
    }

    fn of_other(value: Value<'_>, buffer: &mut Vec<u8>) -> Self {
        match value.parts() {
            (value_type @ (Type::String | Type::Usr), _, bytes) => {
                let start = buffer.len();
                buffer.extend_from_slice(&bytes[..bytes.len().min((1 << Self::LENGTH_BITS) - 1)]);
                Packed { value_type, bits: (start as u64) << Self::LENGTH_BITS | (buffer.len() - start) as u64 }
            }
            (value_type, bits, _) => Packed { value_type, bits },
        }
    }

    /// Most values are unsigned, and the test for that lets the compiler skip the caller's own dispatch too.
    #[inline(always)]
    pub fn value(self, buffer: &[u8]) -> Value<'_> {
        if self.value_type == Type::Uint { Value::Uint(self.bits) } else { self.other_value(buffer) }
    }

    #[inline]
    fn other_value(self, buffer: &[u8]) -> Value<'_> {
        let bytes =
            || &buffer[(self.bits >> Self::LENGTH_BITS) as usize..][..self.bits as usize % (1 << Self::LENGTH_BITS)];
        match self.value_type {
            Type::String => Value::String(bytes()),
            Type::Usr => Value::Usr(bytes()),
            other => Value::from_parts(other, self.bits, &[]),
        }
    }
}
