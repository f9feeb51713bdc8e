//! How a mark finds its way: the quick step of the thread's tier, then the full one, and then the slow path.
//!
//! Only the idle step is in line. Each other is a function that the one before jumps to, so none has to save the
//! registers that a later one needs. They are `extern "C"` because such a function cannot unwind, which lets a call of
//! it become a jump.

use caliper_format::NodeId;

/// Makes a mark, and returns from the function. The first expression tries the `marks` of some tier, and the second is the slow path.
macro_rules! mark {
    (|$marks:ident, $($argument:ident: $kind:ty),*| -> $result:ty { $quick:expr, $slow:expr }) => {{
        use caliper_core::{Marks, QuickMarks, tier};
        #[inline(always)]
        fn step<const TIER: u8>($($argument: $kind,)* $marks: Marks<TIER>) -> $result {
            let Some(result) = $quick else {
                caliper_core::cpu::cold_path();
                return match TIER {
                    tier::FULL => slowly($($argument),*),
                    _ => apart::<{ tier::FULL }>($($argument,)* $marks.at()),
                };
            };
            result
        }
        #[inline(never)]
        #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
        extern "C" fn apart<const TIER: u8>($($argument: $kind,)* $marks: Marks<TIER>) -> $result {
            step($($argument,)* $marks)
        }
        #[inline(never)]
        #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
        extern "C" fn slowly($($argument: $kind),*) -> $result {
            let halves = QuickMarks::get().and_then(|marks| marks.in_halves(|$marks| $quick.is_some()));
            halves.map_or_else(|| $slow, $crate::mark::Outcome::of)
        }
        let Some(marks) = QuickMarks::get() else {
            caliper_core::cpu::cold_path();
            return slowly($($argument),*);
        };
        let likely = marks.likely_tier();
        if likely == tier::IDLE {
            return step::<{ tier::IDLE }>($($argument,)* marks.at());
        }
        // The others need a jump anyway. A `match` would make it an indirect one, which costs more than an idle mark.
        caliper_core::cpu::cold_path();
        if likely & tier::JOURNAL == 0 {
            apart::<{ tier::TALLY }>($($argument,)* marks.at())
        } else if likely & tier::TALLY == 0 {
            apart::<{ tier::JOURNAL }>($($argument,)* marks.at())
        } else {
            apart($($argument,)* marks)
        }
    }};
}

pub(crate) use mark;

/// What a mark returns, from the node that it is of.
pub(crate) trait Outcome {
    fn of(node: NodeId) -> Self;
}

impl Outcome for () {
    fn of(_: NodeId) {}
}

impl Outcome for u32 {
    fn of(node: NodeId) -> u32 {
        node.0
    }
}

/// Follows a guard's end. Were that the last call of the program's function, it would become a jump, and the call path
/// would lack the function.
#[inline(always)]
pub(crate) fn keep_callers_frame() {
    std::hint::black_box(());
}
