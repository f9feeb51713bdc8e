/* life SCENARIO [CONFIG]: rank r is in the region "step" r + 1 times, for 20 ms each, and odd ranks are in "odd" once.
   The scenario is a list of words, which say in what order MPI and Caliper start, flush and end. */
#include <caliper/cali-manager.h>
#include <caliper/cali-mpi.h>
#include <caliper/cali.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char* scenario;

static int has(const char* word) { return strstr(scenario, word) != NULL; }
static void finalize(void) { has("pmpi") ? PMPI_Finalize() : MPI_Finalize(); }

static void work(int rank)
{
    cali_set_int_byname("colour", rank % 2);
    CALI_MARK_LOOP_BEGIN(steps, "steps");
    for (int step = 0; step <= rank; step++) {
        CALI_MARK_ITERATION_BEGIN(steps, step);
        cali_set_double(cali_create_attribute("dt", CALI_TYPE_DOUBLE, CALI_ATTR_ASVALUE | CALI_ATTR_SKIP_EVENTS), 0.5 + step);
        CALI_WRAP_STATEMENT("step", usleep(20000));
        CALI_MARK_ITERATION_END(steps);
    }
    CALI_MARK_LOOP_END(steps);
    if (rank % 2) {
        CALI_WRAP_STATEMENT("odd", usleep(40000));
    }
}

int main(int argc, char** argv)
{
    cali_ConfigManager manager;
    int rank, sum;
    scenario = argv[1];
    if (has("early"))
        cali_mpi_init();
    if (has("setup")) {
        CALI_WRAP_STATEMENT("setup", usleep(1000000));
    }
    has("pmpi") ? PMPI_Init(NULL, NULL) : MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    cali_ConfigManager_new(&manager);
    if (argc > 2) {
        cali_ConfigManager_add(&manager, argv[2]);
        if (has("first-starts") ? rank == 0 : !has("last-starts") || rank == 2)
            cali_ConfigManager_start(&manager);
    }
    if (has("open"))
        CALI_MARK_BEGIN("main");
    if (!has("first-marks") || rank == 0)
        work(rank);
    MPI_Barrier(MPI_COMM_WORLD);

    if (has("late") && rank == 1)
        sleep(atoi(strstr(scenario, "late") + 4));
    for (int round = 0; round <= has("twice"); round++)
        if (has("flush") || (has("only0") && rank == 0) || (has("only2") && rank == 2))
            cali_ConfigManager_flush(&manager);
    if (has("clears") && rank == 0)
        cali_flush(CALI_FLUSH_CLEAR_BUFFERS);
    if (has("clears"))
        work(rank);
    if (has("rivals")) {
        MPI_Request request;
        MPI_Comm copy;
        MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_dup(MPI_COMM_WORLD, &copy);
        if (sum != 3)
            MPI_Abort(MPI_COMM_WORLD, 8);
    }
    if (has("look") && access("run.cali", F_OK) != 0)
        MPI_Abort(MPI_COMM_WORLD, 9);
    if (has("more"))
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 1 && (has("abort") || has("kill"))) {
        usleep(500000);
        has("abort") ? MPI_Abort(MPI_COMM_WORLD, 3) : raise(SIGKILL);
    }
    if (has("sleep"))
        sleep(20);
    if (has("atexit"))
        return atexit(finalize);
    finalize();
    if (has("after"))
        cali_ConfigManager_flush(&manager);
    return 0;
}
