//! The program's descriptors are not ours to use.

/// Runs a step that opens or uses files of the library's own.
pub fn privately<R>(step: impl FnOnce() -> R) -> R {
    step()
}
