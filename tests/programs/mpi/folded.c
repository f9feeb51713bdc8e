/* Rank 1 is late for each call, so rank 0 waits in them. */
#include <mpi.h>

#include <unistd.h>

#define APART __attribute__((noipa))

static volatile long sink;
static int           rank;

APART static void dawdle(void)
{
    if (rank == 1)
        usleep(150000);
}

APART static void exchange(void)
{
    int sum;
    dawdle(), MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    dawdle(), MPI_Barrier(MPI_COMM_WORLD);
    dawdle(), MPI_Bcast(&sum, 1, MPI_INT, 1, MPI_COMM_WORLD);
    sink = sum;
}

int main(int argc, char** argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    exchange();
    MPI_Finalize();
    return 0;
}
