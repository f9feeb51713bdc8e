//! The file system and the mount point of a descriptor.

use std::sync::atomic::{AtomicPtr, Ordering};

use caliper_core::lock::Lock;
use caliper_core::os::NoCancellation;
use caliper_core::{Node, State};
use caliper_format::Value;
use caliper_profile::overview::files::Operation;
use libc::c_int;

use super::Attributes;

/// By kind of call: `io.region` inside `io.filesystem` inside `io.mount.point`.
type Nodes = [&'static Node; 3];

/// What the low descriptors are known to be. Higher ones are asked about at each call.
static KNOWN: [AtomicPtr<Nodes>; 4096] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 4096];
static MOUNTS: Lock<Vec<(Identity, &'static Nodes)>> = Lock::new(Vec::new());

/// A mount's number, which kernels tell from release 5.8 on, and its device.
type Identity = (Option<u64>, [u32; 2]);

/// The descriptor may be another file from now on. A signal handler may call it.
pub(super) fn forget(descriptor: c_int) {
    if let Some(known) = KNOWN.get(descriptor as usize) {
        known.store(std::ptr::null_mut(), Ordering::Relaxed);
    }
}

pub(super) fn forget_all() {
    (0..KNOWN.len() as c_int).for_each(forget);
}

/// The descriptor's mount, and what to call its file system if that is mounted nowhere.
fn identify(descriptor: c_int) -> Option<(Identity, &'static str)> {
    // SAFETY: all zeros is a valid status, which the call only writes to, and the path is a C string.
    let status = unsafe {
        let (mut status, mask): (libc::statx, _) = (std::mem::zeroed(), libc::STATX_TYPE | libc::STATX_MNT_ID);
        (libc::statx(descriptor, c"".as_ptr(), libc::AT_EMPTY_PATH, mask, &mut status) == 0).then_some(status)?
    };
    let kind = match u32::from(status.stx_mode) & libc::S_IFMT {
        libc::S_IFIFO => "pipe",
        libc::S_IFSOCK => "socket",
        _ => "unknown",
    };
    let mount = Some(status.stx_mnt_id).filter(|&id| id != 0 && status.stx_mask & libc::STATX_MNT_ID != 0);
    Some(((mount, [status.stx_dev_major, status.stx_dev_minor]), kind))
}

/// The mount point and the file system, from the text of `/proc/self/mountinfo`.
fn described(table: &str, (mount, [major, minor]): Identity) -> Option<[String; 2]> {
    let (position, wanted) = mount.map_or((2, format!("{major}:{minor}")), |mount| (0, mount.to_string()));
    let line = table.lines().find(|line| line.split(' ').nth(position) == Some(&wanted))?;
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    let point =
        escapes.iter().fold(line.split(' ').nth(4)?.to_owned(), |point, (escape, meant)| point.replace(escape, meant));
    Some([point, line.split_once(" - ")?.1.split(' ').next()?.to_owned()])
}

#[cold]
fn look_up(descriptor: c_int, attributes: &Attributes, state: &mut State) -> Option<&'static Nodes> {
    let (_cancellation, (identity, kind), mut mounts) =
        (NoCancellation::now(), identify(descriptor)?, MOUNTS.unless_abandoned()?);
    if let Some((_, nodes)) = mounts.iter().find(|(known, _)| *known == identity) {
        return Some(nodes);
    }
    let table = caliper_core::descriptors::read("/proc/self/mountinfo").ok()?;
    let [point, filesystem] =
        described(&String::from_utf8_lossy(&table), identity).unwrap_or(["unknown", kind].map(str::to_owned));
    let point = state.node(None, attributes.mount_point, point.as_str().into());
    let filesystem = state.node(Some(point), attributes.filesystem, filesystem.as_str().into());
    let nodes = Box::leak(Box::new(
        Operation::ALL.map(|kind| state.node(Some(filesystem), attributes.region, Value::from(kind.name()))),
    ));
    mounts.push((identity, nodes));
    Some(nodes)
}

#[inline]
pub(super) fn nodes(descriptor: c_int, attributes: &'static Attributes, state: &mut State) -> &'static Nodes {
    let slot = KNOWN.get(descriptor as usize);
    // SAFETY: the nodes are never freed.
    let known = slot.and_then(|slot| unsafe { slot.load(Ordering::Acquire).as_ref() });
    let learn = || {
        let nodes = look_up(descriptor, attributes, state)?;
        if let Some(slot) = slot {
            slot.store(std::ptr::from_ref(nodes).cast_mut(), Ordering::Release);
        }
        Some(nodes)
    };
    known.or_else(learn).unwrap_or(&attributes.nowhere)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mount_is_found_by_its_number_or_else_by_its_device() {
        let table =
            "21 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n35 21 0:44 / /p/my\\040data rw - lustre mgs:/fs rw\n";
        assert_eq!(super::described(table, (Some(35), [8, 1])).unwrap(), ["/p/my data", "lustre"]);
        assert_eq!(super::described(table, (None, [8, 1])).unwrap(), ["/", "ext4"]);
        assert_eq!(super::described(table, (Some(3), [8, 1])), None);
    }
}
