/* All that depends on an MPI's ABI, for shim.rs. Handles come as whole registers, and only PMPI functions are called.
   Build it with: mpicc -shared -fPIC -O2 mpi_shim.c -o FILE */
#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define HANDLE(type, word) ((type) (uintptr_t) (word))

struct facts {
    uintptr_t world, status_ignore, statuses_ignore, in_place;
    size_t status_size, handle_size;
    int root, error_in_status;
};

void cali_shim_2_facts(struct facts* facts)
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

/* Errors that have no communicator go to the handler of MPI_COMM_WORLD, or since MPI 4 of MPI_COMM_SELF. */

static MPI_Errhandler return_errors(MPI_Comm comm)
{
    MPI_Errhandler handler;
    PMPI_Comm_get_errhandler(comm, &handler);
    PMPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return handler;
}

static void restore_handler(MPI_Comm comm, MPI_Errhandler handler)
{
    PMPI_Comm_set_errhandler(comm, handler);
    PMPI_Errhandler_free(&handler);
}

/* Communicators */

struct group {
    int rank, size, peer_count, is_inter, is_world;
};

/* A shim from the header of MPI 3 also serves the MPI 4 with the same ABI. There a session is a handle like any other. */
typedef MPI_Comm session_handle;
int open_session(MPI_Info, MPI_Errhandler, session_handle*) __asm__("PMPI_Session_init") __attribute__((weak));
int close_session(session_handle*) __asm__("PMPI_Session_finalize") __attribute__((weak));
int group_of_pset(session_handle, const char*, MPI_Group*) __asm__("PMPI_Group_from_session_pset") __attribute__((weak));

static uintptr_t chosen_session;

/* Names a session of the program that stays open until another is named, or with 0 none. */
void cali_shim_choose_session(uintptr_t handle) { chosen_session = handle; }

/* The group of all ranks. Outside MPI_Init and MPI_Finalize, that is the process set mpi://WORLD of any session. Groups
   of different sessions can be compared, which communicators cannot. */
struct world {
    MPI_Group group;
    session_handle session;
    bool has_own_session;
};

static void release_world(struct world* world)
{
    if (world->group != MPI_GROUP_NULL)
        PMPI_Group_free(&world->group);
    if (world->has_own_session)
        close_session(&world->session);
}

static bool is_world_up(void)
{
    int is_initialized, is_finalized;
    PMPI_Initialized(&is_initialized);
    PMPI_Finalized(&is_finalized);
    return is_initialized && !is_finalized;
}

/* MPI must be up in some way, so that a session of ours neither starts nor ends it. The group is null on failure. */
static struct world get_world(void)
{
    struct world world = { MPI_GROUP_NULL, HANDLE(session_handle, chosen_session), false };
    if (is_world_up()) {
        PMPI_Comm_group(MPI_COMM_WORLD, &world.group);
        return world;
    }
    if (!chosen_session && open_session) {
        /* Open MPI applies the lowest and the highest level to the whole process. */
        MPI_Info info;
        PMPI_Info_create(&info);
        PMPI_Info_set(info, "thread_level", "MPI_THREAD_SERIALIZED");
        world.has_own_session = open_session(info, MPI_ERRORS_RETURN, &world.session) == MPI_SUCCESS;
        PMPI_Info_free(&info);
    }
    if ((chosen_session || world.has_own_session) && group_of_pset(world.session, "mpi://WORLD", &world.group) != MPI_SUCCESS)
        world.group = MPI_GROUP_NULL;
    return world;
}

int cali_shim_place_in_world(struct group* group)
{
    struct world world = get_world();
    const int is_known = world.group != MPI_GROUP_NULL;
    if (is_known) {
        PMPI_Group_rank(world.group, &group->rank);
        PMPI_Group_size(world.group, &group->size);
    }
    release_world(&world);
    return is_known;
}

static int has_ranks_of_world(MPI_Comm comm)
{
    struct world world = get_world();
    int likeness = MPI_UNEQUAL;
    MPI_Group own;
    PMPI_Comm_group(comm, &own);
    if (world.group != MPI_GROUP_NULL)
        PMPI_Group_compare(own, world.group, &likeness);
    PMPI_Group_free(&own);
    release_world(&world);
    return likeness == MPI_IDENT;
}

int cali_shim_group(uintptr_t handle, struct group* group)
{
    const MPI_Comm comm = HANDLE(MPI_Comm, handle);
    if (comm == MPI_COMM_NULL)
        return 0;
    PMPI_Comm_rank(comm, &group->rank);
    PMPI_Comm_size(comm, &group->size);
    PMPI_Comm_test_inter(comm, &group->is_inter);
    (group->is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &group->peer_count);
    group->is_world = comm == MPI_COMM_WORLD || (!group->is_inter && has_ranks_of_world(comm));
    return 1;
}

