/* Three ranks send in each way that MPI has. In the world, rank R sends 1 + 2 + ... + 8 ints to rank R - 1 in eight
   messages, and rank 0 also sends 100 doubles to rank 1, through an intercommunicator. */
#include <mpi.h>
#include <stddef.h>

int main(void)
{
    static double out[100], in[100];
    int rank;
    MPI_Comm reversed, half, between;
    MPI_Datatype pair;
    MPI_Request requests[3];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    const int to = (2 - rank + 1) % 3, from = (2 - rank + 2) % 3;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);

    MPI_Irecv(in, 100, MPI_INT, MPI_ANY_SOURCE, 1, reversed, requests);
    MPI_Send(out, 1, MPI_INT, to, 1, reversed);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Issend(out, 1, pair, to, 2, reversed, requests);
    MPI_Recv(in, 1, pair, from, 2, reversed, MPI_STATUS_IGNORE);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Sendrecv(out, 3, MPI_INT, to, 3, in, 100, MPI_INT, from, 3, reversed, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(out, 4, MPI_INT, (rank + 2) % 3, 4, (rank + 1) % 3, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    /* 5 + 6 + 7 + 8 is twice 13. A request that is never started sends nothing, and its handle is used again. */
    MPI_Send_init(out, 50, MPI_INT, to, 5, reversed, requests);
    MPI_Request_free(requests);
    MPI_Recv_init(in, 100, MPI_INT, from, 5, reversed, requests);
    MPI_Send_init(out, 6, MPI_INT, to, 5, reversed, requests + 1);
    MPI_Send_init(out, 7, MPI_INT, to, 5, reversed, requests + 2);
    for (int round = 0; round < 2; round++) {
        MPI_Status statuses[2];
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        MPI_Start(requests + 2);
        MPI_Recv(in, 100, MPI_INT, from, 5, reversed, MPI_STATUS_IGNORE);
        MPI_Wait(requests + 2, MPI_STATUS_IGNORE);
    }
    for (int number = 0; number < 3; number++)
        MPI_Request_free(requests + number);
    MPI_Send(out, 9, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Bcast(out, 100, MPI_DOUBLE, 0, MPI_COMM_WORLD);

    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, -rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank > 0 ? 0 : 2, 9, &between);
    if (rank == 0)
        MPI_Send(out, 100, MPI_DOUBLE, 1, 0, between);
    if (rank == 1)
        MPI_Recv(in, 100, MPI_DOUBLE, 0, 0, between, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
