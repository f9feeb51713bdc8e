/* one_sum: calls MPI_Allreduce once, inside the region "work". */
#include <caliper/cali.h>
#include <mpi.h>

int main(int argc, char** argv)
{
    int one = 1, sum;
    MPI_Init(&argc, &argv);
    CALI_MARK_BEGIN("work");
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CALI_MARK_END("work");
    return MPI_Finalize();
}
