/* On two ranks: three broadcasts in "spread", and five messages that rank 1 has not yet asked for at the end of "early".
   "whole" lasts from before MPI until after it, and has one more broadcast at each end.

   With -DSTAND_IN the program has performance variables of its own, for an MPI that was built without any. */
#include <caliper/cali.h>
#include <mpi.h>

#include <assert.h>
#include <string.h>

static unsigned broadcasts;

#ifdef STAND_IN
static const struct {
    const char* name;
    int class, count;
} variables[] = {
    { "sent", MPI_T_PVAR_CLASS_COUNTER, 3 },      { "sent", MPI_T_PVAR_CLASS_TIMER, 1 },
    { "most", MPI_T_PVAR_CLASS_HIGHWATERMARK, 3 }, { "phase", MPI_T_PVAR_CLASS_STATE, 1 },
};

int PMPI_T_pvar_get_num(int* count) { return *count = 4, MPI_SUCCESS; }

int PMPI_T_pvar_get_info(int index, char* name, int* length, int* verbosity, int* class, MPI_Datatype* type, MPI_T_enum* words,
                         char* text, int* text_length, int* bind, int* is_read_only, int* is_continuous, int* is_atomic)
{
    (void) length, (void) verbosity, (void) words, (void) text, (void) text_length, (void) is_read_only, (void) is_atomic;
    strcpy(name, variables[index].name);
    *class = variables[index].class, *bind = MPI_T_BIND_NO_OBJECT, *is_continuous = 1;
    *type = index == 1 ? MPI_DOUBLE : index == 3 ? MPI_INT : MPI_UNSIGNED;
    return MPI_SUCCESS;
}

int PMPI_T_pvar_handle_alloc(MPI_T_pvar_session session, int index, void* object, MPI_T_pvar_handle* handle, int* count)
{
    (void) session, (void) object;
    *handle = (MPI_T_pvar_handle) (size_t) index, *count = variables[index].count;
    return MPI_SUCCESS;
}

int PMPI_T_pvar_start(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return (void) session, (void) handle, MPI_T_ERR_PVAR_NO_STARTSTOP;
}

/* The counter's second element wraps. */
int PMPI_T_pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void* value)
{
    const unsigned sent[] = { broadcasts, 10 * broadcasts - 25, 7 }, most[] = { 1, broadcasts, 2 };
    const double seconds = 100 + 0.5 * broadcasts;
    const int phase = -2;
    const void* values[] = { sent, &seconds, most, &phase };
    const size_t index = (size_t) handle, sizes[] = { sizeof sent, sizeof seconds, sizeof most, sizeof phase };
    (void) session;
    memcpy(value, values[index], sizes[index]);
    return MPI_SUCCESS;
}
#endif

static void broadcast(void)
{
    double numbers[10] = { 0 };
    MPI_Bcast(numbers, 10, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    broadcasts++;
}

int main(int argc, char** argv)
{
    int rank, level, later_level, number = 0;
    CALI_MARK_BEGIN("whole");
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    broadcast();

    CALI_MARK_BEGIN("spread");
    for (int step = 0; step < 3; step++)
        broadcast();
    CALI_MARK_END("spread");

    CALI_MARK_BEGIN("early");
    for (int tag = 0; rank == 0 && tag < 6; tag++)
        MPI_Send(&number, 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Recv(&number, 1, MPI_INT, 0, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CALI_MARK_END("early");
    if (rank == 1)
        MPI_Send(&number, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    for (int tag = 0; tag < (rank == 1 ? 5 : 1); tag++)
        MPI_Recv(&number, 1, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    broadcast();
    MPI_Query_thread(&later_level);
    assert(level == MPI_THREAD_MULTIPLE && later_level == level);
    MPI_Finalize();
    CALI_MARK_END("whole");
    return 0;
}
