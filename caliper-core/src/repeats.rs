//! Lets one rank on each host print a warning that many have.
//!
//! Warnings come before MPI has started, from any thread and from signal handlers, so MPI cannot help. The ranks of a
//! host share a hash table in `/dev/shm`, whose slots are symbolic links: making one is atomic, and needs no descriptor
//! and no lock. Slots are reused, so the table stays small. If anything fails, the warning is printed.

use std::fs;
use std::hash::{BuildHasher, Hash};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::PathBuf;
use std::time::Duration;

const SLOTS: u64 = 1024;
const PROBES: u64 = 16;
/// After this, a slot is free again.
const LIFETIME: Duration = Duration::from_secs(60);

/// A warning's words, without the numbers in which ranks differ: counts, and ranks or process ids in file names. What
/// is in quotes is a name, and stays whole.
fn wording(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for (position, part) in text.split('"').enumerate() {
        if position % 2 == 1 {
            words.push(part);
        } else {
            let all = part.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
            words.extend(all.filter(|word| !word.bytes().all(|byte| byte.is_ascii_digit())));
        }
    }
    words
}

fn table() -> Option<PathBuf> {
    // SAFETY: it cannot fail.
    let user = unsafe { libc::geteuid() };
    let path = PathBuf::from(format!("/dev/shm/caliper-warnings-{user}"));
    // It is mostly there already.
    let _ = fs::DirBuilder::new().mode(0o700).create(&path);
    fs::symlink_metadata(&path).is_ok_and(|found| found.is_dir() && found.uid() == user).then_some(path)
}

/// Whether another rank of the job on this host has printed the same to the same `destination`.
pub(crate) fn is_repeat(text: &str, destination: impl Hash, rank: u32) -> bool {
    let Some((job, table)) = crate::launch::job_hash_on_host().and_then(|job| Some((job, table()?))) else {
        return false;
    };
    let hash = foldhash::quality::FixedState::default().hash_one((job, destination, wording(text)));
    let (of_any, own) = (format!("{hash:x} "), format!("{hash:x} {rank}"));
    for probe in 0..PROBES {
        let slot = table.join((hash.wrapping_add(probe) % SLOTS).to_string());
        let made = fs::symlink_metadata(&slot).and_then(|found| found.modified());
        if made.is_ok_and(|made| made.elapsed().is_ok_and(|age| age > LIFETIME)) {
            // If two ranks do this at once, both may print.
            let _ = fs::remove_file(&slot);
        }
        let holder = symlink(&own, &slot).map_or_else(|_| fs::read_link(&slot).unwrap_or_default(), |()| (&own).into());
        if let Some(holder) = holder.to_str().filter(|holder| holder.starts_with(&of_any)) {
            return holder != own;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::wording;

    #[test]
    fn only_numbers_outside_names_do_not_count() {
        assert_eq!(wording("17 were dropped from run.3.cali"), wording("5 were dropped from run.cali"));
        assert_ne!(wording("region \"step 1\" ends"), wording("region \"step 2\" ends"));
        assert_ne!(wording("x1 has no value"), wording("x2 has no value"));
    }
}
