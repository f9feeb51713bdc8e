//! The file `status` in the folder that `/proc` has for a process or a thread.

use std::str::FromStr;

/// The bytes of that file. The name in it need not be UTF-8.
#[derive(Debug, Default)]
pub struct ProcStatus(Vec<u8>);

impl ProcStatus {
    /// Takes what has been read.
    pub fn new(bytes: Vec<u8>) -> ProcStatus {
        ProcStatus(bytes)
    }

    /// That of the process or thread with this folder in `/proc`, such as `self`. `None` if it has ended.
    pub fn of(folder: impl std::fmt::Display) -> Option<ProcStatus> {
        crate::descriptors::read(format!("/proc/{folder}/status")).ok().map(ProcStatus)
    }

    /// The whole value of a field.
    pub fn bytes(&self, name: &str) -> Option<&[u8]> {
        self.0.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b":\t"))
    }

    /// Its words. There are none if the kernel lacks the field.
    pub fn words(&self, name: &str) -> impl DoubleEndedIterator<Item = &str> {
        self.bytes(name).and_then(|value| str::from_utf8(value).ok()).unwrap_or_default().split_whitespace()
    }

    /// The first of those.
    pub fn first<T: FromStr>(&self, name: &str) -> Option<T> {
        self.words(name).next()?.parse().ok()
    }

    /// The letter of its state, as `ps` shows it.
    pub fn state(&self) -> Option<char> {
        self.first("State")
    }

    /// The bytes of a field such as `VmRSS`.
    pub fn size(&self, name: &str) -> Option<u64> {
        self.first(name).map(|kibibytes: u64| kibibytes << 10)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_by_their_whole_names_beside_any_name() {
        let text = b"Name:\tPid:\t\xff b\nState:\tZ (zombie)\nPPid:\t1\nPid:\t72\nNSpid:\t72\t3\nVmRSS:\t    12 kB\n";
        let status = ProcStatus::new(text.to_vec());
        assert_eq!(status.bytes("Name"), Some(&b"Pid:\t\xff b"[..]));
        assert_eq!((status.state(), status.first("Pid"), status.size("VmRSS")), (Some('Z'), Some(72), Some(12288)));
        assert_eq!((status.words("NSpid").next_back(), status.first::<u32>("NS")), (Some("3"), None));
    }

    #[test]
    fn the_kernel_gives_the_own_id() {
        assert_eq!(ProcStatus::of("self").unwrap().first("Tgid"), Some(std::process::id()));
    }
}
