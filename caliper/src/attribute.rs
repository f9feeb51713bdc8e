//! Attributes: named, typed values that snapshots record beside the regions.

use std::ffi::CStr;
use std::marker::PhantomData;

use caliper_core::{Ending, QuickMarks, State, Target, Which};
use caliper_format::{Properties, Type, Value};

use crate::Snapshot;
use crate::lifecycle::with_state;
use crate::mark::mark;

/// The key of a value. Creating one takes a lookup by name, so keep it where it is used often.
///
/// ```
/// use caliper::{Attribute, Properties, Type, Value};
///
/// let cells = Attribute::new("cells", Type::Int, Properties::AS_VALUE);
/// cells.set(4096);
/// assert_eq!(cells.get(), Some(Value::Int(4096)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attribute(u32);

impl Attribute {
    /// What is left where none could be found or created. Using it gets a warning.
    pub const INVALID: Attribute = Attribute(u32::MAX - 1);

    /// The attribute with this name. The type and the properties count only if it is new.
    #[inline(always)]
    pub fn new(name: impl AsRef<[u8]>, value_type: Type, properties: Properties) -> Attribute {
        let name = name.as_ref();
        Self::known(name).unwrap_or_else(|| Self::with_metadata(name, value_type, properties, &[]))
    }

    /// The attribute with this name, if the thread has used that before.
    #[inline(always)]
    fn known(name: &[u8]) -> Option<Attribute> {
        QuickMarks::get()?.find_attribute(name).map(Attribute)
    }

    /// As [`Attribute::new`], with values that describe the attribute itself.
    #[inline(never)]
    pub fn with_metadata(
        name: impl AsRef<[u8]>,
        value_type: Type,
        properties: Properties,
        metadata: &[(Attribute, Value<'_>)],
    ) -> Attribute {
        let created = with_state(|state| {
            let metadata: Vec<_> =
                metadata.iter().filter_map(|&(key, value)| Some((state.attribute_at(key.0)?, value))).collect();
            Attribute(state.attribute(name.as_ref(), value_type, properties, &metadata).index)
        });
        created.unwrap_or(Self::INVALID)
    }

    /// `iteration#name`, which holds the number of a loop's iteration.
    #[inline(always)]
    pub fn loop_iteration(loop_name: impl AsRef<[u8]>) -> Attribute {
        #[inline(never)]
        fn slowly(name: &[u8]) -> Option<u32> {
            with_state(|state| state.iteration_attribute(name).index)
        }
        let name = loop_name.as_ref();
        QuickMarks::get()
            .and_then(
                #[inline(always)]
                |marks| marks.find_iteration(name),
            )
            .or_else(|| slowly(name))
            .map_or(Self::INVALID, Attribute)
    }

    /// The attribute with this name, if there is one.
    #[inline(always)]
    pub fn find(name: impl AsRef<[u8]>) -> Option<Attribute> {
        #[inline(never)]
        fn slowly(name: &[u8]) -> Option<Attribute> {
            with_state(|state| Some(Attribute(state.find_attribute(name)?.index)))?
        }
        let name = name.as_ref();
        Self::known(name).or_else(|| slowly(name))
    }

    /// Every attribute so far.
    pub fn all() -> Vec<Attribute> {
        let listed = |state: &mut State| {
            let defined = (0..).map_while(|index| Some((index, state.runtime().tree.attribute_at(index)?)));
            defined.filter(|(index, attribute)| attribute.index == *index).map(|(index, _)| Attribute(index)).collect()
        };
        with_state(listed).unwrap_or_default()
    }

    /// The attribute with this [`Attribute::index`]. The number is checked when the attribute is used.
    #[inline]
    pub const fn from_index(index: u32) -> Attribute {
        Attribute(if index > Self::INVALID.0 { Self::INVALID.0 } else { index })
    }

    /// Its number in this process, counting from 0.
    pub const fn index(self) -> u32 {
        self.0
    }

    fn describe<R>(self, read: impl FnOnce(&'static caliper_core::Attribute) -> R) -> Option<R> {
        with_state(|state| state.runtime().tree.attribute_at(self.0).map(read)).flatten()
    }

    /// Its name, unless it is invalid.
    pub fn name(self) -> Option<&'static CStr> {
        self.describe(|attribute| attribute.c_name)
    }

    /// The type of its values, unless it is invalid.
    pub fn value_type(self) -> Option<Type> {
        self.describe(|attribute| attribute.value_type)
    }

    /// Its flags, unless it is invalid.
    pub fn properties(self) -> Option<Properties> {
        self.describe(|attribute| attribute.properties)
    }

    /// Whether asking for this attribute finds values of `other`: it is the same, or one of the classic kinds of `region`.
    pub fn includes(self, other: Attribute) -> bool {
        other.describe(|other| other).and_then(|other| self.describe(|own| own.includes(other))).unwrap_or(false)
    }

    /// The value that its metadata gives to `key`.
    pub fn metadata(self, key: Attribute) -> Option<Value<'static>> {
        let key = key.describe(|key| key)?;
        self.describe(|attribute| attribute.described(key)).flatten()
    }

    #[inline(never)]
    pub(crate) fn with<R>(self, act: impl FnOnce(&mut State, &'static caliper_core::Attribute) -> R) -> Option<R> {
        with_state(|state| state.attribute_at(self.0).map(|attribute| act(state, attribute))).flatten()
    }

    /// Adds a value inside the present one. A number is converted to the attribute's type where that can hold it.
    #[inline(always)]
    pub fn begin<'a>(self, value: impl Into<Value<'a>>) {
        let index = self.0;
        match value.into() {
            Value::String(name) => mark!(|marks, index: u32, name: &[u8]| -> () {
                marks.begin(Which::Index(index), Value::String(name)).map(drop),
                Attribute(index).begin_slowly(Value::String(name))
            }),
            Value::Int(number) => mark!(|marks, index: u32, number: i64| -> () {
                marks.begin(Which::Index(index), Value::Int(number)).map(drop),
                Attribute(index).begin_slowly(Value::Int(number))
            }),
            value => self.begin_other(value),
        }
    }

    #[inline(never)]
    fn begin_other(self, value: Value<'_>) {
        if QuickMarks::get().and_then(|marks| marks.begin(Which::Index(self.0), value)).is_none() {
            self.begin_slowly(value);
        }
    }

    fn begin_slowly(self, value: Value<'_>) {
        self.with(|state, attribute| state.begin(Target::Scope, attribute, value));
    }

    /// Removes the innermost value.
    #[inline(always)]
    pub fn end(self) {
        let index = self.0;
        mark!(|marks, index: u32| -> () {
            marks.end(Ending::Value(Which::Index(index), None)),
            Attribute(index).end_slowly(None)
        })
    }

    /// Removes the innermost value that equals this one.
    pub fn end_value<'a>(self, value: impl Into<Value<'a>>) {
        match value.into() {
            Value::String(name)
                if QuickMarks::get()
                    .and_then(|marks| marks.end(Ending::Value(Which::Index(self.0), Some(name))))
                    .is_some() => {}
            value => self.end_slowly(Some(value)),
        }
    }

