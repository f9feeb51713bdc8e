/* Sends on 20,000 communicators, one after the other, and then starts a buffered send 5 times before any is received.
   It prints by how many KiB its memory has grown after the first 2,000. */
#include <mpi.h>
#include <stdio.h>
#include <sys/resource.h>

static long peak(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

int main(void)
{
    enum { LARGE = 1 << 18 };
    static char data[LARGE], buffer[6 * LARGE];
    long before = 0;
    MPI_Request request;
    MPI_Init(NULL, NULL);
    for (int round = 0; round < 20000; round++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Sendrecv_replace(data, 1, MPI_CHAR, 0, 0, 0, 0, comm, MPI_STATUS_IGNORE);
        MPI_Comm_free(&comm);
        before = round == 2000 ? peak() : before;
    }
    printf("%ld\n", peak() - before);
    MPI_Buffer_attach(buffer, sizeof buffer);
    MPI_Bsend_init(data, LARGE, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
    for (int round = 0; round < 5; round++)
        MPI_Start(&request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int round = 0; round < 5; round++)
        MPI_Recv(data, LARGE, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    return MPI_Finalize();
}
