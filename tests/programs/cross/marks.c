/* marks COUNT: so many regions, and a nap whose length it prints as seen from inside and from outside. */
#include <caliper/cali.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char** arguments)
{
    for (int left = count > 1 ? atoi(arguments[1]) : 0; left > 0; left--) {
        CALI_MARK_BEGIN("step");
        CALI_MARK_END("step");
    }
    const double before = now();
    CALI_MARK_BEGIN("nap");
    const double start = now();
    nanosleep(&(struct timespec) { 0, 100000000 }, NULL);
    const double end = now();
    CALI_MARK_END("nap");
    return fprintf(stderr, "%f %f\n", end - start, now() - before) < 0;
}
