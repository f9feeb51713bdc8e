//! Pieces of Chrome's trace-event format.

use caliper_format::Value;
use caliper_format::text::push_integer;

pub(crate) fn push_string(out: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(&mut *out, text).expect("memory takes any text");
    // Perfetto takes a quote after any backslash for a part of the string.
    if text.ends_with('\\') {
        out.truncate(out.len() - 2);
        out.extend_from_slice(b"u005c\"");
    }
}

pub(crate) fn push_value(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Int(_) | Value::Uint(_) | Value::Bool(_) => caliper_format::text::push_exact(out, value),
        Value::Double(number) if number.is_finite() => {
            serde_json::to_writer(out, &number).expect("memory takes any number")
        }
        _ => push_string(out, &value.to_string()),
    }
}

/// Appends `before` and a time in microseconds.
#[inline]
pub(crate) fn push_time(out: &mut Vec<u8>, before: &str, nanoseconds: u64) {
    out.extend_from_slice(before.as_bytes());
    push_integer(out, nanoseconds / 1000);
    let point = out.len();
    push_integer(out, nanoseconds % 1000 + 1000);
    out[point] = b'.';
}

/// Appends `before` and a number.
#[inline]
pub(crate) fn push_number(out: &mut Vec<u8>, before: &str, number: impl Into<Value<'static>>) {
    out.extend_from_slice(before.as_bytes());
    push_value(out, number.into());
}

/// Appends `"name":value,`.
pub(crate) fn push_member(out: &mut Vec<u8>, (name, value): (&str, Value<'_>)) {
    push_string(out, name);
    out.push(b':');
    push_value(out, value);
    out.push(b',');
}

/// Events of slices that wait for the slice around them. Of two with the same begin and end, as a coarse clock often
/// gives, readers take the one that is written first for the outer.
#[derive(Debug, Default)]
pub(crate) struct InnerSlices(Vec<Vec<u8>>);

impl InnerSlices {
    /// After the event of a slice has been appended to `out`, from `start` on: moves it here if it `begins_with_outer`,
    /// and else appends those that have waited. A slice of no length has none inside it.
    #[inline]
    pub fn follow(&mut self, out: &mut Vec<u8>, start: usize, length: u64, begins_with_outer: bool) {
        if length > 0 && begins_with_outer {
            self.0.push(out.split_off(start));
        } else if length > 0 {
            self.release(out);
        }
    }

    /// Appends those that wait, outermost first.
    #[inline]
    pub fn release(&mut self, out: &mut Vec<u8>) {
        while let Some(event) = self.0.pop() {
            out.extend(event);
        }
    }
}

/// Ends a list whose items each have a comma, and perhaps a line end, after them.
pub(crate) fn close(out: &mut Vec<u8>, end: &str) {
    let items = out.strip_suffix(b",\n").or(out.strip_suffix(b",")).unwrap_or(out);
    out.truncate(items.len());
    out.extend_from_slice(end.as_bytes());
}
