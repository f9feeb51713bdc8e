//! The files that are mapped into the process, by the kernel's list. Unlike the names by which they were opened, their
//! paths do not depend on the working directory. Any thread may call.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The list. That of `/proc/self` is empty once the main thread has ended.
pub const LIST: &str = "/proc/thread-self/maps";
/// What the kernel adds to a path that no longer leads to the file.
const DELETED: &[u8] = b" (deleted)";

/// A line of the list.
#[derive(Debug, PartialEq, Eq)]
pub struct MappedFile {
    /// Where the file is, or was.
    pub path: PathBuf,
    /// Its number in its file system.
    pub inode: u64,
    /// Whether the path has ceased to lead to it.
    pub is_deleted: bool,
}

fn addresses(line: &[u8]) -> Option<Range<usize>> {
    let (start, end) = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

/// The file at an address, from the text of [`LIST`].
pub fn file_at(list: &[u8], address: usize) -> Option<MappedFile> {
    let mut lines = list.split(|&byte| byte == b'\n');
    let line = lines.find(|line| addresses(line).is_some_and(|range| range.contains(&address)))?;
    let mut fields = line.splitn(6, |&byte| byte == b' ').skip(4);
    let inode = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
    let path = Some(fields.next()?.trim_ascii_start()).filter(|path| path.starts_with(b"/"))?;
    let former = path.strip_suffix(DELETED);
    Some(MappedFile { path: OsStr::from_bytes(former.unwrap_or(path)).into(), inode, is_deleted: former.is_some() })
}

/// The program's file, or an empty path if that is not known.
pub fn program() -> PathBuf {
    // SAFETY: the calls cannot fail.
    let [linker, headers] = [libc::AT_BASE, libc::AT_PHDR].map(|kind| unsafe { libc::getauxval(kind) } as usize);
    // Where the kernel has loaded no dynamic linker, what it has run may be one, with the program as an argument.
    if linker == 0 {
        let mapped = crate::descriptors::read(LIST).ok().and_then(|list| file_at(&list, headers));
        return mapped.map(|file| file.path).unwrap_or_default();
    }
    let path = std::fs::read_link("/proc/thread-self/exe").unwrap_or_default();
    path.as_os_str().as_bytes().strip_suffix(DELETED).map_or(path.clone(), |former| OsStr::from_bytes(former).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_keep_their_spaces_and_lose_the_kernels_remark() {
        let list = b"00400000-00401000 r--p 00000000 fe:00 71      /my work/a b (deleted)\n\
                     00401000-00402000 rw-p 00000000 00:00 0       [heap]\n";
        let file = MappedFile { path: "/my work/a b".into(), inode: 71, is_deleted: true };
        assert_eq!([0x40_0fff, 0x40_1000, 0x40_2000].map(|address| file_at(list, address)), [Some(file), None, None]);
    }
}
