/* strangers [SCENARIO [CONFIG]]: does all that a call of the library could be mistaken for, and checks the results.
   Built with -DPLAIN it has no marks. Otherwise rank r is in "step" r + 1 times, and the scenario's words say who
   flushes in the middle, while a receive for any message is posted and only rank 0 has begun a collective operation. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef PLAIN
#include <caliper/cali-manager.h>
#include <caliper/cali.h>
#endif

#define CHECK(condition) ((condition) ? 0 : (printf("line %d\n", __LINE__), MPI_Abort(MPI_COMM_WORLD, 9)))

static const MPI_Comm world = MPI_COMM_WORLD;
static int rank, size;

static void use_the_world(void)
{
    int one = 1, sum = 0, is_there, *shared;
    MPI_Comm copy, half;
    MPI_Win window;
    MPI_Comm_dup(world, &copy);
    MPI_Comm_split(world, rank % 2, rank, &half);
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, world, &shared, &window);
    MPI_Win_free(&window);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, copy);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, &is_there, MPI_STATUS_IGNORE);
    CHECK(sum == size && !is_there);
    MPI_Barrier(world);
}

int main(int argc, char** argv)
{
    const char* scenario = argc > 1 ? argv[1] : "";
    int received = -1, sum = 0;
    MPI_Request receiving, summing;
    MPI_Errhandler handler;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &receiving);
    if (rank == 0)
        MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, world, &summing);
#ifndef PLAIN
    cali_ConfigManager manager;
    cali_ConfigManager_new(&manager);
    cali_ConfigManager_add(&manager, argc > 2 ? argv[2] : "");
    cali_ConfigManager_start(&manager);
    for (int step = 0; step <= rank; step++) {
        CALI_WRAP_STATEMENT("step", usleep(1000));
    }
    srand(getpid());
    for (int round = 0; strstr(scenario, "restless") && round < 4; round++) {
        usleep(rand() % 50000);
        cali_ConfigManager_flush(&manager);
    }
    if (strstr(scenario, "flush") || (strstr(scenario, "only1") && rank == 1))
        cali_ConfigManager_flush(&manager);
    CHECK(!strstr(scenario, "look") || access("run.cali", F_OK) == 0);
#endif
    if (rank != 0)
        MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, world, &summing);
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % size, 7, world);
    MPI_Wait(&receiving, MPI_STATUS_IGNORE);
    MPI_Wait(&summing, MPI_STATUS_IGNORE);
    MPI_Comm_get_errhandler(world, &handler);
    CHECK(received == (rank + size - 1) % size && sum == size * (size - 1) / 2 && handler == MPI_ERRORS_ARE_FATAL);
    use_the_world();
    if (strstr(scenario, "late") && rank == size - 1)
        sleep(atoi(strstr(scenario, "late") + 4));
    return MPI_Finalize();
}