    fn end_slowly(self, expected: Option<Value<'_>>) {
        self.with(|state, attribute| state.end(Target::Scope, attribute, expected));
    }

    /// Replaces the innermost value, or begins one.
    #[inline(always)]
    pub fn set<'a>(self, value: impl Into<Value<'a>>) {
        let index = self.0;
        // Each common type gets code of its own, with no test of the type in it.
        match value.into() {
            Value::String(name) => mark!(|marks, index: u32, name: &[u8]| -> () {
                marks.set(index, Value::String(name)),
                Attribute(index).set_slowly(Value::String(name))
            }),
            Value::Int(number) => mark!(|marks, index: u32, number: i64| -> () {
                marks.set(index, Value::Int(number)),
                Attribute(index).set_slowly(Value::Int(number))
            }),
            Value::Double(number) => mark!(|marks, index: u32, number: f64| -> () {
                marks.set(index, Value::Double(number)),
                Attribute(index).set_slowly(Value::Double(number))
            }),
            value => self.set_other(value),
        }
    }

    #[inline(never)]
    fn set_other(self, value: Value<'_>) {
        if QuickMarks::get().and_then(|marks| marks.set(self.0, value)).is_none() {
            self.set_slowly(value);
        }
    }

    fn set_slowly(self, value: Value<'_>) {
        self.with(|state, attribute| state.set(Target::Scope, attribute, value));
    }

    /// The innermost value. A NUL follows the bytes of a string, and they are never freed.
    pub fn get(self) -> Option<Value<'static>> {
        self.with(|state, attribute| state.get(Target::Scope, attribute)).flatten()
    }

    /// Begins a value, which ends when the result is dropped.
    #[inline]
    pub fn enter<'a>(self, value: impl Into<Value<'a>>) -> ValueGuard {
        self.begin(value);
        ValueGuard(self, PhantomData)
    }
}

/// A value that ends when this is dropped. It belongs to the thread that began it.
#[derive(Debug)]
#[must_use = "the value ends as soon as this is dropped"]
pub struct ValueGuard(Attribute, PhantomData<*const ()>);

impl Drop for ValueGuard {
    #[inline]
    fn drop(&mut self) {
        self.0.end();
        crate::mark::keep_callers_frame();
    }
}

/// Records a fact about the whole run, such as its problem size.
pub fn set_global<'a>(name: impl AsRef<[u8]>, value: impl Into<Value<'a>>) {
    let value = value.into();
    Attribute::new(name, value.value_type(), Properties::GLOBAL | Properties::SKIP_EVENTS).set(value);
}

/// The facts about the whole run.
pub fn globals() -> Snapshot {
    with_state(|state| Snapshot::new(state.runtime().globals(None).view(), state.runtime())).unwrap_or_default()
}
