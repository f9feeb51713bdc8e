//! How a mark finds its way: the quick step of the thread's tier, then the full one, and then the slow path.
//!
//! Only the idle step is in line. Each other is a function that the one before jumps to, so none has to save the
//! registers that a later one needs. They are `extern "C"` because such a function cannot unwind, which lets a call of
//! it become a jump.

/// Makes a mark. In the first expression, `TIER` is the tier to try. The second is the slow path.
macro_rules! mark {
    (|$($argument:ident: $kind:ty),*| -> $result:ty { $quick:expr, $slow:expr }) => {{
        use caliper_core::tier;
        #[inline(always)]
        fn step<const TIER: u8>($($argument: $kind),*) -> $result {
            let Some(result) = $quick else {
                std::hint::cold_path();
                return if TIER == tier::FULL { slowly($($argument),*) } else { apart::<{ tier::FULL }>($($argument),*) };
            };
            result
        }
        #[inline(never)]
        #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
        extern "C" fn apart<const TIER: u8>($($argument: $kind),*) -> $result {
            step::<TIER>($($argument),*)
        }
        #[inline(never)]
        #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
        extern "C" fn slowly($($argument: $kind),*) -> $result {
            $slow
        }
        // A `match` would become an indirect jump, which costs more than all the rest of an idle mark.
        let likely = caliper_core::likely_tier();
        if likely == tier::IDLE {
            step::<{ tier::IDLE }>($($argument),*)
        } else if likely & tier::JOURNAL == 0 {
            apart::<{ tier::TALLY }>($($argument),*)
        } else if likely & tier::TALLY == 0 {
            apart::<{ tier::JOURNAL }>($($argument),*)
        } else {
            apart::<{ tier::FULL }>($($argument),*)
        }
    }};
}

pub(crate) use mark;
