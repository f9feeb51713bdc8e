/* Inside "whole", each of three regions takes 0.1 s of CPU time. Collection is resumed for "first", paused for
   "hidden", and resumed for "last". A second thread waits in "waiting" from start to end. */
#include <caliper/cali.h>

#include <pthread.h>
#include <stdio.h>
#include <time.h>

static pthread_barrier_t meeting;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static double spin(const char* name)
{
    const double start = now();
    cali_begin_region(name);
    for (const clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;) {}
    cali_end_region(name);
    return now() - start;
}

static void* wait_for_the_end(void* unused)
{
    cali_begin_region("waiting");
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    cali_end_region("waiting");
    return unused;
}

int main(void)
{
    pthread_t other;
    pthread_barrier_init(&meeting, NULL, 2);
    cali_begin_region("whole");
    pthread_create(&other, NULL, wait_for_the_end, NULL);
    pthread_barrier_wait(&meeting);
    spin("early");
    cali_resume();
    double seen = spin("first");
    cali_pause();
    spin("hidden");
    cali_resume();
    seen += spin("last");
    pthread_barrier_wait(&meeting);
    pthread_join(other, NULL);
    cali_end_region("whole");
    printf("%f\n", seen);
    return 0;
}
