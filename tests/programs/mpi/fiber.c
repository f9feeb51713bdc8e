/* fiber: calls MPI from the top of a stack that ends at an inaccessible page, and prints the sum of the ranks. */
#include "../fiber.h"

#include <caliper/cali.h>
#include <mpi.h>

#include <stdio.h>

enum { ROUNDS = 5 };

static int rank, sum;

/* These have no variables, so that fewer than 8 words lie between a call and the end of the stack. */
static void all_in_registers(void) { MPI_Barrier(MPI_COMM_WORLD); }
static void one_on_the_stack(void) { MPI_Reduce(&rank, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD); }

int main(void)
{
    cali_init();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < ROUNDS; round++)
        run_on_fiber(all_in_registers);
    run_on_fiber(one_on_the_stack);
    if (rank == 0)
        printf("%d\n", sum);
    return MPI_Finalize();
}
