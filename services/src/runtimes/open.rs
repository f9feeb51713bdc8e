//! A thread's stack of what another library has begun, and will end by a later call.
//!
//! A plain `thread_local!` is destroyed before the exit handlers and static destructors run, and before many of a
//! thread's own destructors. Kokkos and NCCL are often shut down in those, so this stack outlives them.

/// Declares `fn $name(act) -> Option<R>`, which lends the calling thread's `Vec<$item>` unless that is lent already.
#[macro_export]
macro_rules! open_stack {
    ($(#[$doc:meta])* fn $name:ident of $item:ty) => {
        $(#[$doc])*
        fn $name<R>(act: impl FnOnce(&mut Vec<$item>) -> Option<R>) -> Option<R> {
            use std::{cell::RefCell, mem::ManuallyDrop};

            /// Frees the room at the thread's end, and leaves the stack usable.
            struct Shrink;
            impl Drop for Shrink {
                fn drop(&mut self) {
                    STACK.with(|stack| _ = stack.try_borrow_mut().map(|mut stack| stack.shrink_to_fit()));
                }
            }
            thread_local! {
                static STACK: ManuallyDrop<RefCell<Vec<$item>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
                static SHRINK: Shrink = const { Shrink };
            }
            _ = SHRINK.try_with(|_| ());
            STACK.with(|stack| act(&mut *stack.try_borrow_mut().ok()?))
        }
    };
}
