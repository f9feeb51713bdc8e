/* All ranks end a region that is not open. The last also ends one whose name would clear the terminal. */
#include <caliper/cali.h>

#include <mpi.h>

int main(void)
{
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    cali_end_region("of all");
    if (rank == size - 1)
        cali_end_region("of one\033[2J");
    return MPI_Finalize();
}
