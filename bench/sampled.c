/* sampled BUSY ASLEEP NAP: runs BUSY threads that compute for 2 s, 20 calls deep, beside ASLEEP threads that only wait.
   With a NAP other than 0, the busy ones sleep for so many microseconds after each millisecond.
   It prints the CPU time that the whole process has used for anything else, in percent of the work or of the run,
   whichever is longer. That includes signal handlers, and threads that a library has started. */
#include <caliper/cali.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MOST_THREADS = 1000 };

static long nap, end;
static atomic_long useful;
static volatile int sink;

static long now_ns(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1000000000 + t.tv_nsec;
}

/* The work is to read the clock. A gap between two readings is time in which the thread was kept from it. */
static void work(void)
{
    long sum = 0;
    for (long last = now_ns(CLOCK_MONOTONIC), next_nap = 1000000; last < end;) {
        const long now = now_ns(CLOCK_MONOTONIC);
        sum += now - last < 300 ? now - last : 0;
        last = now;
        if (nap && sum > next_nap)
            usleep(nap), next_nap += 1000000;
    }
    useful += sum;
}

__attribute__((noinline)) static void dive(int depth)
{
    depth ? dive(depth - 1) : work();
    sink = 0;
}

static void* busy(void* unused)
{
    CALI_WRAP_STATEMENT("busy", dive(20));
    return unused;
}

static void* asleep(void* unused)
{
    pause();
    return unused;
}

int main(int argc, char** argv)
{
    pthread_t threads[MOST_THREADS];
    if (argc != 4 || atoi(argv[1]) > MOST_THREADS)
        return 2;
    const int count = atoi(argv[1]);
    nap = atol(argv[3]);
    cali_init();
    for (int i = 0; i < atoi(argv[2]); i++)
        pthread_create(&threads[0], NULL, asleep, NULL);
    usleep(1000000);

    const long start = now_ns(CLOCK_MONOTONIC), used = now_ns(CLOCK_PROCESS_CPUTIME_ID);
    end = start + 2000000000;
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, busy, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    const long elapsed = now_ns(CLOCK_MONOTONIC) - start, other = now_ns(CLOCK_PROCESS_CPUTIME_ID) - used - useful;
    printf("%.3f\n", 100.0 * other / (useful > elapsed ? useful : elapsed));
    return 0;
}
