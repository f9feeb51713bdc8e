/* A library to preload, which makes files behave as on a cluster. Each habit has a variable:
 *
 *   QUOTA=BYTES     As on NFS: later writes to files in a folder "quota" seem to succeed, and close fails.
 *   KILL_AT=BYTES   SIGKILL comes within the write that passes this offset of a file in a folder "out". The kernel
 *                   then stops between two pages.
 *   WHOLE_SECONDS   As on Lustre: files' times have no fraction.
 *   NO_ATTRIBUTES   With that: extended attributes are not kept.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

static _Thread_local int over_quota = -1;

static int is_in(int descriptor, const char *folder) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, folder);
}

ssize_t write(int descriptor, const void *bytes, size_t count) {
    const char *quota = getenv("QUOTA"), *kill_at = getenv("KILL_AT");
    const long offset = lseek(descriptor, 0, SEEK_CUR), end = offset + (long)count;
    if (quota && is_in(descriptor, "/quota/") && end > atol(quota)) {
        over_quota = descriptor;
        return (ssize_t)count;
    }
    if (kill_at && is_in(descriptor, "/out/") && end > atol(kill_at)) {
        const long page = atol(kill_at) / 4096 * 4096;
        syscall(SYS_write, descriptor, bytes, page > offset ? page - offset : 0);
        kill(getpid(), SIGKILL);
    }
    return syscall(SYS_write, descriptor, bytes, count);
}

int close(int descriptor) {
    const int result = (int)syscall(SYS_close, descriptor);
    if (descriptor != over_quota) return result;
    over_quota = -1;
    errno = EDQUOT;
    return -1;
}

int statx(int folder, const char *path, int flags, unsigned mask, struct statx *found) {
    const int result = (int)syscall(SYS_statx, folder, path, flags, mask, found);
    if (result != 0 || !getenv("WHOLE_SECONDS")) return result;
    found->stx_mtime.tv_nsec = found->stx_ctime.tv_nsec = found->stx_btime.tv_nsec = 0;
    if (getenv("NO_ATTRIBUTES")) fremovexattr(folder, "user.caliper.written");
    return result;
}
