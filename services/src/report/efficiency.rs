//! The efficiencies of a whole run, in a report whose channel has the mpi_time service.

use caliper_format::{Metadata, Record, Value};
use caliper_profile::ranks::{Useful, UsefulAt, globals};

fn value<'a>(name: &str, facts: Record<'a>, metadata: &'a Metadata) -> Option<Value<'a>> {
    facts.entries(metadata).find(|(id, _)| metadata.attribute(*id).name == name).map(|(_, value)| value)
}

/// That of the rank which has these globals.
pub(super) fn of_rank(facts: Record<'_>, metadata: &Metadata) -> Option<UsefulAt> {
    let number = |name| value(name, facts, metadata)?.as_double();
    let (elapsed, useful) = (number(globals::ELAPSED)?, number(globals::USEFUL)?);
    let rank = number(caliper_format::globals::RANK).unwrap_or(0.0) as u32;
    let host = value(globals::HOST, facts, metadata).map(|host| host.to_string());
    Some(UsefulAt { useful: Useful::of_rank(rank, elapsed, elapsed - useful), host })
}

/// The sentence that follows a table, from the globals of a job.
pub(super) fn sentence(facts: Record<'_>, metadata: &Metadata) -> Option<String> {
    let value = |name| value(name, facts, metadata);
    let [balance, communication, parallel] = globals::EFFICIENCIES.map(|name| Some(100.0 * value(name)?.as_double()?));
    let host =
        value(globals::SLOWEST_HOST).map(|host| format!(" on {}", caliper_format::text::printable(host.parts().2)));
    Some(format!(
        "The whole run ({:.3} s): parallel efficiency {:.1}% = load balance {:.1}% x communication efficiency {:.1}%. The slowest rank is {}{}.",
        value(globals::ELAPSED)?.as_double()?,
        parallel?,
        balance?,
        communication?,
        value(globals::SLOWEST)?,
        host.unwrap_or_default(),
    ))
}
