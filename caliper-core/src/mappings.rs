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

/// The file of a line of the list.
#[derive(Debug, PartialEq, Eq)]
pub struct MappedFile {
    /// Where the file is, or was.
    pub path: PathBuf,
    /// Its number in its file system.
    pub inode: u64,
    /// Whether the path has ceased to lead to it.
    pub is_deleted: bool,
}

/// A line of such a list, of any process.
#[derive(Debug)]
pub struct Mapping<'a> {
    /// Its addresses.
    pub range: Range<usize>,
    /// Whether it holds code.
    pub is_executable: bool,
    /// Where it starts in its file.
    pub offset: u64,
    /// The file's device, as the kernel spells it, and its inode.
    pub identity: (&'a [u8], u64),
    /// A path, a name such as `[vdso]`, or nothing.
    pub name: &'a [u8],
}

/// The lines of a list.
pub fn all(list: &[u8]) -> impl Iterator<Item = Mapping<'_>> {
    let number = |digits: &[u8], radix| u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    list.split(|&byte| byte == b'\n').filter_map(move |line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut ends = fields.next()?.split(|&byte| byte == b'-').map(|end| number(end, 16).map(|end| end as usize));
        Some(Mapping {
            range: ends.next()??..ends.next()??,
            is_executable: fields.next()?.contains(&b'x'),
            offset: number(fields.next()?, 16)?,
            identity: (fields.next()?, number(fields.next()?, 10)?),
            name: fields.next().unwrap_or_default().trim_ascii_start(),
        })
    })
}

impl Mapping<'_> {
    /// Its file, if it has one.
    pub fn file(&self) -> Option<MappedFile> {
        let (path, inode) = (Some(self.name).filter(|path| path.starts_with(b"/"))?, self.identity.1);
        let former = path.strip_suffix(DELETED);
        Some(MappedFile { path: OsStr::from_bytes(former.unwrap_or(path)).into(), inode, is_deleted: former.is_some() })
    }
}

/// The file at an address, from the text of [`LIST`].
pub fn file_at(list: &[u8], address: usize) -> Option<MappedFile> {
    all(list).find(|mapping| mapping.range.contains(&address))?.file()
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
