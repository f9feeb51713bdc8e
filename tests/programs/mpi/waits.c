/* waits [killed|ring]: on three ranks, each way of waiting for another, in a region of its own. The ranks sleep for different
   times in the region "late", and each prints when it has come. */
#include <caliper/cali.h>

#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define NONE MPI_STATUS_IGNORE
#define ONE(buffer) &buffer, 1, MPI_INT

static int rank, out, in, other;

/* The milliseconds of each rank. */
static double come(const char* name, int first, int second, int third)
{
    struct timespec now;
    /* The ring keeps in step by itself, and a call that is not traced would count as its work. */
    if (strcmp(name, "ring"))
        PMPI_Barrier(WORLD);
    cali_begin_region(name);
    cali_begin_region("late");
    usleep(1000 * (rank == 0 ? first : rank == 1 ? second : third));
    cali_end_region("late");
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

#define WAY(name, first, second, third, ...) do { \
    const double time = come(name, first, second, third); __VA_ARGS__; \
    cali_end_region(name); printf("%s %d %f\n", name, rank, time); fflush(stdout); } while (0)
#define TO_0(name, ...) WAY(name, 0, 0, 80, if (rank == 2) MPI_Send(ONE(out), 0, 7, WORLD); else if (rank == 0) { __VA_ARGS__; })

static void ways(void)
{
    MPI_Status* volatile none = MPI_STATUSES_IGNORE;
    MPI_Request r[2] = { MPI_REQUEST_NULL, MPI_REQUEST_NULL };
    MPI_Comm one, two, reversed, side, inter;
    MPI_Message found;
    int index;
    MPI_Comm_dup(WORLD, &one);
    MPI_Comm_idup(WORLD, &two, r);
    MPI_Wait(r, NONE);
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_split(WORLD, rank == 0, rank, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank == 0, 5, &inter);

    TO_0("recv", MPI_Recv(ONE(in), MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, NONE));
    TO_0("probe", MPI_Probe(MPI_ANY_SOURCE, 7, WORLD, NONE); MPI_Recv(ONE(in), 2, 7, WORLD, NONE));
    TO_0("mprobe", MPI_Mprobe(2, 7, WORLD, &found, NONE); MPI_Mrecv(ONE(in), &found, NONE));
    TO_0("waitany", MPI_Irecv(ONE(in), 2, 7, WORLD, r + 1); MPI_Waitany(2, r, &index, NONE));
    TO_0("persistent", MPI_Recv_init(ONE(in), 2, 7, WORLD, r); MPI_Start(r); MPI_Wait(r, NONE); MPI_Request_free(r));
    WAY("sendrecv", 0, 80, 0, if (rank < 2) MPI_Sendrecv(ONE(out), 1 - rank, 7, ONE(in), 1 - rank, 7, WORLD, NONE));
    WAY("waitall", 0, 160, 40, if (rank) MPI_Send(ONE(out), 0, 7, WORLD); else {
        MPI_Irecv(ONE(in), 1, 7, WORLD, r); MPI_Irecv(ONE(other), 2, 7, WORLD, r + 1); MPI_Waitall(2, r, none); });
    /* The first message of each of these two is there at once, and is not the one that is waited for first. */
    if (rank == 2)
        MPI_Isend(ONE(out), 0, 7, WORLD, r + 1);
    TO_0("overtaken", MPI_Irecv(ONE(other), 2, 7, WORLD, r + 1); MPI_Irecv(ONE(in), 2, 7, WORLD, r); MPI_Wait(r, NONE));
    MPI_Wait(r + 1, NONE);
    if (rank == 2)
        MPI_Isend(ONE(out), 0, 7, two, r);
    WAY("duplicates", 0, 0, 80, if (rank == 2) MPI_Send(ONE(out), 0, 7, one); else if (rank == 0) {
        MPI_Recv(ONE(in), 2, 7, one, NONE); MPI_Recv(ONE(in), 2, 7, two, NONE); });
    MPI_Wait(r, NONE);
    WAY("reversed", 80, 0, 0, if (rank == 0) MPI_Send(ONE(out), 0, 7, reversed); else if (rank == 2) MPI_Recv(ONE(in), 2, 7, reversed, NONE));
    WAY("inter", 0, 0, 80, if (rank == 2) MPI_Send(ONE(out), 0, 7, inter); else if (rank == 0) MPI_Recv(ONE(in), 1, 7, inter, NONE));
    WAY("ssend", 0, 80, 0, if (rank == 0) MPI_Ssend(ONE(out), 1, 7, WORLD); else if (rank == 1) {
        MPI_Irecv(ONE(in), 0, 7, WORLD, r); MPI_Wait(r, NONE); });

    WAY("barrier", 0, 80, 0, MPI_Barrier(one));
    WAY("bcast", 80, 0, 0, MPI_Bcast(ONE(in), 2, reversed));
    WAY("reduce", 0, 0, 80, MPI_Reduce(&out, ONE(in), MPI_SUM, 0, two));
    WAY("scan", 0, 80, 0, MPI_Scan(&out, ONE(in), MPI_SUM, WORLD));
    WAY("iallreduce", 0, 0, 80, MPI_Iallreduce(&out, ONE(in), MPI_SUM, WORLD, r); MPI_Wait(r, NONE));
    WAY("interbcast", 0, 0, 80, MPI_Bcast(ONE(in), rank == 0 ? 1 : rank == 1 ? MPI_PROC_NULL : MPI_ROOT, inter));
}

int main(int argc, char** argv)
{
    cali_init();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    if (argc < 2)
        ways();
    MPI_Barrier(WORLD);
    for (int step = 0; argc > 1 && step < 6; step++)
        WAY("ring", 10, 50, 10, MPI_Allreduce(&out, ONE(in), MPI_SUM, WORLD);
            MPI_Sendrecv(ONE(out), (rank + 1) % 3, step, ONE(in), (rank + 2) % 3, step, WORLD, NONE));
    if (argc > 1 && !strcmp(argv[1], "killed")) {
        /* Long enough for a checkpoint of each rank. */
        usleep(500000);
        PMPI_Barrier(WORLD);
        raise(SIGKILL);
    }
    MPI_Finalize();
}
