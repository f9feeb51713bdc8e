//! Adiak's tool interface, releases 0.2 to 0.5, and our copies of its values.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::io::Write;
use std::sync::OnceLock;

use caliper_core::cpu::ASSEMBLES_DATA;
use caliper_core::lock::Lock;
use caliper_core::os::HeldSignals;
use caliper_format::Value;

/// The start of `adiak_datatype_t`.
#[repr(C)]
struct DataType {
    kind: c_int,
    numerical: c_int,
    element_count: c_int,
    subtype_count: c_int,
    subtypes: *const *const DataType,
}

/// `adiak_value_t`.
#[repr(C)]
#[derive(Clone, Copy)]
union Raw {
    long: c_long,
    int: c_int,
    double: f64,
    pointer: *const c_void,
}

type Visitor = unsafe extern "C" fn(*const c_char, c_int, *const c_char, *const Raw, *const DataType, *mut c_void);

/// The last two came with release 0.4, for values that stay in the program's memory.
#[repr(C)]
#[derive(Clone, Copy)]
struct Functions {
    list: Option<unsafe extern "C" fn(c_int, c_int, Visitor, *mut c_void)>,
    register: Option<unsafe extern "C" fn(c_int, c_int, Visitor, c_int, *mut c_void)>,
    count_parts: Option<unsafe extern "C" fn(*const DataType) -> c_int>,
    get_part: Option<unsafe extern "C" fn(*const DataType, *const Raw, c_int, *mut *const DataType, *mut Raw) -> c_int>,
}

const NAMES: [&CStr; 4] = [c"adiak_list_namevals", c"adiak_register_cb", c"adiak_num_subvals", c"adiak_get_subval"];

// Adiak is often linked statically. The linker exports its functions from the program only if a library refers to them.
caliper_core::assemble_data!(
    ".pushsection .data.rel.ro.caliper_adiak, \"aw\"",
    ".weak adiak_list_namevals, adiak_register_cb, adiak_num_subvals, adiak_get_subval",
    ".balign 8",
    ".globl caliper_linked_adiak",
    ".hidden caliper_linked_adiak",
    "caliper_linked_adiak:",
    ".dc.a adiak_list_namevals, adiak_register_cb, adiak_num_subvals, adiak_get_subval",
    ".popsection",
);

unsafe extern "C" {
    safe static caliper_linked_adiak: Functions;
}

/// A copy of one of Adiak's values.
#[derive(Clone, Debug)]
pub(super) struct Fact {
    pub category: c_int,
    pub subcategory: Vec<u8>,
    pub type_name: String,
    /// Without one, the value is `text`.
    pub number: Option<Value<'static>>,
    pub text: Vec<u8>,
}

static FOUND: OnceLock<Functions> = OnceLock::new();
static FACTS: Lock<BTreeMap<Vec<u8>, Fact>> = Lock::new(BTreeMap::new());

/// By `adiak_type_t`, as `adiak_type_to_string` has them. That function is not called, because it uses `malloc`.
const TYPE_NAMES: [&str; 19] = [
    "",
    "long",
    "unsigned long",
    "int",
    "unsigned int",
    "double",
    "date",
    "timeval",
    "version",
    "string",
    "catstring",
    "path",
    "range",
    "set",
    "list",
    "tuple",
    "long long",
    "unsigned long long",
    "jsonstring",
];

/// What comes before, between and after the parts of a container.
fn punctuation(name: &str) -> Option<[&'static str; 3]> {
    Some(match name {
        "range" => ["", "-", ""],
        "set" => ["[", ",", "]"],
        "list" => ["{", ",", "}"],
        "tuple" => ["(", ",", ")"],
        _ => return None,
    })
}

/// A double as `%g` and C++'s streams write it. Lists are text, so runs compare equal only if they spell them alike.
fn six_digits(number: f64) -> String {
    let scientific = format!("{number:.5e}");
    let Some((mantissa, Ok(exponent))) =
        scientific.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>()))
    else {
        return if number.is_nan() && number.is_sign_negative() {
            "-nan".to_owned()
        } else {
            scientific.to_lowercase()
        };
    };
    let trimmed = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
    match exponent {
        5 => format!("{number:.0}"),
        -4..5 => trimmed(&format!("{number:.*}", (5 - exponent) as usize)),
        _ => format!("{}e{exponent:+03}", trimmed(mantissa)),
    }
}

unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller has a C string or a null pointer.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

