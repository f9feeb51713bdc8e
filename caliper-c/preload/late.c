/* A thread waits until the process has run for a while, and then loads libcaliper as a first mark on another thread would.
 *
 * The start reads the environment and the signals' actions, so the wrappers of the calls that change those hold it off,
 * as `fork`, `exec` and the end do. Any thread or signal handler may do that. No wait is endless.
 */
#define _GNU_SOURCE
#include "late.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "library.h"

/* The library starts after so many nanoseconds of CPU time, or of any time. lifecycle/threads.rs has the same. */
#define CPU_TIME 10000000
#define ELAPSED 100000000

/* While the start is to come, the state is WAITING plus the number of calls that hold it off. */
enum { NONE, LOADING, LOADED, WAITING };
static atomic_int state;
/* The child of a `vfork` shares this memory, and has another id. */
static pid_t owner;
static _Atomic(pthread_t) loader;
/* In a child that has the library only because its program is not known to be short: when it stops being so. */
static long long short_until[2];

static void sleep_while(int value, long long time)
{
    syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, value, &(struct timespec) { time / 1000000000, time % 1000000000 });
}

/* Gives the calling thread a table of descriptors of its own. With one thread, it only finds out whether that works. */
static int leave_descriptors(void)
{
    enum { CLOSE_RANGE = 436, AND_UNSHARE = 2 };
    return syscall(CLOSE_RANGE, ~0U, ~0U, AND_UNSHARE) == 0 || syscall(SYS_unshare, CLONE_FILES) == 0;
}

/* The dynamic linker would take the program's lowest free descriptor. */
static void* open_privately(void* handle)
{
    loader = pthread_self();
    return leave_descriptors() && open_library(handle) ? handle : NULL;
}

static void* wait_and_start(void* unused)
{
    const long long until = nanoseconds(CLOCK_MONOTONIC) + ELAPSED;
    for (int seen; (seen = state) >= WAITING;) {
        const long long cpu = CPU_TIME - nanoseconds(CLOCK_PROCESS_CPUTIME_ID), any = until - nanoseconds(CLOCK_MONOTONIC);
        if ((cpu > 0 && any > 0) || seen > WAITING) {
            sleep_while(seen, cpu > CPU_TIME / 5 ? cpu : CPU_TIME / 5);
        } else if (atomic_compare_exchange_strong(&state, &seen, LOADING)) {
            pthread_t helper;
            void *    handle, *opened = NULL;
            remember(0);
            if (pthread_create(&helper, NULL, open_privately, &handle) == 0)
                pthread_join(helper, &opened);
            loader = pthread_self();
            if (opened)
                load_library();
            state = opened ? LOADED : WAITING;
            syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 1 << 30);
            break;
        }
    }
    return unused;
}

static int start_waiting(void)
{
    sigset_t  all, before;
    pthread_t thread;
    owner = getpid(), state = WAITING;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int has_started = pthread_create(&thread, NULL, wait_and_start, NULL) == 0 && pthread_detach(thread) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

/* Changes the state if the start is to come, and waits if that is under way. Returns the state before. */
static int change_while_waiting(int (*changed)(int))
{
    int seen = state;
    if (seen == NONE || seen == LOADED || owner != getpid())
        return NONE;
    const int error = errno;
    /* A signal handler may have interrupted a call that has a lock which the start needs. */
    for (int patience = 100; seen == LOADING ? patience-- > 0 && !pthread_equal(loader, pthread_self()) : seen >= WAITING;) {
        if (seen == LOADING) {
            sleep_while(LOADING, 10000000);
            seen = state;
        } else if (atomic_compare_exchange_strong(&state, &seen, changed(seen))) {
            break;
        }
    }
    errno = error;
    return seen;
}

static int one_more(int now) { return now + 1; }
static int one_less(int now) { return now - 1; }
static int none(int now __attribute__((unused))) { return NONE; }

int hold_start(void)
{
    return change_while_waiting(one_more) >= WAITING;
}

void release_start(int is_held)
{
    if (is_held)
        change_while_waiting(one_less);
}

void cancel_start(void)
{
    change_while_waiting(none);
}

void note_if_short(void)
{
    if (short_until[0] && nanoseconds(CLOCK_PROCESS_CPUTIME_ID) < short_until[0] && nanoseconds(CLOCK_MONOTONIC) < short_until[1]
        && owner == getpid())
        remember(1);
}

void note_end(void)
{
    if (change_while_waiting(none) >= WAITING)
        report_usage();
    note_if_short();
}

/* A library that was loaded while the program exits has missed its own turn. */
__attribute__((destructor)) static void at_exit(void)
{
    note_end();
    if (state == LOADED && library.impl_exits)
        library.impl_exits();
}

static _Thread_local int is_held_for_fork __attribute__((tls_model("initial-exec")));

static void before_fork(void) { is_held_for_fork = hold_start(); }
static void in_parent(void) { release_start(is_held_for_fork); }

static void in_child(void)
{
    const int error = errno;
    if (is_held_for_fork) {
        note_child();
        start_waiting();
    } else if (state != LOADED) {
        state = NONE;
    }
    errno = error;
}

static int is_set(const char* variable)
{
    const char* const value = getenv(variable);
    return value && *value;
}

int start_late(char** arguments)
{
    const int         error = errno;
    const char* const launcher = getenv("CALI_RUN_LAUNCHER");
    const int is_child = launcher && *launcher && atoi(launcher) != getppid() && !is_set("CALI_CONFIG") && !is_set("CALI_SERVICES_ENABLE");
    int is_waiting = 0;
    if (is_child && can_start_late() && leave_descriptors()) {
        find_wrapped();
        note_process(arguments);
        at_quick_exit(note_end);
        is_waiting = was_short() && pthread_atfork(before_fork, in_parent, in_child) == 0 && start_waiting();
        if (!is_waiting && load_library()) {
            owner = getpid();
            short_until[0] = nanoseconds(CLOCK_PROCESS_CPUTIME_ID) + CPU_TIME;
            short_until[1] = nanoseconds(CLOCK_MONOTONIC) + ELAPSED;
        }
    }
    errno = error;
    return is_waiting;
}
