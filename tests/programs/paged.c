/* Sleeps twice in nap, within the region "waiting" unless UNMARKED is defined, and prints the seconds that this took. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#ifdef UNMARKED
#define CALI_MARK_BEGIN(name)
#define CALI_MARK_END(name)
#else
#include <caliper/cali.h>
#endif

__attribute__((noinline)) static double nap(void)
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    usleep(150000);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
}

int main(void)
{
    double seconds = 0;
    for (int round = 0; round < 2; round++) {
        CALI_MARK_BEGIN("waiting");
        seconds += nap();
        CALI_MARK_END("waiting");
    }
    CALI_MARK_BEGIN("brief");
    CALI_MARK_END("brief");
    printf("%f\n", seconds);
    return 0;
}
