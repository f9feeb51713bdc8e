// An error handler leaves a call to MPI by an exception, and the program works on.
#include <caliper/cali.h>

#include <mpi.h>
#include <unistd.h>

static void fail(MPI_Comm*, int* code, ...) { throw *code; }

int main()
{
    MPI_Errhandler handler;
    cali_init();
    MPI_Init(nullptr, nullptr);
    MPI_Comm_create_errhandler(fail, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    try {
        MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
    } catch (int) {
        cali_begin_region("work");
        usleep(20000);
        cali_end_region("work");
    }
    MPI_Finalize();
}
