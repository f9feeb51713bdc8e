/* What MPI 4 has added, on two ranks. Each way to communicate is a region. */
#include <caliper/cali.h>

#include <mpi.h>
#include <sys/mman.h>

#if MPI_VERSION >= 4
#define LARGE(function) function##_c
typedef MPI_Count count_type;
typedef MPI_Aint place_type;
#elif defined MPI_SESSION_NULL
#define LARGE(function) function
typedef int count_type, place_type;
#endif

int main(void)
{
#ifdef LARGE
    static int given[16], got[16];
    const MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int rank, has_arrived = 0;
    cali_init();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(world, &rank);
    const int peer = 1 - rank;

    CALI_MARK_BEGIN("large");
    LARGE(MPI_Irecv)(got, 16, MPI_INT, peer, 1, world, requests);
    LARGE(MPI_Send)(given, 3, MPI_INT, peer, 1, world);
    MPI_Wait(requests, statuses);
    const count_type counts[] = { 2, 5 }, received[] = { counts[rank], counts[rank] };
    const place_type places[] = { 0, 8 };
    LARGE(MPI_Alltoallv)(given, counts, places, MPI_INT, got, received, places, MPI_INT, world);
    CALI_MARK_END("large");

#if MPI_VERSION >= 4
    /* No page of this is ever touched. */
    void* huge = mmap(NULL, 5000000000, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CALI_WRAP_STATEMENT("huge", MPI_Bcast_c(huge, 5000000000, MPI_BYTE, 0, MPI_COMM_SELF));
#endif

    CALI_MARK_BEGIN("exchange");
    LARGE(MPI_Isendrecv)(given, 4, MPI_INT, peer, 2, got, 4, MPI_INT, peer, 2, world, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Isendrecv_replace(got, 5, MPI_INT, peer, 3, peer, 3, world, requests);
    MPI_Wait(requests, statuses);
    CALI_MARK_END("exchange");

    LARGE(MPI_Allreduce_init)(given, got, 6, MPI_INT, MPI_SUM, world, MPI_INFO_NULL, requests);
    MPI_Bcast_init(given + 8, 7, MPI_INT, 1, world, MPI_INFO_NULL, requests + 1);
    CALI_MARK_BEGIN("persistent");
    for (int round = 0; round < 4; round++) {
        MPI_Start(requests + round % 2);
        MPI_Wait(requests + round % 2, statuses);
    }
    CALI_MARK_END("persistent");
    MPI_Request_free(requests);
    MPI_Request_free(requests + 1);

    MPI_Psend_init(given, 3, 4, MPI_INT, peer, 4, world, MPI_INFO_NULL, requests);
    MPI_Precv_init(got, 3, 4, MPI_INT, peer, 4, world, MPI_INFO_NULL, requests + 1);
    CALI_MARK_BEGIN("partitioned");
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, requests);
        MPI_Pready(0, requests[0]);
        MPI_Pready_range(1, 2, requests[0]);
        MPI_Parrived(requests[1], 0, &has_arrived);
        MPI_Waitall(2, requests, statuses);
    }
    CALI_MARK_END("partitioned");
    MPI_Request_free(requests);
    MPI_Request_free(requests + 1);
    return MPI_Finalize();
#endif
}
