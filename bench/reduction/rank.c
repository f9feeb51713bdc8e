/* A rank for the simulation: it computes in 40 regions, allocates, calls MPI, and reads and writes files. It ends without
   MPI_Finalize, so that it leaves its file for `cali-query --merge`. */
#include <caliper/cali.h>

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void kernel(int number)
{
    char name[32];
    snprintf(name, sizeof name, "kernel_%d", number);
    cali_begin_region(name);
    char* volatile block = malloc(4 << 20);
    if (!block)
        abort();
    for (const double end = PMPI_Wtime() + 0.01; PMPI_Wtime() < end;)
        memset(block, number, 4 << 20);
    free(block);
    MPI_Barrier(MPI_COMM_SELF);
    cali_end_region(name);
}

int main(void)
{
    char name[32];
    cali_init();
    MPI_Init(NULL, NULL);
    for (int part = 0; part < 4; part++) {
        snprintf(name, sizeof name, "part_%d", part);
        cali_begin_region(name);
        for (int number = 0; number < 9; number++)
            kernel(number);
        cali_end_region(name);
    }
    for (int number = 0; number < 2; number++) {
        FILE* file = fopen(number ? "rank.dat" : "common.dat", "w+");
        if (!file || fwrite(name, sizeof name, 1, file) != 1 || fclose(file))
            return 1;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return 0;
}
