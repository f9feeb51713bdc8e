/* All that depends on an MPI's ABI, for shim.rs. Handles come as whole registers, and only PMPI functions are called.
   Build it with: mpicc -shared -fPIC -O2 mpi_shim.c -o FILE */
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>

#define HANDLE(type, word) ((type) (uintptr_t) (word))

struct facts {
    uintptr_t world, status_ignore, statuses_ignore, in_place;
    size_t status_size, handle_size;
    int root, error_in_status;
};

void cali_shim_1_facts(struct facts* facts)
{
    _Static_assert(sizeof(MPI_Request) == sizeof(MPI_Message) && sizeof(MPI_Request) == sizeof(MPI_Datatype), "handles");
    *facts = (struct facts) { (uintptr_t) MPI_COMM_WORLD, (uintptr_t) MPI_STATUS_IGNORE, (uintptr_t) MPI_STATUSES_IGNORE,
                              (uintptr_t) MPI_IN_PLACE, sizeof(MPI_Status), sizeof(MPI_Request), MPI_ROOT, MPI_ERR_IN_STATUS };
}

/* The start and the end */

int cali_shim_init(void)
{
    int level;
    return PMPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level) == MPI_SUCCESS;
}

void cali_shim_finalize(void) { PMPI_Finalize(); }

int cali_shim_may_call(int needs_main)
{
    int level = MPI_THREAD_SINGLE, is_main = 0;
    PMPI_Query_thread(&level);
    PMPI_Is_thread_main(&is_main);
    return is_main || (level == MPI_THREAD_MULTIPLE && !needs_main);
}

static void (*when_finalizing)(void);

static int on_delete(MPI_Comm comm, int key, void* value, void* state)
{
    (void) comm, (void) key, (void) value, (void) state;
    when_finalizing();
    return MPI_SUCCESS;
}

/* MPI deletes the attributes of MPI_COMM_SELF first of all, however it is finalized. */
void cali_shim_at_finalize(void (*function)(void))
{
    int key;
    when_finalizing = function;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    PMPI_Comm_free_keyval(&key);
}

/* Communicators */

struct group {
    int rank, size, peer_count, is_inter, is_world;
};

int cali_shim_group(uintptr_t handle, struct group* group)
{
    const MPI_Comm comm = HANDLE(MPI_Comm, handle);
    int likeness;
    if (comm == MPI_COMM_NULL)
        return 0;
    PMPI_Comm_rank(comm, &group->rank);
    PMPI_Comm_size(comm, &group->size);
    PMPI_Comm_test_inter(comm, &group->is_inter);
    (group->is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &group->peer_count);
    PMPI_Comm_compare(comm, MPI_COMM_WORLD, &likeness);
    group->is_world = likeness == MPI_IDENT || likeness == MPI_CONGRUENT;
    return 1;
}

void cali_shim_world_ranks(uintptr_t handle, const struct group* group, const int* peers, int* ranks)
{
    MPI_Group own, world;
    (group->is_inter ? PMPI_Comm_remote_group : PMPI_Comm_group)(HANDLE(MPI_Comm, handle), &own);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_translate_ranks(own, group->peer_count, peers, world, ranks);
    PMPI_Group_free(&own);
    PMPI_Group_free(&world);
}

/* A note stays with a communicator, and does not pass to another that gets its handle. */
int cali_shim_new_key(void)
{
    int key;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    return key;
}

void cali_shim_set_note(uintptr_t handle, int key, void* note) { PMPI_Comm_set_attr(HANDLE(MPI_Comm, handle), key, note); }

void* cali_shim_note(uintptr_t handle, int key)
{
    void* note;
    int is_found = 0;
    PMPI_Comm_get_attr(HANDLE(MPI_Comm, handle), key, &note, &is_found);
    return is_found ? note : NULL;
}

/* The program's messages */

int64_t cali_shim_type_size(uintptr_t handle)
{
    MPI_Count size = 0;
    if (HANDLE(MPI_Datatype, handle) != MPI_DATATYPE_NULL)
        PMPI_Type_size_x(HANDLE(MPI_Datatype, handle), &size);
    return size;
}

struct arrival {
    int64_t bytes;
    int source, tag, error;
};

/* The source is negative if nothing has arrived. */
struct arrival cali_shim_arrival(const MPI_Status* status)
{
    MPI_Count bytes = 0;
    int is_cancelled = 0;
    PMPI_Test_cancelled(status, &is_cancelled);
    PMPI_Get_elements_x(status, MPI_BYTE, &bytes);
    return (struct arrival) { bytes, is_cancelled ? -1 : status->MPI_SOURCE, status->MPI_TAG, status->MPI_ERROR };
}

/* The library's own messages, which are counted in words of eight bytes. An operation may be tested until it is done. */

struct operation {
    MPI_Request request;
    MPI_Comm comm;
};

struct operation* cali_shim_connect(uintptr_t handle)
{
    struct operation* link = malloc(sizeof *link);
    if (link)
        PMPI_Comm_idup(HANDLE(MPI_Comm, handle), &link->comm, &link->request);
    return link;
}

struct operation* cali_shim_send(const struct operation* link, int rank, const void* words, int count)
{
    struct operation* sending = malloc(sizeof *sending);
    if (sending)
        PMPI_Isend(words, count, MPI_UINT64_T, rank, 0, link->comm, &sending->request);
    return sending;
}

struct operation* cali_shim_barrier(const struct operation* link)
{
    struct operation* waiting = malloc(sizeof *waiting);
    if (waiting)
        PMPI_Ibarrier(link->comm, &waiting->request);
    return waiting;
}

int cali_shim_is_done(struct operation* operation)
{
    int is_done = 0;
    PMPI_Test(&operation->request, &is_done, MPI_STATUS_IGNORE);
    return is_done;
}

/* Returns the length of a message that is there, or -1. A negative rank is any, and is replaced. */
int cali_shim_probe(const struct operation* link, int* rank)
{
    MPI_Status status;
    int is_there = 0, count = -1;
    PMPI_Iprobe(*rank < 0 ? MPI_ANY_SOURCE : *rank, 0, link->comm, &is_there, &status);
    if (is_there) {
        *rank = status.MPI_SOURCE;
        PMPI_Get_count(&status, MPI_UINT64_T, &count);
    }
    return count;
}

void cali_shim_receive(const struct operation* link, int rank, void* words, int count)
{
    PMPI_Recv(words, count, MPI_UINT64_T, rank, 0, link->comm, MPI_STATUS_IGNORE);
}

void cali_shim_disconnect(struct operation* link) { PMPI_Comm_free(&link->comm); }
