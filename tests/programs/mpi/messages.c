/* On three ranks: each way of sending to the next rank, in a region of its own, with 40 bytes and the tag 7. */
#include <caliper/cali.h>

#include <mpi.h>

static int rank, next, out[30], in[30];
#define WORLD MPI_COMM_WORLD
#define MESSAGE out, 10, MPI_INT, next, 7, WORLD
#define ANY in, 30, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD
#define WAY(name, ...) do { MPI_Request r[3] = { MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL }; \
    CALI_MARK_COMM_REGION_BEGIN(name); __VA_ARGS__; (void) r; CALI_MARK_COMM_REGION_END(name); PMPI_Barrier(WORLD); } while (0)

int main(void)
{
    MPI_Status* volatile none = MPI_STATUSES_IGNORE;
    MPI_Status status;
    MPI_Message found;
    MPI_Comm pair;
    MPI_Datatype triple;
    int done = 0, index, indexes[3], counts[] = { 1, 2, 3 }, places[] = { 0, 1, 3 };
    cali_init();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    next = (rank + 1) % 3;

    WAY("recv", MPI_Isend(MESSAGE, r); MPI_Recv(ANY, MPI_STATUS_IGNORE); MPI_Wait(r, MPI_STATUS_IGNORE));
    WAY("sendrecv", MPI_Sendrecv(out, 10, MPI_INT, next, 7, ANY, &status));
    WAY("replace", MPI_Sendrecv_replace(out, 10, MPI_INT, next, 7, MPI_ANY_SOURCE, 7, WORLD, MPI_STATUS_IGNORE));
    WAY("waitall", MPI_Irecv(ANY, r + 2); MPI_Issend(MESSAGE, r); MPI_Waitall(3, r, none));
    WAY("waitany", MPI_Irecv(ANY, r + 1); MPI_Send(MESSAGE); MPI_Waitany(3, r, &index, MPI_STATUS_IGNORE));
    WAY("waitsome", MPI_Irecv(ANY, r + 2); MPI_Ssend(MESSAGE); MPI_Waitsome(3, r, &index, indexes, none));
    WAY("test", MPI_Irecv(ANY, r); MPI_Test(r, &done, &status); MPI_Send(MESSAGE); while (!done) MPI_Test(r, &done, &status));
    WAY("testall", MPI_Irecv(ANY, r + 1); MPI_Send(MESSAGE); for (done = 0; !done;) MPI_Testall(3, r, &done, none));
    WAY("mprobe", MPI_Isend(MESSAGE, r); MPI_Mprobe(MPI_ANY_SOURCE, 7, WORLD, &found, &status);
        MPI_Imrecv(in, 30, MPI_INT, &found, r + 1); MPI_Waitall(2, r, none));
    WAY("persistent", MPI_Recv_init(ANY, r); MPI_Send_init(MESSAGE, r + 1); MPI_Startall(2, r); MPI_Waitall(2, r, none);
        MPI_Waitall(2, r, none); MPI_Start(r); MPI_Start(r + 1); MPI_Waitall(2, r, none); MPI_Request_free(r); MPI_Request_free(r + 1));
    WAY("nothing", MPI_Irecv(in, 1, MPI_INT, rank, 99, WORLD, r); MPI_Cancel(r); MPI_Wait(r, MPI_STATUS_IGNORE);
        MPI_Sendrecv(out, 1, MPI_INT, MPI_PROC_NULL, 0, in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE));

    MPI_Type_contiguous(3, MPI_INT, &triple);
    MPI_Type_commit(&triple);
    MPI_Comm_split(WORLD, rank > 0, -rank, &pair);
    WAY("collective", MPI_Ibcast(out, 2, triple, 0, pair, r); MPI_Wait(r, MPI_STATUS_IGNORE);
        MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, counts, places, MPI_INT, WORLD);
        MPI_Scatterv(out, rank ? NULL : counts, places, MPI_INT, in, rank + 1, MPI_INT, 0, WORLD);
        MPI_Reduce(out, in, 5, MPI_INT, MPI_SUM, 2, WORLD));
    MPI_Comm_free(&pair);
    MPI_Type_free(&triple);
    return MPI_Finalize() || status.MPI_TAG != 7;
}
