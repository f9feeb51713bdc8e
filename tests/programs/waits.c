/* waits SCENARIO: runs and waits in ways that are hard to sample. It prints how long each function took by its own
   clock, summed over threads, as NAME=SECONDS. Each such function is also a region. */
#define _GNU_SOURCE
#include <caliper/cali.h>

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define FUNCTIONS(each) each(compute) each(compute_more) each(nap) each(poll_politely) each(poll_raw) each(join) each(spawn) \
    each(poll_sleeping) each(burn) each(burn_more)
#define DECLARE(name) static atomic_long in_##name;
#define PRINT(name) if (in_##name) printf(#name "=%f\n", in_##name * 1e-6);
FUNCTIONS(DECLARE)

static volatile long sink;
static int has_marks = 1;

static long read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static long microseconds(void) { return read_clock(CLOCK_MONOTONIC); }

#define TIMED(name, ...) \
    do { \
        if (has_marks) \
            CALI_MARK_BEGIN(#name); \
        const long start = microseconds(); \
        name(__VA_ARGS__); \
        in_##name += microseconds() - start; \
        if (has_marks) \
            CALI_MARK_END(#name); \
    } while (0)
/* Repeats a brief step for about so much CPU time. Reading the CPU clock instead would end the thread's turns on a busy
   machine before the kernel's tick. */
#define REPEAT(time, steps, step) \
    for (long used = 0, last = microseconds(), now; used < (time); now = microseconds(), used += now - last < 500 ? now - last : 50, last = now) \
        for (int i = 0; i < (steps); i++) \
            step
#define SPIN(time) REPEAT(time, 10000, sink = sink + i)

APART static void compute(long time) { SPIN(time); }
APART static void compute_more(long time) { SPIN(time); }
APART static void nap(long time) { usleep(time), sink = 0; }
APART static void join(pthread_t thread) { pthread_join(thread, NULL), sink = 0; }
APART static void spawn(pthread_t* thread, void* (*run)(void*)) { sink = pthread_create(thread, NULL, run, NULL); }

APART static void poll_politely(long time)
{
    for (const long end = microseconds() + time; microseconds() < end;)
        sched_yield();
}

APART static void poll_raw(long time)
{
    for (const long end = microseconds() + time; microseconds() < end;)
        syscall(SYS_sched_yield);
}

APART static void poll_sleeping(long time)
{
    for (const long end = microseconds() + time; microseconds() < end;)
        usleep(20);
}

/* Keeps this thread, and those that it starts, to one CPU. With `all`, the library's threads too. */
static void use_one_cpu(int all)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (all)
        sched_setaffinity(0, sizeof one, &one), cali_init();
    else
        cali_init(), sched_setaffinity(0, sizeof one, &one);
}

/* A child that lives as long as this process. */
static int in_child(void)
{
    const int is_child = !syscall(SYS_fork);
    if (is_child)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return is_child;
}

static void share_a_cpu(void)
{
    use_one_cpu(1);
    if (in_child())
        for (alarm(30);;)
            sink = sink + 1;
}

static void yields(void)
{
    share_a_cpu();
    for (int i = 0; i < 5; i++) {
        TIMED(compute, 10000);
        TIMED(poll_politely, 80000);
    }
}

static void raw_yields(void)
{
    share_a_cpu();
    for (int i = 0; i < 3; i++) {
        TIMED(compute, 10000);
        TIMED(poll_raw, 150000);
    }
}

static void alternate(int rounds, long work, long sleep)
{
    for (int i = 0; i < rounds; i++) {
        TIMED(compute, work);
        TIMED(nap, sleep);
    }
}

static void naps_on_a_shared_cpu(void) { share_a_cpu(), alternate(20, 8000, 12000); }
static void quick_naps(void) { alternate(1000, 200, 300); }

/* Without marks, only the functions tell the two kinds of wait apart. */
static void brief_and_long_waits(void)
{
    for (int i = 0; i < 2; i++) {
        TIMED(poll_sleeping, 300000);
        TIMED(nap, 100000);
    }
}

static void unmarked_waits(void) { cali_init(), has_marks = 0, brief_and_long_waits(); }

#define BURN(time) \
    for (const long end = read_clock(CLOCK_THREAD_CPUTIME_ID) + (time); read_clock(CLOCK_THREAD_CPUTIME_ID) < end;) \
        for (int i = 0; i < 50000; i++) \
            sink = sink + i

APART static void burn(long time) { BURN(time); }
APART static void burn_more(long time) { BURN(time); }

static void reads_its_cpu_clock(void)
{
    share_a_cpu();
    for (int i = 0; i < 2; i++) {
        TIMED(burn, 90000);
        TIMED(burn_more, 40000);
    }
}

/* Computes only early between two ticks of the kernel, which come at multiples of their interval. */
static void dodges_ticks(void)
{
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    const long tick = resolution.tv_nsec / 1000;
    share_a_cpu(), has_marks = 0;
    for (const long end = microseconds() + 10000000; in_compute < 250000 && microseconds() < end;) {
        if (microseconds() % tick < tick / 4)
            TIMED(compute, tick / 2);
        usleep(tick - microseconds() % tick + 20);
    }
}

static void* two_phases(void* unused)
{
    TIMED(compute, 15000);
    TIMED(nap, 100000);
    TIMED(compute_more, 15000);
    return unused;
}

static void on_threads(int rounds, int at_once, void* (*run)(void*))
{
    pthread_t threads[at_once];
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < at_once; i++)
            TIMED(spawn, &threads[i], run);
        for (int i = 0; i < at_once; i++)
            TIMED(join, threads[i]);
    }
}