void cali_shim_world_ranks(uintptr_t handle, const struct group* group, const int* peers, int* ranks)
{
    struct world world = get_world();
    MPI_Group own;
    (group->is_inter ? PMPI_Comm_remote_group : PMPI_Comm_group)(HANDLE(MPI_Comm, handle), &own);
    for (int peer = 0; peer < group->peer_count; peer++)
        ranks[peer] = MPI_UNDEFINED;
    if (world.group != MPI_GROUP_NULL)
        PMPI_Group_translate_ranks(own, group->peer_count, peers, world.group, ranks);
    PMPI_Group_free(&own);
    release_world(&world);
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

/* This note goes with its communicator. */
struct peers {
    int count, is_inter;
    /* Whether all have been looked for. */
    _Atomic int is_whole;
    /* 1 more than each one's rank in the world, or 0 until that is known. */
    _Atomic int ranks[];
};

/* The notes by their handles. MPI cannot be asked about a handle that the program's call has yet to show to be valid. */
enum { BUCKETS = 64, WAYS = 8 };
static struct entry {
    _Atomic(MPI_Comm) comm;
    struct peers* _Atomic peers;
} known_peers[BUCKETS][WAYS];

static struct entry* bucket_of(MPI_Comm comm) { return known_peers[(uintptr_t) comm * 0x9e3779b97f4a7c15u >> 58]; }

static void remember_peers(MPI_Comm comm, struct peers* peers)
{
    static unsigned turn;
    struct entry *bucket = bucket_of(comm), *entry = bucket + turn++ % WAYS;
    for (int way = 0; way < WAYS; way++)
        entry = bucket[way].comm ? entry : bucket + way;
    entry->comm = 0;
    entry->peers = peers;
    entry->comm = comm;
}

static int free_peers(MPI_Comm comm, int key, void* peers, void* state)
{
    (void) key, (void) state;
    for (int way = 0; way < WAYS; way++)
        atomic_compare_exchange_strong(&bucket_of(comm)[way].comm, &(MPI_Comm) { comm }, 0);
    free(peers);
    return MPI_SUCCESS;
}

/* MPI has started afresh, so all handles are new. */
int cali_shim_new_key_of_peers(void)
{
    int key;
    for (int entry = 0; entry < BUCKETS * WAYS; entry++)
        known_peers[entry / WAYS][entry % WAYS].comm = 0;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_peers, &key, NULL);
    return key;
}

struct peers* cali_shim_peers(uintptr_t handle)
{
    const MPI_Comm comm = HANDLE(MPI_Comm, handle);
    for (struct entry *entry = bucket_of(comm), *end = entry + WAYS; comm && entry < end; entry++)
        if (entry->comm == comm) {
            struct peers* peers = entry->peers;
            return entry->comm == comm ? peers : NULL;
        }
    return NULL;
}

/* It calls no error handler, so that the program's own call is the first to do so. */
static int is_valid(MPI_Comm comm)
{
    if (!comm || comm == MPI_COMM_NULL)
        return 0;
#ifdef OPEN_MPI
    return PMPI_Comm_c2f(comm) >= 0;
#else
    int is_inter;
    if (!is_world_up())
        return 1;
    const MPI_Errhandler of_world = return_errors(MPI_COMM_WORLD), of_self = return_errors(MPI_COMM_SELF);
    const int error = PMPI_Comm_test_inter(comm, &is_inter);
    restore_handler(MPI_COMM_SELF, of_self), restore_handler(MPI_COMM_WORLD, of_world);
    return error == MPI_SUCCESS;
#endif
}

/* Makes the note, and looks for so many peers from the first on, if there are such. Only one thread may be here at a time. */
struct peers* cali_shim_find_peers(uintptr_t handle, int key, int first, int count)
{
    const MPI_Comm comm = HANDLE(MPI_Comm, handle);
    struct peers* peers = cali_shim_peers(handle);
    if (!peers) {
        if (!is_valid(comm))
            return NULL;
        if (!(peers = cali_shim_note(handle, key))) {
            int size, is_inter;
            PMPI_Comm_test_inter(comm, &is_inter);
            (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &size);
            if (!(peers = calloc(1, sizeof *peers + size * sizeof *peers->ranks)))
                return NULL;
            peers->count = size, peers->is_inter = is_inter;
            cali_shim_set_note(handle, key, peers);
        }
        remember_peers(comm, peers);
    }
    enum { AT_ONCE = 64 };
    for (int done = 0; first >= 0 && count <= peers->count - first && done < count; done += AT_ONCE) {
        const struct group some = { .peer_count = count - done < AT_ONCE ? count - done : AT_ONCE, .is_inter = peers->is_inter };
        int own[AT_ONCE], ranks[AT_ONCE];
        for (int at = 0; at < some.peer_count; at++)
            own[at] = first + done + at;
        cali_shim_world_ranks(handle, &some, own, ranks);
        for (int at = 0; at < some.peer_count; at++)
            peers->ranks[own[at]] = ranks[at] >= 0 ? ranks[at] + 1 : 0;
    }
    peers->is_whole |= first == 0 && count == peers->count;
    return peers;
}

