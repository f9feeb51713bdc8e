/* All ranks share "solve", and the others wait while the first is in "write". */
#include <caliper/cali.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **arguments) {
    int rank, size;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CALI_MARK_BEGIN("solve");
    usleep(200000 / size);
    CALI_MARK_END("solve");
    if (rank == 0) {
        CALI_MARK_BEGIN("write");
        double start = MPI_Wtime();
        usleep(200000);
        printf("%f\n", MPI_Wtime() - start);
        CALI_MARK_END("write");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
