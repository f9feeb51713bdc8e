/* constructs NAME: one construct of OpenMP on two threads in "main", and then 100 ms on one in "tail". */
#include <caliper/cali.h>

#include <string.h>
#include <unistd.h>

#define SCENARIO(name) if (!strcmp(argv[argc - 1], name))

static void work(const char* name, int milliseconds)
{
    CALI_MARK_BEGIN(name);
    usleep(1000 * milliseconds);
    CALI_MARK_END(name);
}

int main(int argc, char** argv)
{
    CALI_MARK_BEGIN("main");
    SCENARIO("single") {
#pragma omp parallel num_threads(2)
        for (int step = 0; step < 4; step++) {
#pragma omp single
            work("part", 20);
            work("after", 10);
        }
    }
    SCENARIO("nowait") {
#pragma omp parallel num_threads(2)
        for (int step = 0; step < 4; step++) {
            CALI_MARK_BEGIN("step");
#pragma omp single nowait
            work("part", 20);
            CALI_MARK_END("step");
        }
    }
    SCENARIO("tasks") {
#pragma omp parallel num_threads(2)
#pragma omp single
        for (int step = 0; step < 4; step++) {
#pragma omp task
            work("part", 20);
#pragma omp task untied
            work("part", 20);
        }
    }
    SCENARIO("taskloop") {
#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp taskloop
        for (int step = 0; step < 8; step++)
            work("part", 20);
    }
    SCENARIO("teams") {
#pragma omp teams distribute parallel for num_teams(2) thread_limit(1)
        for (int step = 0; step < 8; step++)
            work("part", 20);
    }
    work("tail", 100);
    CALI_MARK_END("main");
    return 0;
}