impl DataType {
    fn name(&self) -> &'static str {
        TYPE_NAMES.get(self.kind as usize).copied().unwrap_or_default()
    }

    fn subtypes(&self) -> impl Iterator<Item = &DataType> {
        // SAFETY: Adiak's types have that many subtypes.
        (0..self.subtype_count.max(0) as usize).map(|position| unsafe { &**self.subtypes.add(position) })
    }

    fn full_name(&self) -> String {
        let parts = self.subtypes().map(DataType::full_name).collect::<Vec<_>>().join(", ");
        match self.name() {
            "tuple" => format!("tuple of ({parts})"),
            name if punctuation(name).is_some() => format!("{name} of {parts}"),
            name => name.to_owned(),
        }
    }

    /// `raw` must be of this type, here and below.
    unsafe fn number(&self, raw: Raw) -> Option<Value<'static>> {
        // SAFETY: the type says which field holds the value.
        Some(unsafe {
            match self.name() {
                "long" | "long long" => Value::Int(raw.long),
                "unsigned long" | "unsigned long long" | "date" => Value::Uint(raw.long as u64),
                "int" => Value::Int(raw.int.into()),
                "unsigned int" => Value::Uint((raw.int as u32).into()),
                "double" => Value::Double(raw.double),
                "timeval" => {
                    let time = raw.pointer.cast::<libc::timeval>().as_ref()?;
                    Value::Double(time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
                }
                _ => return None,
            }
        })
    }

    unsafe fn parts(&self, raw: Raw, functions: &Functions) -> Vec<(&DataType, Raw)> {
        // SAFETY: positions are below the count, and Adiak fills in what it is asked for.
        unsafe {
            let Some((count, get)) = functions.count_parts.zip(functions.get_part) else {
                let values =
                    (0..self.element_count.max(0) as usize).map(|position| *raw.pointer.cast::<Raw>().add(position));
                return self.subtypes().collect::<Vec<_>>().into_iter().cycle().zip(values).collect();
            };
            let part = |position| {
                let (mut subtype, mut value) = (std::ptr::null(), Raw { long: 0 });
                (get(self, &raw, position, &mut subtype, &mut value) == 0).then(|| (&*subtype, value))
            };
            (0..count(self)).filter_map(part).collect()
        }
    }

    unsafe fn print(&self, raw: Raw, functions: &Functions, text: &mut Vec<u8>) {
        // SAFETY: as for the caller. What is neither a number nor a container is a C string.
        unsafe {
            if let Some([before, between, after]) = punctuation(self.name()) {
                text.extend(before.bytes());
                for (position, (subtype, part)) in self.parts(raw, functions).into_iter().enumerate() {
                    text.extend(between.bytes().filter(|_| position > 0));
                    subtype.print(part, functions, text);
                }
                text.extend(after.bytes());
            } else if let Some(number) = self.number(raw) {
                // Writing to a vector cannot fail.
                let _ = match number {
                    Value::Double(number) => write!(text, "{}", six_digits(number)),
                    whole => write!(text, "{whole}"),
                };
            } else if !self.name().is_empty() {
                text.extend(bytes(raw.pointer.cast()));
            }
        }
    }
}

unsafe extern "C" fn copy(
    name: *const c_char,
    category: c_int,
    subcategory: *const c_char,
    raw: *const Raw,
    data_type: *const DataType,
    _: *mut c_void,
) {
    const CONTROL_CATEGORY: c_int = 4;
    let Some(functions) = FOUND.get().filter(|_| category != CONTROL_CATEGORY) else { return };
    // SAFETY: Adiak passes C strings, and a value with its type.
    let (name, fact) = unsafe {
        let known = data_type.as_ref().zip(raw.as_ref()).filter(|(data_type, _)| !data_type.name().is_empty());
        let fact = known.map(|(data_type, &raw)| {
            let subcategory = Some(bytes(subcategory)).filter(|name| !name.is_empty()).unwrap_or(b"none").to_vec();
            let mut text = Vec::new();
            data_type.print(raw, functions, &mut text);
            Fact { category, subcategory, type_name: data_type.full_name(), number: data_type.number(raw), text }
        });
        (bytes(name).to_vec(), fact)
    };
    let _signals = HeldSignals::all();
    match fact {
        Some(fact) => FACTS.lock().insert(name, fact),
        None => FACTS.lock().remove(&name),
    };
}

pub(super) fn is_found() -> bool {
    FOUND.get().is_some()
}

/// Looks for Adiak unless it has been found, and copies all its values. Call it only where the program could call Adiak.
pub(super) fn read() {
    const INTERFACE: c_int = 1;
    // SAFETY: the functions have these types, `copy` is never unloaded, and it needs no context.
    unsafe {
        // A `dlsym` that fails calls `malloc`, which a signal handler that calls `exit` may have interrupted.
        let is_defined = |name: &&CStr| name.to_str().ok().and_then(crate::code::definition).is_some();
        let linked = if ASSEMBLES_DATA { Some(caliper_linked_adiak).filter(|it| it.list.is_some()) } else { None };
        if !is_found() && (linked.is_some() || NAMES.iter().any(is_defined)) {
            let loaded = || {
                std::mem::transmute::<[*mut c_void; 4], Functions>(
                    NAMES.map(|name| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())),
                )
            };
            let functions = linked.unwrap_or_else(loaded);
            match functions.register {
                Some(register) if FOUND.set(functions).is_ok() => {
                    register(INTERFACE, super::ALL_CATEGORIES, copy, 1, std::ptr::null_mut())
                }
                // The program must not find our failed lookup in `dlerror`.
                _ => drop(libc::dlerror()),
            }
        }
        if let Some(list) = FOUND.get().and_then(|functions| functions.list) {
            list(INTERFACE, super::ALL_CATEGORIES, copy, std::ptr::null_mut());
        }
    }
}

pub(super) fn facts() -> BTreeMap<Vec<u8>, Fact> {
    FACTS.unless_abandoned().map(|facts| facts.clone()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn doubles_are_spelled_as_printf_does() {
        let mut random = fastrand::Rng::with_seed(3);
        let edges = [0.0, -0.0, 1.0, 1e5, 1e6, 999_999.5, 1e-4, 9.999_999e-5, f64::NAN, f64::NEG_INFINITY];
        let others = std::iter::repeat_with(|| (random.f64() - 0.5) * 10_f64.powi(random.i32(-9..12))).take(2000);
        for number in edges.into_iter().chain(others) {
            let mut text = [0_u8; 32];
            // SAFETY: the buffer has that length, and the format takes one double.
            let length = unsafe { libc::snprintf(text.as_mut_ptr().cast(), text.len(), c"%g".as_ptr(), number) };
            assert_eq!(super::six_digits(number).as_bytes(), &text[..length as usize], "{number}");
        }
    }
}
