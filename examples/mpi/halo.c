/* A ring of ranks that smooth their part of a field and swap its edges. Higher ranks have more cells, so the others wait.
   mpirun -n 3 cali-run --runtime-trace -- ./halo */
#include <caliper/cali.h>

#include <mpi.h>
#include <stdlib.h>

static void smooth(double* field, int cells)
{
    CALI_MARK_FUNCTION_BEGIN;
    for (int cell = 1; cell <= cells; cell++)
        field[cell] = (field[cell - 1] + field[cell] + field[cell + 1]) / 3;
    CALI_MARK_FUNCTION_END;
}

int main(int argc, char** argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int cells = 400000 * (rank + 1), next = (rank + 1) % size, previous = (rank + size - 1) % size;
    double* field = calloc(cells + 2, sizeof *field);

    CALI_MARK_LOOP_BEGIN(steps, "steps");
    for (int step = 0; step < 5; step++) {
        smooth(field, cells);
        CALI_MARK_COMM_REGION_BEGIN("exchange");
        MPI_Sendrecv(field + cells, 1, MPI_DOUBLE, next, 0, field, 1, MPI_DOUBLE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CALI_MARK_COMM_REGION_END("exchange");
    }
    CALI_MARK_LOOP_END(steps);
    free(field);
    return MPI_Finalize();
}
