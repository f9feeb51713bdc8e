//! A report that is an overview: the regions of its channel, and all that the channel's companion has measured.

use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use caliper_core::descriptors::{self, StandardStream};
use caliper_core::{Flush, ProcStatus, process, settings, uptime};
use caliper_format::text::printable;
use caliper_format::{Metadata, Properties, Record, RecordBuf, Records, Type, globals};
use caliper_profile::overview::{Overview, Process};
use caliper_profile::report::Report;

use super::import::Importer;
use crate::{mpi, sampler};

/// The most memory that the process has had since its last `exec`. `getrusage` would count its parent's too.
fn peak_memory() -> Option<f64> {
    ProcStatus::of("self")?.size("VmHWM").map(|bytes| bytes as f64)
}

/// What this process has been so far. Its start counts from a time since 1970, and is 0 without one.
pub fn own_process(origin: Option<Duration>) -> Process {
    let (elapsed, now) = (uptime::elapsed(), UNIX_EPOCH.elapsed().unwrap_or_default());
    let start = origin.map_or(Duration::ZERO, |origin| now.saturating_sub(origin + elapsed));
    Process {
        command: Process::command_of(process::arguments()),
        id: Some(std::process::id()),
        rank: mpi::world().map(|world| world.rank),
        host: Some(process::System::now().host),
        start: Some(start.as_secs_f64()),
        elapsed: elapsed.as_secs_f64(),
        cpu: uptime::cpu_time().as_secs_f64(),
        memory: peak_memory(),
        count: 1,
    }
}

/// Adds the globals that only the companion has, and a sentence for all that it could not measure.
fn add_globals(own: &mut RecordBuf, companion: Record<'_>, causes: Vec<String>, metadata: &mut Metadata) {
    let (whole, mut more) = (std::mem::take(own), RecordBuf::default());
    // Samples begin later than the regions' clock, which covers the whole life of the process.
    own.assign(whole.view(), |id| metadata.attribute(id).name != globals::UNRECORDED);
    let known = Vec::from_iter(own.view().entries(metadata).map(|(id, _)| &metadata.attribute(id).name));
    let new = companion.entries(metadata).filter(|(id, _)| !known.contains(&&metadata.attribute(*id).name));
    new.for_each(|(id, value)| more.push(id, value));
    own.extend(more.view());
    for cause in causes {
        let properties = Properties::GLOBAL | Properties::AS_VALUE | Properties::SKIP_EVENTS;
        let attribute = metadata.create_attribute(globals::UNMEASURED, Type::String, properties, &[]);
        own.push(attribute, format!("Some figures are missing, because {cause}.").as_str().into());
    }
}

/// This process's rows, and its globals.
pub(super) fn rows(flush: &Flush<'_>, metadata: &mut Metadata) -> (Records, Records) {
    let (companion, mut importer) = (flush.of_companion(), Importer::new(flush.runtime.tree));
    let period = 1.0 / sampler::frequency(&companion.as_ref().unwrap_or(flush).channel.settings);
    let has_launcher = std::env::var_os(settings::RUN_LOG.name).is_some_and(|log| !log.is_empty());
    let mut own = own_process(has_launcher.then(process::run_start_on_host));
    if !flush.origin()[0].is_zero() {
        [own.elapsed, own.cpu] = flush.run_times().map(|time| time.as_secs_f64());
    }
    let mut overview = Overview::of_process(own, period);
    for source in companion.iter().chain([flush]) {
        source.records(&mut 0, &mut |record| overview.add(importer.record(record, metadata).view(), metadata));
    }
    overview.drop_unmarked_time();
    let (mut own, mut globals) = (importer.record(flush.globals().view(), metadata).clone(), Records::default());
    if let Some(companion) = companion {
        let causes = companion.unmeasured().map(|unmeasured| unmeasured.cause).collect();
        add_globals(&mut own, importer.record(companion.globals().view(), metadata).view(), causes, metadata);
    }
    if let Some((whole, world)) = super::efficiency::of_rank(own.view(), metadata).zip(mpi::world()) {
        overview.close_rank(whole, world.size, metadata);
    }
    globals.push(own.view());
    (overview.records(metadata), globals)
}

/// Prints the report of an overview that has been written to a file, on standard error.
pub(super) fn explain(overview: &[u8], file: &std::path::Path) -> io::Result<()> {
    let mut text = b"\n".to_vec();
    Report::of_cali(overview).write_text(&mut text)?;
    writeln!(text, "\ncali-report prints this again from {}", printable(file.as_os_str().as_encoded_bytes()))?;
    descriptors::flush_stdio();
    StandardStream::Error.write_all(&text)
}
