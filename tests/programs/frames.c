/* frames FUNCTION [by-pointer]: a call stack with frames of many shapes, which ends in that function. */
#define _GNU_SOURCE
#include <caliper/cali.h>

#include <alloca.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __ARM_FEATURE_SVE
#include <arm_sve.h>
#endif

#define APART __attribute__((noinline))

static volatile long sink;
static int           never;

APART void leaf(void)
{
    for (int i = 0; i < 200000; i++)
        sink = sink + i;
}

APART void runs(void)
{
    CALI_WRAP_STATEMENT("mark", (void) 0);
    for (const clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
        leaf();
}

/* `syscall` keeps its return address in the link register, on a CPU that has one. */
APART void waits(void)
{
    CALI_WRAP_STATEMENT("mark", (void) 0);
    sink = syscall(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, &(struct timespec) { 0, 300000000 });
}

/* Its array has the frames of an earlier call. */
APART void waits_over_old_frames(void)
{
    volatile char room[3000];
    room[0] = 0;
    sink = syscall(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, &(struct timespec) { 0, 300000000 }) + room[0];
}

APART void leaves_frames(void)
{
    char text[32];
    sink = snprintf(text, sizeof text, "%f", 1.0 / 3 + sink);
}

APART void comes_back(void)
{
    leaves_frames();
    waits_over_old_frames();
    sink = 0;
}

/* Most of its time is in a stub of the PLT. */
APART void calls_stubs(void)
{
    for (const clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        for (int i = 0; i < 100000; i++)
            sink = (long) pthread_getconcurrency();
}

APART void in_team(void)
{
#ifdef _OPENMP
#pragma omp parallel num_threads(2)
#pragma omp master
#endif
    {
        runs();
        sink = 0;
    }
    sink = 0;
}

APART void sleeps(void)
{
    CALI_WRAP_STATEMENT("mark", (void) 0);
    sink = nanosleep(&(struct timespec) { 0, 300000000 }, NULL);
}

APART void dives(void)
{
    static volatile int depth;
    if (++depth < 1500) {
        dives();
    } else {
        CALI_WRAP_STATEMENT("mark", (void) 0);
    }
    sink = 0;
}

static void (*volatile last)(void);
static int is_direct;

#define GO_ON() (!is_direct ? last() : last == runs ? runs() : last == waits ? waits() : last(), sink = 0)

APART void with_vectors(void)
{
#ifdef __ARM_FEATURE_SVE
    const svint64_t kept = svindex_s64(sink, 1);
    GO_ON();
    sink = svaddv(svptrue_b64(), kept);
#else
    GO_ON();
#endif
}

APART void with_large_frame(void)
{
    volatile char room[100000];
    room[sink & 1] = 0;
    with_vectors();
    sink = room[0] = 0;
}

APART void with_alloca(int size)
{
    *(volatile char*) alloca(size) = 0;
    with_large_frame();
    sink = 0;
}

APART void with_alignment(void)
{
    _Alignas(256) volatile char room[8] = { 0 };
    with_alloca(100 + room[0]);
    sink = 0;
}

APART void in_handler(int number)
{
    with_alignment();
    sink = number;
}

APART void interrupted(void)
{
    signal(SIGUSR1, in_handler);
    sink = raise(SIGUSR1);
}

int main(int count, char** arguments)
{
#define CHOOSE(function) last = strcmp(arguments[1], #function) ? last : function
    CHOOSE(runs), CHOOSE(waits), CHOOSE(sleeps), CHOOSE(comes_back), CHOOSE(calls_stubs), CHOOSE(in_team);
    CHOOSE(dives);
    is_direct = count < 3;
    cali_init();
    interrupted();
    return 0;
}
