//! Says why a service that [skips samples](ServiceSpec::skips_samples) has no values in a channel that takes nothing else.

use std::sync::atomic::{AtomicBool, Ordering};

use caliper_core::{Cause, Flush, Moment, RecordSink, Service, Setup, Unmeasured, warn};
use caliper_format::RecordBuf;

use crate::{ServiceSpec, counters, memory, sampler};

const CAUSE: &str = "the channel takes only samples, and values cannot be read at the time of a sample. Add the event \
                     service, or use a recipe such as runtime-report";

/// It goes beside one such service.
pub(crate) struct OnlySamples {
    spec: &'static ServiceSpec,
    has_sample: AtomicBool,
    has_other: AtomicBool,
    has_warned: AtomicBool,
}

impl OnlySamples {
    /// None is needed in a channel without samples.
    pub fn beside(spec: &'static ServiceSpec, setup: &Setup<'_>) -> Option<Box<dyn Service>> {
        let samplers = [sampler::SPEC, counters::libpfm::SPEC, memory::timeline::SPEC];
        let [has_sample, has_other, has_warned] = Default::default();
        let is_needed = spec.skips_samples && samplers.iter().any(|sampler| sampler.is_in(setup));
        is_needed.then(|| Box::new(OnlySamples { spec, has_sample, has_other, has_warned }) as _)
    }

    fn is_so(&self) -> bool {
        self.has_sample.load(Ordering::Relaxed) && !self.has_other.load(Ordering::Relaxed)
    }
}

impl Service for OnlySamples {
    fn measure(&self, moment: &mut Moment<'_>, _: &mut RecordBuf) {
        let seen = if moment.sample.is_some() { &self.has_sample } else { &self.has_other };
        if moment.is_kept && !seen.load(Ordering::Relaxed) {
            seen.store(true, Ordering::Relaxed);
        }
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, _: &mut dyn RecordSink) {
        if flush.cause != Cause::Checkpoint && self.is_so() && !self.has_warned.swap(true, Ordering::Relaxed) {
            warn!("{}: the {} service lacks values, because {CAUSE}", flush.channel.name, self.spec.name);
        }
    }

    fn unmeasured(&self) -> Option<Unmeasured> {
        self.is_so().then(|| Unmeasured { attributes: self.spec.measures, cause: CAUSE.to_owned(), is_told: true })
    }
}
