/* What a process that ends without libcaliper tells cali-run of itself, and later runs of its program. lifecycle/run_log.rs has the line's fields. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "late.h"

/* They are copies, since the program may change its arguments and its environment. */
static char log_file[PATH_MAX], command[1100];
/* A folder beside the log, which exists while the program counts as short. It takes no descriptor to make one. */
static char marker[PATH_MAX + 32];
static long long start;

void note_child(void)
{
    start = nanoseconds(CLOCK_REALTIME) - nanoseconds(CLOCK_THREAD_CPUTIME_ID);
}

void note_process(char** arguments)
{
    note_child();
    strncpy(log_file, getenv("CALI_RUN_LOG") ?: "", sizeof log_file - 1);
    unsigned long hash = 0;
    for (const char* letter = (const char*) getauxval(AT_EXECFN) ?: ""; *letter; letter++)
        hash = hash * 131 + (unsigned char) *letter;
    snprintf(marker, sizeof marker, "%s-short-%lx", log_file, hash);
    char* end = command;
    for (; arguments && *arguments && end < command + sizeof command - 2; arguments++) {
        *end++ = ' ';
        for (const char* letter = *arguments; *letter && end < command + sizeof command - 2; letter++)
            *end++ = (unsigned char) *letter < ' ' ? ' ' : *letter;
    }
    *end = '\n';
}

int was_short(void)
{
    return access(marker, F_OK) == 0;
}

void remember(int is_short)
{
    const int error = errno;
    if (*log_file)
        (void) (is_short ? mkdir(marker, 0700) : rmdir(marker));
    errno = error;
}

/* Unlike `open`, it cannot cancel the thread. */
static int open_file(const char* path, int flags)
{
    return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC);
}

/* The number that follows some text in a file of the kernel's, or 0. */
static long long number_after(const char* text, const char* path)
{
    static char content[4096];
    const int   file = open_file(path, O_RDONLY);
    if (file < 0)
        return 0;
    const long length = syscall(SYS_read, file, content, sizeof content - 1);
    syscall(SYS_close, file);
    content[length > 0 ? length : 0] = 0;
    const char* const found = strstr(content, text);
    return found ? atoll(found + strlen(text)) : 0;
}

void report_usage(void)
{
    static char numbers[160];
    const int   error = errno;
    const long long end = nanoseconds(CLOCK_REALTIME), cpu = nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
    const long long queued = number_after(" ", "/proc/self/schedstat");
    /* It may have waited for a CPU before the constructor ran. */
    const long long least = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + queued, elapsed = end - start > least ? end - start : least;
    /* `getrusage` would count the parent's memory too. */
    const long long memory = number_after("\nVmHWM:", "/proc/self/status");
    const int length = snprintf(numbers, sizeof numbers, "usage %d %d %lld %lld %lld %lld %lld", getpid(), getppid(), end - elapsed,
                                elapsed, cpu, queued, memory);
    /* Under a limit on the size of files, the write could end the process with SIGXFSZ. */
    struct rlimit limit;
    const int file = getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY ? open_file(log_file, O_WRONLY | O_APPEND) : -1;
    if (file >= 0) {
        const struct iovec parts[] = { { numbers, length }, { command, strlen(command) } };
        syscall(SYS_writev, file, parts, 2);
        syscall(SYS_close, file);
    }
    errno = error;
}