struct constants {
    uintptr_t request_null;
    int any_source;
};

struct constants cali_shim_constants(void) { return (struct constants) { (uintptr_t) MPI_REQUEST_NULL, MPI_ANY_SOURCE }; }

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

/* The launcher's name service */

enum request { PUBLISH, LOOKUP, UNPUBLISH };

static int ask_name_service(enum request request, const char* name, const char* given, char* found)
{
#ifdef OPEN_MPI
    /* Only its own launcher has the service, and under another each rank would print a page about that. */
    if (!getenv("OMPI_COMM_WORLD_RANK"))
        return 0;
#endif
    const MPI_Errhandler of_world = return_errors(MPI_COMM_WORLD), of_self = return_errors(MPI_COMM_SELF);
    MPI_Info info = MPI_INFO_NULL;
#ifdef OPEN_MPI
    /* The name goes with the job, even if the server stays. */
    if (request == PUBLISH && PMPI_Info_create(&info) == MPI_SUCCESS)
        PMPI_Info_set(info, "persistence", "app");
#endif
    const int error = request == LOOKUP    ? PMPI_Lookup_name(name, MPI_INFO_NULL, found)
                      : request == PUBLISH ? PMPI_Publish_name(name, info, given)
                                           : PMPI_Unpublish_name(name, MPI_INFO_NULL, given);
    if (info != MPI_INFO_NULL)
        PMPI_Info_free(&info);
    restore_handler(MPI_COMM_SELF, of_self);
    restore_handler(MPI_COMM_WORLD, of_world);
    return error == MPI_SUCCESS;
}

int cali_shim_publish(const char* name, const char* value) { return ask_name_service(PUBLISH, name, value, NULL); }

/* Returns the number that has been published, or -1. */
int64_t cali_shim_lookup(const char* name)
{
    char value[MPI_MAX_PORT_NAME + 1] = "";
    return ask_name_service(LOOKUP, name, NULL, value) && *value >= '0' && *value <= '9' ? atoll(value) : -1;
}

void cali_shim_unpublish(const char* name, const char* value) { ask_name_service(UNPUBLISH, name, value, NULL); }

/* The library's own messages, which are counted in words of eight bytes. An operation may be tested until it is done. */

enum { TAG = 32749 };

/* Lets MPI work. A probe takes no message away. */
void cali_shim_progress(void)
{
    int rank, is_there;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Iprobe(rank, TAG, MPI_COMM_WORLD, &is_there, MPI_STATUS_IGNORE);
}

#ifdef OPEN_MPI
extern bool ompi_mpi_param_check __attribute__((weak));
#endif

/* Makes a communicator with the same ranks, which must all be in this call. Unlike MPI_Comm_dup, MPI_Comm_create_group
   has no place in the order of the program's collective operations. Returns 0 if MPI has no communicator left. */
uintptr_t cali_shim_connect(uintptr_t handle)
{
    const MPI_Comm comm = HANDLE(MPI_Comm, handle);
    const MPI_Errhandler handler = return_errors(comm);
    MPI_Comm link = MPI_COMM_NULL;
    int error = MPI_ERR_TAG;
    MPI_Group group;
    PMPI_Comm_group(comm, &group);
#ifdef OPEN_MPI
    /* Open MPI sends these messages like the program's own, so a receive with MPI_ANY_TAG would take one. That never
       matches the negative tags of its collective operations, of which -5 is free. Only the check of arguments is in
       the way. */
    if (&ompi_mpi_param_check) {
        const bool checks = ompi_mpi_param_check;
        ompi_mpi_param_check = false;
        error = PMPI_Comm_create_group(comm, group, -5, &link);
        ompi_mpi_param_check = checks;
    }
#endif
    if (error == MPI_ERR_TAG)
        error = PMPI_Comm_create_group(comm, group, TAG, &link);
    PMPI_Group_free(&group);
    restore_handler(comm, handler);
    if (error != MPI_SUCCESS)
        return 0;
    PMPI_Comm_set_errhandler(link, MPI_ERRORS_ARE_FATAL);
    return (uintptr_t) link;
}

MPI_Request* cali_shim_send(uintptr_t link, int rank, const void* words, int count)
{
    MPI_Request* sending = malloc(sizeof *sending);
    if (sending)
        PMPI_Isend(words, count, MPI_UINT64_T, rank, 0, HANDLE(MPI_Comm, link), sending);
    return sending;
}

