/* deadlock SCENARIO: each rank prints `ready`, and then they wait for each other in a known way. */
#include <caliper/cali.h>

#include <mpi.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int rank, size, values[4];
static MPI_Comm reversed, ends;
static MPI_Request requests[4];
static jmp_buf escape;

static void mismatch(void)
{
    if (rank == size - 1)
        MPI_Recv(values, 1, MPI_INT, 0, 77, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* receives */
    MPI_Barrier(MPI_COMM_WORLD); /* waits */
}

static void ring(void) { MPI_Ssend(values, 1, MPI_INT, (rank + 1) % size, 5, MPI_COMM_WORLD); }

/* In this communicator, the next rank is the one before. */
static void backwards(void) { MPI_Probe((size - rank) % size, 6, reversed, MPI_STATUS_IGNORE); }

static void requested(void)
{
    MPI_Irecv(values, 1, MPI_INT, (size - rank) % size, 7, reversed, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void halo(void)
{
    MPI_Irecv(values, 1, MPI_INT, (rank + 1) % size, 8, MPI_COMM_WORLD, requests);
    MPI_Irecv(values + 1, 1, MPI_INT, (rank + size - 1) % size, 8, MPI_COMM_WORLD, requests + 1);
    MPI_Irecv(values + 2, 1, MPI_INT, MPI_PROC_NULL, 9, MPI_COMM_WORLD, requests + 2);
    requests[3] = MPI_REQUEST_NULL;
    MPI_Status statuses[4];
    MPI_Waitall(4, requests, statuses);
}

static void anyone(void)
{
    if (rank == 0)
        MPI_Recv(values, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    cali_begin_region("output"), pause();
}

/* The first and the last rank have a communicator of their own. */
static void late(void)
{
    if (rank == 0)
        MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_INT, MPI_SUM, ends);
    cali_begin_region(rank == 1 ? "aside" : "output"), pause();
}

static void leaves(void)
{
    if (rank == 1)
        MPI_Sendrecv(values, 1, MPI_INT, MPI_PROC_NULL, 1, values + 1, 1, MPI_INT, 2, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
}

/* Rank 1 has passed its first message on, and waits for one from rank 0. Rank 2 waits for its second. */
static void pipeline(void)
{
    if (rank == 0)
        cali_begin_region("output"), pause();
    for (int step = 0; step < 2; step++)
        MPI_Sendrecv(values, 1, MPI_INT, rank + 1 < size ? rank + 1 : MPI_PROC_NULL, 1, values + 1, 1, MPI_INT, rank - 1, 1,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void roots(void) { MPI_Bcast(values, 1, MPI_INT, (size - rank) % size, reversed); }

static void duplicates(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(reversed, &copy);
    MPI_Barrier(rank ? copy : reversed);
}

static void count(MPI_Comm* communicator __attribute__((unused)), int* error __attribute__((unused)), ...) { values[2]++; }

/* It does not stay, and prints how often its error handler has run for two wrong calls. */
static void invalid(void)
{
    MPI_Errhandler handler;
    MPI_Comm freed = reversed;
    MPI_Comm_create_errhandler(count, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler), MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Barrier(reversed), MPI_Comm_free(&reversed);
#ifdef OPEN_MPI
    freed = MPI_COMM_NULL;
#endif
    MPI_Barrier(freed), MPI_Send(values, 1, MPI_INT, 0, 0, MPI_COMM_NULL);
    printf("errors=%d\n", values[2]);
    MPI_Finalize();
}

/* MPICH gives the handle of a finished receive to the next request of any kind. */
static void reused(void)
{
    MPI_Irecv(values, 1, MPI_INT, rank, 4, MPI_COMM_WORLD, requests);
    MPI_Send(values + 1, 1, MPI_INT, rank, 4, MPI_COMM_WORLD);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    if (rank == 2)
        pause();
    rank ? MPI_Ibarrier(MPI_COMM_WORLD, requests) : MPI_Comm_idup(reversed, &ends, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void jump(MPI_Comm* communicator __attribute__((unused)), int* error __attribute__((unused)), ...) { longjmp(escape, 1); }

static void jumps(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(jump, &handler);
    MPI_Comm_set_errhandler(reversed, handler);
    if (!setjmp(escape))
        MPI_Recv(values, 1, MPI_INT, 1 << 30, 0, reversed, MPI_STATUS_IGNORE);
    pause();
}

int main(int argc, char** argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0 || rank == size - 1, 0, &ends);
    cali_begin_region("main");
    CALI_MARK_LOOP_BEGIN(steps, "steps");
    CALI_MARK_ITERATION_BEGIN(steps, 1830);
    cali_begin_region("exchange");
    MPI_Barrier(MPI_COMM_WORLD);
    fputs("ready\n", stdout), fflush(stdout);
#define SCENARIO(name) if (!strcmp(argv[1], #name)) name()
    SCENARIO(mismatch);
    SCENARIO(ring);
    SCENARIO(backwards);
    SCENARIO(requested);
    SCENARIO(halo);
    SCENARIO(anyone);
    SCENARIO(late);
    SCENARIO(leaves);
    SCENARIO(pipeline);
    SCENARIO(roots);
    SCENARIO(duplicates);
    SCENARIO(invalid);
    SCENARIO(reused);
    SCENARIO(jumps);
}
