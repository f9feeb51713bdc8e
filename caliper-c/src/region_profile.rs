//! The times of regions as numbers: `cali_BufferedRegionProfile`, and what `cali::RegionProfile` is made of.

use std::ffi::{c_char, c_void};

use caliper::{Channel, ChannelOptions, RegionTimes, on_own_stack};

use crate::capsule::Capsule;
use crate::convert::{Id, Sink, channel, send, text};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_region_profile_settings(sink: Sink, context: *mut c_void) {
    let texts = RegionTimes::SETTINGS.into_iter().flat_map(|(name, value)| [name, value]);
    // SAFETY: the caller's function takes its context.
    texts.for_each(|text| unsafe { send(sink, context, text.as_bytes()) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_region_times(
    channel_id: Id,
    attribute: *const c_char,
    is_inclusive: bool,
    visit: unsafe extern "C" fn(context: *mut c_void, name: *const c_char, length: usize, seconds: f64),
    context: *mut c_void,
    totals: &mut [f64; 2],
) {
    // SAFETY: the caller has a C string, and a function that takes its context.
    unsafe {
        let attribute = text(attribute);
        let attribute = Some(&*attribute).filter(|name| !name.is_empty());
        let Some(times) = channel(channel_id).map(|channel| channel.region_times(attribute, is_inclusive)) else {
            return;
        };
        times.by_name.iter().for_each(|(name, seconds)| visit(context, name.as_ptr().cast(), name.len(), *seconds));
        *totals = [times.in_regions, times.total];
    }
}

#[derive(Default)]
struct Buffered {
    channel: Option<Channel>,
    fetched: RegionTimes,
}

impl Buffered {
    fn start(&mut self) {
        match &self.channel {
            Some(channel) => channel.start(),
            None => self.channel = Channel::create("region-profile", RegionTimes::SETTINGS, ChannelOptions::default()),
        }
    }

    fn clear(&mut self) {
        self.channel.iter().for_each(Channel::clear);
        self.fetched = RegionTimes::default();
    }

    fn fetch(&mut self, is_inclusive: bool) {
        self.fetched =
            self.channel.as_ref().map(|channel| channel.region_times(None, is_inclusive)).unwrap_or_default();
    }
}

impl Drop for Buffered {
    fn drop(&mut self) {
        self.channel.take().into_iter().for_each(Channel::delete);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_BufferedRegionProfile_new(capsule: *mut Capsule) -> *mut Capsule {
    // SAFETY: as for the caller.
    unsafe { Capsule::fill(capsule, Buffered::default) }
}

macro_rules! methods {
    ($($function:ident($profile:ident $(, $argument:ident)?) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(capsule: Option<&Capsule> $(, $argument: *const c_char)?) $(-> $result)? {
            // SAFETY: the caller has a capsule and a C string.
            let act = || unsafe {
                $(let $argument = &*text($argument);)?
                Capsule::object(capsule).map(|$profile: &mut Buffered| $body)
            };
            on_own_stack(act).flatten().unwrap_or_default()
        }
    )*};
}

methods! {
    cali_BufferedRegionProfile_start(profile) = profile.start();
    cali_BufferedRegionProfile_stop(profile) = profile.channel.iter().for_each(Channel::stop);
    cali_BufferedRegionProfile_clear(profile) = profile.clear();
    cali_BufferedRegionProfile_fetch_exclusive_region_times(profile) = profile.fetch(false);
    cali_BufferedRegionProfile_fetch_inclusive_region_times(profile) = profile.fetch(true);
    cali_BufferedRegionProfile_total_profiling_time(profile) -> f64 = profile.fetched.total;
    cali_BufferedRegionProfile_total_region_time(profile) -> f64 = profile.fetched.in_regions;
    cali_BufferedRegionProfile_region_time(profile, name) -> f64 = profile.fetched.by_name.get(name).copied().unwrap_or(0.0);
}