static void crowd(void) { use_one_cpu(1), on_threads(1, 16, two_phases); }

static void* brief(void* unused)
{
    TIMED(compute, 6000);
    return unused;
}

static void brief_threads(void) { on_threads(60, 1, brief); }

/* Is stopped for 0.3 s while it computes. */
static void stopped(void)
{
    const pid_t parent = getpid();
    TIMED(nap, 100000);
    if (in_child()) {
        usleep(50000), kill(parent, SIGSTOP);
        usleep(300000), kill(parent, SIGCONT);
        syscall(SYS_exit, 0);
    }
    TIMED(compute, 150000);
    TIMED(nap, 100000);
}

static void deaf(void)
{
    TIMED(compute, 100000);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t) { UINT64_MAX }, NULL, 8);
    TIMED(compute_more, 200000);
}

/* Most of its time is in pauses, which it does not count. */
static void windows(void)
{
    for (int i = 0; i < 20; i++) {
        TIMED(compute, 7000);
        TIMED(nap, 6000);
        cali_pause();
        compute_more(6000), usleep(6000);
        cali_resume();
    }
}

APART static void only_marks(long time)
{
    const char* name = "a name that takes a while to measure";
    REPEAT(time, 200, (cali_begin_region(name), cali_end_region(name)));
}

static void marks(void) { only_marks(200000), on_threads(1, 1, two_phases); }

int main(int argc, char** argv)
{
#define SCENARIO(name) if (!strcmp(argv[argc - 1], #name)) name()
    SCENARIO(yields);
    SCENARIO(raw_yields);
    SCENARIO(naps_on_a_shared_cpu);
    SCENARIO(quick_naps);
    SCENARIO(brief_and_long_waits);
    SCENARIO(unmarked_waits);
    SCENARIO(reads_its_cpu_clock);
    SCENARIO(dodges_ticks);
    SCENARIO(crowd);
    SCENARIO(brief_threads);
    SCENARIO(stopped);
    SCENARIO(deaf);
    SCENARIO(marks);
    SCENARIO(windows);
    FUNCTIONS(PRINT)
}
