//! The clock. Any thread may read it.
//!
//! Times stay in *ticks* until they are written. The length of a tick then follows from two readings beside the
//! system's monotonic clock, one at the start and one at that moment, so nothing ever sleeps to calibrate.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use caliper_format::{Type, Value};

use crate::cpu::{DOUBTFUL_COUNTER, counter};

/// A reading of the clock, or the distance between two. No reading is 0 or 1.
pub type Ticks = u64;

/// A source of ticks.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// Returns nanoseconds. Without it, ticks are those of the CPU's counter.
    function: Option<fn() -> u64>,
    origin: (Ticks, u64),
}

/// Nanoseconds by `CLOCK_MONOTONIC`. A signal handler may call it.
pub fn monotonic() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` can be written.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Ticks and another clock's nanoseconds at one moment: the closest of a few tries, since any one can be interrupted.
pub fn paired_reading(ticks: impl Fn() -> Ticks, other: fn() -> u64) -> (Ticks, u64) {
    let tries = [(); 4].map(|()| (ticks(), other(), ticks()));
    let (before, nanoseconds, after) =
        tries.into_iter().min_by_key(|(before, _, after)| after.abs_diff(*before)).unwrap_or_default();
    (before.midpoint(after), nanoseconds)
}

/// It is asked at load, when no other thread can miss the descriptor.
fn kernel_uses_counter() -> bool {
    #[used]
    #[unsafe(link_section = ".init_array.00001")]
    static AT_LOAD: extern "C" fn() = {
        extern "C" fn ask() {
            let _errno = crate::os::KeepErrno::now();
            kernel_uses_counter();
        }
        ask
    };
    static ANSWER: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    // Naming the constructor keeps the linker from dropping it from a static link.
    std::hint::black_box(&AT_LOAD);
    *ANSWER.get_or_init(|| {
        let source = || std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
        DOUBTFUL_COUNTER.is_none_or(|counter| source().is_ok_and(|name| name.trim_ascii() == counter.as_bytes()))
    })
}

impl Clock {
    /// The CPU's counter where the kernel itself trusts it, and else the monotonic clock.
    pub fn best() -> Clock {
        if !kernel_uses_counter() {
            return Clock::from_function(monotonic);
        }
        Clock { function: None, origin: paired_reading(counter, monotonic) }
    }

    /// A clock that asks `nanoseconds` for the time.
    pub fn from_function(nanoseconds: fn() -> u64) -> Clock {
        Clock { function: Some(nanoseconds), origin: (0, 0) }
    }

    /// Whether [`counter`] reads this clock.
    pub fn is_counter(&self) -> bool {
        self.function.is_none()
    }

    /// The time.
    #[inline]
    pub fn now(&self) -> Ticks {
        self.function.map_or_else(counter, |function| function())
    }

    /// The time of an event, which is read only if `known` is still 0.
    #[inline(always)]
    pub(crate) fn once(&self, known: &mut Ticks) -> Ticks {
        if *known == 0 {
            *known = self.now();
        }
        *known
    }

    /// The length of a tick, as measured until now.
    pub fn rate(&self) -> Rate {
        let (ticks, nanoseconds) = paired_reading(counter, monotonic);
        let measured = (nanoseconds - self.origin.1) as f64 / ticks.saturating_sub(self.origin.0).max(1) as f64;
        let nanoseconds_per_tick = if self.is_counter() { measured } else { 1.0 };
        let unix_seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        Rate {
            nanoseconds_per_tick: (nanoseconds_per_tick * (1_u64 << Rate::FRACTION_BITS) as f64) as u64,
            unix_seconds_at_zero: unix_seconds - self.now() as f64 * nanoseconds_per_tick / 1e9,
        }
    }
}

/// The unit in which an attribute's ticks are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    /// Whole nanoseconds.
    Nanoseconds,
    /// Whole microseconds.
    WholeMicroseconds,
    /// Microseconds with a fraction.
    Microseconds,
    /// Seconds with a fraction.
    Seconds,
    /// A reading as whole seconds since 1970.
    UnixSeconds,
}

impl TimeUnit {
    /// The type of the written values, and the unit's name in the `time.unit` metadata.
    pub fn described(self) -> (Type, &'static str) {
        match self {
            TimeUnit::Nanoseconds => (Type::Uint, "nsec"),
            TimeUnit::WholeMicroseconds => (Type::Uint, "usec"),
            TimeUnit::Microseconds => (Type::Double, "usec"),
            TimeUnit::Seconds => (Type::Double, "sec"),
            TimeUnit::UnixSeconds => (Type::Uint, "sec"),
        }
    }
}

/// Converts ticks to time.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// In fixed point.
    nanoseconds_per_tick: u64,
    unix_seconds_at_zero: f64,
}

impl Rate {
    const FRACTION_BITS: u32 = 48;

    /// A time in ticks.
    pub fn ticks(&self, time: Duration) -> Ticks {
        let scaled = time.as_nanos().saturating_mul(1 << Self::FRACTION_BITS);
        (scaled / u128::from(self.nanoseconds_per_tick.max(1))).try_into().unwrap_or(Ticks::MAX)
    }

    /// Ticks in whole nanoseconds.
    #[inline(always)]
    pub fn nanoseconds(&self, ticks: Ticks) -> u64 {
        let scaled = u128::from(ticks) * u128::from(self.nanoseconds_per_tick) + (1 << (Self::FRACTION_BITS - 1));
        (scaled >> Self::FRACTION_BITS) as u64
    }

    /// The reverse of [`Rate::convert`].
    pub fn to_ticks(&self, time: f64, unit: TimeUnit) -> Ticks {
        let seconds = match unit {
            TimeUnit::Nanoseconds => time / 1e9,
            TimeUnit::WholeMicroseconds | TimeUnit::Microseconds => time / 1e6,
            TimeUnit::Seconds => time,
            TimeUnit::UnixSeconds => time + 0.5 - self.unix_seconds_at_zero,
        };
        self.ticks(Duration::try_from_secs_f64(seconds).unwrap_or_default())
    }

    /// Ticks in a unit, rounded to the nanosecond.
    #[inline(always)]
    pub fn convert(&self, ticks: Ticks, unit: TimeUnit) -> Value<'static> {
        let nanoseconds = self.nanoseconds(ticks) as i64;
        match unit {
            TimeUnit::Nanoseconds => Value::Uint(nanoseconds as u64),
            TimeUnit::WholeMicroseconds => Value::Uint(nanoseconds as u64 / 1000),
            TimeUnit::Microseconds => Value::Double(nanoseconds as f64 / 1e3),
            TimeUnit::Seconds => Value::Double(nanoseconds as f64 / 1e9),
            TimeUnit::UnixSeconds => Value::Uint((self.unix_seconds_at_zero + nanoseconds as f64 / 1e9) as u64),
        }
    }
}
