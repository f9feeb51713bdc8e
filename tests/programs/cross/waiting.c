/* A stand-in for the kernel. Under QEMU, /proc/self/task/ID/syscall has the emulator's registers, and process_vm_readv is missing. Linked into a
 * program, this gives both for the main thread as Linux does. It has to interrupt the first wait to learn them. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { SVC = 0xd4000001 };

static _Atomic unsigned long sp, pc;

/* The handler waits in place of the call, whose frames stay as they are meanwhile. */
static void note(int number, siginfo_t* details, void* context)
{
    (void) number, (void) details;
    mcontext_t* const saved = &((ucontext_t*) context)->uc_mcontext;
    const int is_futex = saved->regs[8] == SYS_futex, is_sleep = saved->regs[8] == SYS_clock_nanosleep;
    if (((unsigned*) saved->pc)[-1] == SVC && (long) saved->regs[0] == -EINTR && (is_futex || is_sleep)) {
        sp = saved->sp;
        pc = saved->pc;
        for (struct timespec time = { 0, 300000000 }; nanosleep(&time, &time);) {}
        pc = 0;
    }
}

__attribute__((constructor)) static void start(void)
{
    sigaction(SIGUSR2, &(struct sigaction) { .sa_sigaction = note, .sa_flags = SA_SIGINFO }, NULL);
}

int open64(const char* path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    const int mode = va_arg(rest, int);
    va_end(rest);
    char wanted[64];
    snprintf(wanted, sizeof wanted, "/proc/self/task/%d/syscall", getpid());
    if (strcmp(path, wanted))
        return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    const int file = memfd_create("syscall", 0);
    if (pc)
        dprintf(file, "98 0x0 0x0 0x0 0x0 0x0 0x0 0x%lx 0x%lx\n", sp, pc);
    else
        dprintf(file, "running\n"), tgkill(getpid(), getpid(), SIGUSR2);
    lseek(file, 0, SEEK_SET);
    return file;
}

ssize_t process_vm_readv(pid_t id, const struct iovec* here, unsigned long count, const struct iovec* there, unsigned long other_count, unsigned long flags)
{
    (void) id, (void) count, (void) other_count, (void) flags;
    int ends[2];
    if (pipe(ends))
        return -1;
    const ssize_t copied = write(ends[1], there->iov_base, there->iov_len) > 0 ? read(ends[0], here->iov_base, here->iov_len) : -1;
    close(ends[0]), close(ends[1]);
    return copied;
}
