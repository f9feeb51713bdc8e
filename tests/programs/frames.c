/* frames runs|waits|sleeps [by-pointer]: a call stack with frames of many shapes, which ends in that function. */
#define _GNU_SOURCE
#include <caliper/cali.h>

#include <alloca.h>
#include <linux/futex.h>
#include <signal.h>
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

APART void sleeps(void)
{
    CALI_WRAP_STATEMENT("mark", (void) 0);
    sink = nanosleep(&(struct timespec) { 0, 300000000 }, NULL);
}

static void (*volatile last)(void);
static int is_direct;

#define GO_ON() (!is_direct ? last() : last == runs ? runs() : last == waits ? waits() : sleeps(), sink = 0)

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
    last = !strcmp(arguments[1], "runs") ? runs : !strcmp(arguments[1], "waits") ? waits : sleeps;
    is_direct = count < 3;
    cali_init();
    interrupted();
    return 0;
}
