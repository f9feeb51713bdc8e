/* What a process that ends without libcaliper tells cali-run of itself. lifecycle/run_log.rs has the line's fields. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "late.h"

/* They are copies, since the program may change its arguments and its environment. */
static char log_file[PATH_MAX], command[1100];
static long long start;

void note_child(void)
{
    start = nanoseconds(CLOCK_REALTIME) - nanoseconds(CLOCK_THREAD_CPUTIME_ID);
}

void note_process(char** arguments)
{
    note_child();
    strncpy(log_file, getenv("CALI_RUN_LOG") ?: "", sizeof log_file - 1);
    char* end = command;
    for (; arguments && *arguments && end < command + sizeof command - 2; arguments++) {
        *end++ = ' ';
        for (const char* letter = *arguments; *letter && end < command + sizeof command - 2; letter++)
            *end++ = (unsigned char) *letter < ' ' ? ' ' : *letter;
    }
    *end = '\n';
}

/* Unlike `open`, it cannot cancel the thread. */
static int open_file(const char* path, int flags)
{
    return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC);
}

/* `getrusage` would count the parent's memory too. */
static long long peak_kibibytes(void)
{
    static char status[4096];
    const int   file = open_file("/proc/self/status", O_RDONLY);
    if (file < 0)
        return 0;
    syscall(SYS_read, file, status, sizeof status - 1);
    syscall(SYS_close, file);
    const char* const line = strstr(status, "\nVmHWM:");
    return line ? atoll(line + strlen("\nVmHWM:")) : 0;
}

void report_usage(void)
{
    static char numbers[128];
    const int   error = errno;
    const long long memory = peak_kibibytes(), elapsed = nanoseconds(CLOCK_REALTIME) - start;
    const int length = snprintf(numbers, sizeof numbers, "usage %d %d %lld %lld %lld %lld", getpid(), getppid(), start, elapsed,
                                nanoseconds(CLOCK_PROCESS_CPUTIME_ID), memory);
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
