/* Another tool of the profiling interface. It prints the calls that it has seen, and makes some of its own.
   Its wrappers for Fortran go on to MPI's binding with -DTO_BINDING, to its own for C with -DTO_WRAPPER, and to PMPI
   with -DTO_PMPI. Otherwise it has none. */
#include <mpi.h>
#include <stdio.h>

static int inits, ranks, barriers, exchanges, others;
/* MPICH's binding calls the wrappers for C. */
static int is_in_binding;

#define SEE(counter) (counter += !is_in_binding)

__attribute__((noinline)) static void report(void)
{
    int rank, size;
    if (is_in_binding)
        return;
    PMPI_Barrier(MPI_COMM_WORLD);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == size - 1)
        printf("%d %d %d %d %d\n", inits, ranks, barriers, exchanges, others);
}

int MPI_Init(int* argc, char*** argv) { return SEE(inits), PMPI_Init(argc, argv); }
int MPI_Finalize(void) { return report(), PMPI_Finalize(); }
int MPI_Comm_rank(MPI_Comm comm, int* rank) { return SEE(ranks), PMPI_Comm_rank(comm, rank); }
int MPI_Barrier(MPI_Comm comm) { return SEE(barriers), PMPI_Barrier(comm); }

int MPI_Sendrecv(const void* given, int count, MPI_Datatype type, int to, int tag, void* got, int room, MPI_Datatype got_type,
                 int from, int got_tag, MPI_Comm comm, MPI_Status* status)
{
    SEE(exchanges);
    PMPI_Barrier(MPI_COMM_SELF);
    return PMPI_Sendrecv(given, count, type, to, tag, got, room, got_type, from, got_tag, comm, status);
}

/* The programs call none of these, and Caliper calls their twins. */
int MPI_Comm_group(MPI_Comm comm, MPI_Group* group) { return others++, PMPI_Comm_group(comm, group); }
int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status) { return others++, PMPI_Test(request, flag, status); }
int MPI_Type_size_x(MPI_Datatype type, MPI_Count* size) { return others++, PMPI_Type_size_x(type, size); }
__attribute__((destructor)) static void check_others(void) { printf(others ? "%d other calls\n" : "", others); }

#if defined TO_BINDING
void pmpi_init_(int*), pmpi_finalize_(int*), pmpi_comm_rank_(int*, int*, int*), pmpi_barrier_(int*, int*);
void pmpi_sendrecv_(void*, int*, int*, int*, int*, void*, int*, int*, int*, int*, int*, int*, int*);
#define PASS(seen, in_fortran, in_c) (seen, is_in_binding = 1, p##in_fortran, is_in_binding = 0)
#elif defined TO_WRAPPER
#define PASS(seen, in_fortran, in_c) (*error = in_c)
#elif defined TO_PMPI
#define PASS(seen, in_fortran, in_c) (seen, *error = P##in_c)
#endif

#ifdef PASS
void mpi_init_(int* error) { PASS(inits++, mpi_init_(error), MPI_Init(NULL, NULL)); }
void mpi_finalize_(int* error) { PASS(report(), mpi_finalize_(error), MPI_Finalize()); }
void mpi_barrier_(int* comm, int* error) { PASS(barriers++, mpi_barrier_(comm, error), MPI_Barrier(MPI_Comm_f2c(*comm))); }

void mpi_comm_rank_(int* comm, int* rank, int* error)
{
    PASS(ranks++, mpi_comm_rank_(comm, rank, error), MPI_Comm_rank(MPI_Comm_f2c(*comm), rank));
}

void mpi_sendrecv_(void* given, int* count, int* type, int* to, int* tag, void* got, int* room, int* got_type, int* from,
                   int* got_tag, int* comm, __attribute__((unused)) int* status, int* error)
{
    PASS(exchanges++, mpi_sendrecv_(given, count, type, to, tag, got, room, got_type, from, got_tag, comm, status, error),
         MPI_Sendrecv(given, *count, MPI_Type_f2c(*type), *to, *tag, got, *room, MPI_Type_f2c(*got_type), *from, *got_tag,
                      MPI_Comm_f2c(*comm), MPI_STATUS_IGNORE));
}
#endif
