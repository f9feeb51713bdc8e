//! The frames of CPython, for samples and for `cali-status`. They are only read: nothing of the interpreter is called,
//! no lock of its is taken, and any memory may be gone or torn.
//!
//! The crate `py-spy` does not serve here. It reads all threads from another process at a time of its own, so its
//! frames cannot be joined with the native stack, the region and the state that a sample has of one moment. To be
//! consistent it stops the process with `ptrace`, which makes `epoll_wait` fail and keeps debuggers out. Its layouts
//! are private, and it allocates, so a signal handler cannot use it either.

mod interpreter;
mod join;
mod layout;
mod names;
mod objects;
pub(crate) mod own;

pub use interpreter::{Code, Interpreter};
pub use join::{Frames, Joined, Native, Owner};
pub use names::Function;

/// Whether a file, by its name without the folder, has the interpreter and nothing else.
pub fn is_interpreter(file: &[u8]) -> bool {
    let name = file.strip_prefix(b"lib").or(file.strip_prefix(b"platform-")).unwrap_or(file);
    name.strip_prefix(b"python").is_some_and(|version| version.first().is_none_or(u8::is_ascii_digit))
}
