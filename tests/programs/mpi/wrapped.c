/* The calls of bindings.F90 with -DEARLY, from C. */
#include <caliper/cali.h>

#include <mpi.h>

int main(void)
{
    int rank, ranks, ones[] = { 1, 1 }, places[] = { 0, 1 }, given[2] = { 0 }, got[2];
    cali_init();
    MPI_Init(NULL, NULL);
    CALI_MARK_BEGIN("calls");
    const double start = MPI_Wtime();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int i = 0; i < 10; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Alltoallv(given, ones, places, MPI_INT, got, ones, places, MPI_INT, MPI_COMM_WORLD);
    MPI_Sendrecv(given, 2, MPI_INT, 1 - rank, 0, got, 2, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    const int is_late = MPI_Wtime() - start > 60;
    CALI_MARK_END("calls");
    return MPI_Finalize() || is_late;
}