MPI_Request* cali_shim_barrier(uintptr_t link)
{
    MPI_Request* waiting = malloc(sizeof *waiting);
    if (waiting)
        PMPI_Ibarrier(HANDLE(MPI_Comm, link), waiting);
    return waiting;
}

int cali_shim_is_done(MPI_Request* operation)
{
    int is_done = 0;
    PMPI_Test(operation, &is_done, MPI_STATUS_IGNORE);
    return is_done;
}

/* Returns the length of a message that is there, or -1. A negative rank is any, and is replaced. */
int cali_shim_probe(uintptr_t link, int* rank)
{
    MPI_Status status;
    int is_there = 0, count = -1;
    PMPI_Iprobe(*rank < 0 ? MPI_ANY_SOURCE : *rank, 0, HANDLE(MPI_Comm, link), &is_there, &status);
    if (is_there) {
        *rank = status.MPI_SOURCE;
        PMPI_Get_count(&status, MPI_UINT64_T, &count);
    }
    return count;
}

void cali_shim_receive(uintptr_t link, int rank, void* words, int count)
{
    PMPI_Recv(words, count, MPI_UINT64_T, rank, 0, HANDLE(MPI_Comm, link), MPI_STATUS_IGNORE);
}

void cali_shim_disconnect(uintptr_t link)
{
    MPI_Comm comm = HANDLE(MPI_Comm, link);
    PMPI_Comm_free(&comm);
}

/* MPI_T's performance variables */

static MPI_T_pvar_session session;

/* Returns how many there are, or -1. Open MPI takes the thread level that MPI_T is asked for as the program's own. */
int cali_shim_open_variables(void)
{
    int level, count = 0;
    PMPI_Query_thread(&level);
    if (PMPI_T_init_thread(level, &level) != MPI_SUCCESS)
        return -1;
    if (PMPI_T_pvar_get_num(&count) != MPI_SUCCESS || PMPI_T_pvar_session_create(&session) != MPI_SUCCESS) {
        PMPI_T_finalize();
        return -1;
    }
    return count;
}

struct variable {
    char name[256];
    int class, type;
};

/* The class and the type are positions in these lists. The type is -1 unless it is a number of the process or of a
   communicator. */
int cali_shim_describe_variable(int index, struct variable* variable)
{
    _Static_assert(sizeof(int) == 4 && sizeof(long) == 8 && sizeof(MPI_Count) == 8, "sizes");
    const int classes[] = { MPI_T_PVAR_CLASS_STATE,         MPI_T_PVAR_CLASS_LEVEL,        MPI_T_PVAR_CLASS_SIZE,
                            MPI_T_PVAR_CLASS_PERCENTAGE,    MPI_T_PVAR_CLASS_HIGHWATERMARK, MPI_T_PVAR_CLASS_LOWWATERMARK,
                            MPI_T_PVAR_CLASS_COUNTER,       MPI_T_PVAR_CLASS_AGGREGATE,    MPI_T_PVAR_CLASS_TIMER };
    const MPI_Datatype types[] = { MPI_INT, MPI_UNSIGNED, MPI_COUNT, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_DOUBLE };
    int length = sizeof variable->name, no_length = 0, class, bind, other;
    MPI_Datatype type;
    MPI_T_enum words;
    if (PMPI_T_pvar_get_info(index, variable->name, &length, &other, &class, &type, &words, NULL, &no_length, &bind, &other,
                             &other, &other) != MPI_SUCCESS)
        return 0;
    for (variable->class = 0; variable->class < 9 && classes[variable->class] != class;)
        variable->class++;
    for (variable->type = 5; variable->type >= 0 && types[variable->type] != type;)
        variable->type--;
    if (bind != MPI_T_BIND_NO_OBJECT && bind != MPI_T_BIND_MPI_COMM)
        variable->type = -1;
    return 1;
}

/* Returns the number of its elements, or 0. One that is of a communicator is that of MPI_COMM_WORLD. */
int cali_shim_start_variable(int index, uintptr_t* word)
{
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_T_pvar_handle handle;
    int count = 0;
    if (PMPI_T_pvar_handle_alloc(session, index, &world, &handle, &count) != MPI_SUCCESS)
        return 0;
    const int status = PMPI_T_pvar_start(session, handle);
    *word = (uintptr_t) handle;
    /* One that always runs cannot be started. */
    return status == MPI_SUCCESS || status == MPI_T_ERR_PVAR_NO_STARTSTOP ? count : 0;
}

int cali_shim_read_variable(uintptr_t word, void* elements)
{
    return PMPI_T_pvar_read(session, HANDLE(MPI_T_pvar_handle, word), elements) == MPI_SUCCESS;
}

void cali_shim_close_variables(void)
{
    PMPI_T_pvar_session_free(&session);
    PMPI_T_finalize();
}
