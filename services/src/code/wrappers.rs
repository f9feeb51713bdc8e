//! The C library's wrappers of the system calls for files. The kernel's time in such a call is sampled in its wrapper.

use std::sync::OnceLock;

use super::object::with_all;
use super::unwind::{function_range, with_file_name};

/// stdio calls those whose names end in `nocancel`, and glibc before 2.33 has those with an `x`.
const NAMES: &str = "\
    read write pread64 pwrite64 readv writev preadv64 pwritev64 preadv64v2 pwritev64v2 lseek64 sendfile64 copy_file_range \
    open64 openat64 creat64 close __read_nocancel __write_nocancel __pread64_nocancel __open_nocancel __open64_nocancel \
    __close_nocancel fsync fdatasync sync syncfs sync_file_range msync stat64 lstat64 fstat64 fstatat64 statx __xstat64 \
    __lxstat64 __fxstat64 __fxstatat64 statfs64 fstatfs64 access faccessat readlink readlinkat getdents64 mkdir mkdirat \
    rmdir unlink unlinkat rename renameat renameat2 link linkat symlink symlinkat chmod fchmod fchmodat chown fchown lchown \
    fchownat utimensat futimens truncate64 ftruncate64 fallocate64 posix_fallocate64 posix_fadvise64 readahead getxattr \
    lgetxattr fgetxattr setxattr lsetxattr fsetxattr listxattr llistxattr flistxattr";

fn is_c_library(file: &[u8]) -> bool {
    file.starts_with(b"libc.so") || file.starts_with(b"libpthread.so")
}

/// The starts of those functions, sorted.
#[derive(Debug)]
pub struct IoWrappers(Vec<u64>);

impl IoWrappers {
    /// Asks the dynamic linker, the first time that it is called.
    pub fn find() -> &'static IoWrappers {
        static FOUND: OnceLock<IoWrappers> = OnceLock::new();
        if let Some(found) = FOUND.get() {
            return found;
        }
        let mut starts = Vec::new();
        with_all(|_, list| {
            for tables in list().into_iter().filter(|object| is_c_library(object.file())).filter_map(|it| it.tables()) {
                starts.extend(NAMES.split(' ').filter_map(|name| Some(tables.function(name.as_bytes())? as u64)));
            }
        });
        starts.sort_unstable();
        FOUND.get_or_init(|| IoWrappers(starts))
    }

    /// Whether a stack, with its innermost frame first, ends in one. From glibc 2.41 on they make the call in a helper.
    pub fn have(&self, stack: &[u64]) -> bool {
        let inner = stack.iter().take(3).take_while(|&&pc| with_file_name(pc, is_c_library) == Some(true));
        inner.filter_map(|&pc| function_range(pc)).any(|code| self.0.binary_search(&code.start).is_ok())
    }
}
