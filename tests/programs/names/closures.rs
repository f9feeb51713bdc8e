//! Two closures in one function, and one within the second.

unsafe extern "C" {
    fn note(label: *const std::ffi::c_char);
}

macro_rules! note {
    ($label:literal) => {{
        // SAFETY: the label is a C string.
        unsafe { note($label.as_ptr()) };
        std::hint::black_box(());
    }};
}

fn run(body: impl Fn()) {
    body();
}

fn main() {
    run(|| note!(c"first"));
    run(|| {
        note!(c"second");
        run(|| note!(c"inner"));
    });
}
