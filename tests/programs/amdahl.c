/* A serial part, and one that all threads of OpenMP share and mark. With an argument, no region is around them. */
#include <caliper/cali.h>
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

/* Returns the seconds that it took. */
static double sleep_in(const char *region, int microseconds) {
    cali_begin_region(region);
    double start = omp_get_wtime();
    usleep(microseconds);
    double seconds = omp_get_wtime() - start;
    cali_end_region(region);
    return seconds;
}

int main(int count, char **arguments) {
    (void)arguments;
    if (count == 1) CALI_MARK_BEGIN("main");
    double serial = sleep_in("serial", 100000), shared = 0;
#pragma omp parallel reduction(max : shared)
    shared = sleep_in("shared", 400000 / omp_get_num_threads());
    printf("%f %f\n", serial, shared);
    if (count == 1) CALI_MARK_END("main");
}
