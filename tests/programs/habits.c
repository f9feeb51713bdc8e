/* habits NAME [ARGUMENT]: ordinary things that programs do with their stacks, descriptors, threads and memory.
 * What each prints must not depend on the library. With UNMARKED it has no marks. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <link.h>
#include <linux/capability.h>
#include <locale.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef UNMARKED
#define BEGIN(name) ((void) (name))
#define END(name) ((void) (name))
#else
#include <caliper/cali-manager.h>
#include <caliper/cali.h>
#define BEGIN cali_begin_region
#define END cali_end_region
#endif

static const char *habit, *argument = "";

static volatile int is_over;
static sem_t answered;

static int is(const char* text, const char* wanted) { return !strcmp(text, wanted); }

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void mark(const char* name, long count)
{
    while (count--)
        BEGIN(name), END(name);
}

static void mark_numbered(const char* stem, long number)
{
    char name[48];
    snprintf(name, sizeof name, "%s%ld", stem, number);
    mark(name, 1);
}

static pthread_t start(void* (*function)(void*))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    return thread;
}

static int status_of(pid_t child)
{
    int status;
    return waitpid(child, &status, 0) == child ? status : -1;
}

#include "habits/stacks.h"
#include "habits/descriptors.h"
#include "habits/threads.h"
#include "habits/libc.h"
#include "habits/locks.h"
#include "habits/memory.h"

int main(int count, char** arguments)
{
    habit = arguments[1];
    argument = count > 2 ? arguments[2] : "";
#define HABIT(name) if (is(habit, #name)) return name(), 0
    HABIT(small_thread);
    HABIT(small_fiber);
    HABIT(small_signal_stack);
    HABIT(small_default_stacks);
    HABIT(forbid_descriptors);
    HABIT(switch_without_descriptors);
    HABIT(detach);
    HABIT(flush_until_alarm);
    HABIT(fork_beside_loader);
    HABIT(give_up_rights);
    HABIT(reopen_input);
    HABIT(count_descriptors);
    HABIT(close_stdout);
    HABIT(close_all);
    HABIT(use_up_descriptors);
    HABIT(close_streams);
    HABIT(reuse_streams);
    HABIT(redirect_first);
    HABIT(become_daemon);
    HABIT(drop_privileges);
    HABIT(switch_users);
    HABIT(enter_namespace);
    HABIT(fork_without_handlers);
    HABIT(fork_with_handler);
    HABIT(end_beside_fork);
    HABIT(set_time_zone);
    HABIT(stop_the_world);
    HABIT(time_out);
    HABIT(time_out_on_thread);
    HABIT(use_up_memory);
#ifndef UNMARKED
    HABIT(endless);
#endif
    return 2;
}
