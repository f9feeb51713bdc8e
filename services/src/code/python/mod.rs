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
pub mod own;
mod process;

pub use interpreter::{Interpreter, MOST_THREADS};
pub use join::Frames;
pub use names::Function;
pub use process::Python;
