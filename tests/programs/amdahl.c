/* A serial part, and one that all threads of OpenMP share and mark. With an argument, no region is around them. */
#include <caliper/cali.h>
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **arguments) {
    (void)arguments;
    if (count == 1) CALI_MARK_BEGIN("main");
    double start = omp_get_wtime();
    CALI_MARK_BEGIN("serial");
    usleep(100000);
    CALI_MARK_END("serial");
    double middle = omp_get_wtime();
#pragma omp parallel
    {
        CALI_MARK_BEGIN("shared");
        usleep(400000 / omp_get_num_threads());
        CALI_MARK_END("shared");
    }
    printf("%f %f\n", middle - start, omp_get_wtime() - middle);
    if (count == 1) CALI_MARK_END("main");
}
