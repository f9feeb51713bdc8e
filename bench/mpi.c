/* mpi SHAPE COUNT CONFIG: prints on rank 0 what it has measured.
   SHAPE is one of:
     calls  the nanoseconds of one of COUNT cheap calls, which take turns
     sends  the same for MPI_Irecv, MPI_Send and MPI_Wait, with messages to the rank itself
     flat   the milliseconds for which the slowest rank flushes COUNT regions side by side
     nested the same with 100 regions in each of COUNT / 100 others */
#include <caliper/cali-manager.h>
#include <caliper/cali.h>

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv)
{
    if (argc != 4)
        return 2;
    const long count = atol(argv[2]);
    cali_ConfigManager manager;
    char name[32];
    int rank, size;
    double result, start;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    cali_ConfigManager_new(&manager);
    cali_ConfigManager_add(&manager, argv[3]);
    cali_ConfigManager_start(&manager);

    if (!strcmp(argv[1], "calls")) {
        CALI_MARK_BEGIN("main");
        start = PMPI_Wtime();
        for (long i = 0; i < count / 2; i++)
            MPI_Barrier(MPI_COMM_SELF), MPI_Type_size(MPI_INT, &size);
        result = (PMPI_Wtime() - start) * 1e9 / count;
        CALI_MARK_END("main");
    } else if (!strcmp(argv[1], "sends")) {
        const int numbers[8] = { 0 };
        int room[8];
        MPI_Comm communicators[2] = { MPI_COMM_WORLD };
        MPI_Comm_dup(MPI_COMM_WORLD, communicators + 1);
        CALI_MARK_BEGIN("main");
        start = PMPI_Wtime();
        for (long i = 0; i < count / 3; i++) {
            const MPI_Datatype type = i % 3 ? MPI_INT : MPI_FLOAT;
            MPI_Request request;
            MPI_Irecv(room, 8, type, rank, 0, communicators[i % 2], &request);
            MPI_Send(numbers, 1 + i % 8, type, rank, 0, communicators[i % 2]);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        result = (PMPI_Wtime() - start) * 1e9 / count;
        CALI_MARK_END("main");
    } else {
        const long width = strcmp(argv[1], "flat") ? 100 : count;
        for (long i = 0; i < count; i++) {
            snprintf(name, sizeof name, "part_%ld", i / width);
            cali_begin_region(name);
            snprintf(name + 16, 16, "kernel_%d", (int) (i % width));
            cali_begin_region(name + 16);
            cali_end_region(name + 16);
            cali_end_region(name);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        start = PMPI_Wtime();
        cali_ConfigManager_flush(&manager);
        start = (PMPI_Wtime() - start) * 1e3;
        MPI_Reduce(&start, &result, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("%.3f\n", result);
    return MPI_Finalize();
}
