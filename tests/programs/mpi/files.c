/* Each rank writes 3 blocks of 100,000 bytes to one file with MPI-IO, in 3 ways, and 20 small files of its own. */
#include <mpi.h>
#include <stdio.h>

enum { BLOCK = 100000 };
static char bytes[BLOCK];

__attribute__((noinline)) static void checkpoint(int rank, int size)
{
    MPI_File file;
    MPI_Request request;
    MPI_File_open(MPI_COMM_WORLD, "shared.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, rank * BLOCK, bytes, BLOCK, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_write_at_all(file, (size + rank) * BLOCK, bytes, BLOCK, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_iwrite_at(file, (2 * size + rank) * BLOCK, bytes, BLOCK, MPI_BYTE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

int main(int argc, char** argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    checkpoint(rank, size);
    for (int i = 0; i < 20; i++) {
        char name[32];
        sprintf(name, "part-%d-%d", rank, i);
        FILE* file = fopen(name, "w");
        fwrite(bytes, 1, 10, file);
        fclose(file);
    }
    return MPI_Finalize();
}
