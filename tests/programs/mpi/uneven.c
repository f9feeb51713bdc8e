/* uneven SCENARIO [CONFIG]: ranks with unequal work, which is sleep. Each prints `RANK NAME ELAPSED USEFUL` by its own
   clock, for the run and for the regions step, work and solo. With CONFIG, a manager measures only after the first step. */
#include <caliper/cali-manager.h>
#include <caliper/cali.h>

#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { RUN, STEP, WORK, SOLO, SPANS };
static const char* const names[SPANS] = { "run", "step", "work", "solo" };
static const char* scenario;
static double in_mpi, elapsed[SPANS], waited[SPANS];
static int rank, size;

static int has(const char* word) { return strstr(scenario, word) != NULL; }

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

#define TIMED(call) (in_mpi -= now(), call, in_mpi += now())

static void begin(int span)
{
    if (span != RUN && !(has("unmarked") && rank == 1))
        (span == STEP ? cali_begin_phase : cali_begin_region)(names[span]);
    elapsed[span] -= now(), waited[span] -= in_mpi;
}

static void end(int span)
{
    elapsed[span] += now(), waited[span] += in_mpi;
    if (span != RUN && !(has("unmarked") && rank == 1))
        (span == STEP ? cali_end_phase : cali_end_region)(names[span]);
}

static void* step(void* unused)
{
    begin(STEP);
    begin(WORK);
    usleep(rank == 1 ? 90000 : 30000);
    if (rank == 2)
        begin(SOLO), usleep(10000), end(SOLO);
    end(WORK);
    if (has("flush"))
        TIMED(cali_flush(0));
    TIMED(MPI_Barrier(MPI_COMM_WORLD));
    end(STEP);
    return unused;
}

static void* listen_until_the_end(void* unused)
{
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

/* A step that is not measured, in which another rank is the slowest. */
static void other_step(void)
{
    usleep(rank == 0 ? 200000 : 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void print(void)
{
    end(RUN);
    for (int span = 0; span < SPANS; span++)
        printf("%d %s %f %f\n", rank, names[span], elapsed[span], elapsed[span] - waited[span]), fflush(stdout);
}

static void* run(void* config)
{
    cali_ConfigManager manager;
    pthread_t thread;
    int level;
    MPI_Init_thread(NULL, NULL, has("listener") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED, &level);
    begin(RUN);
    if (has("listener"))
        cali_init(), pthread_create(&thread, NULL, listen_until_the_end, NULL);
#ifdef HAS_SETTINGS
    cali_config_preset("CALI_LOG_VERBOSITY", "0");
#endif
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (has("prologue"))
        usleep(rank == 1 ? 200000 : 0), TIMED(MPI_Barrier(MPI_COMM_WORLD));
    if (config) {
        other_step();
        cali_ConfigManager_new(&manager);
        cali_ConfigManager_add(&manager, config);
        cali_ConfigManager_start(&manager);
        elapsed[RUN] = waited[RUN] = 0;
        begin(RUN);
    }
    for (int number = 0; number < 3; number++) {
        if (has("worker"))
            pthread_create(&thread, NULL, step, NULL), pthread_join(thread, NULL);
        else
            step(NULL);
        if (has("pause"))
            end(RUN), cali_pause(), other_step(), cali_resume(), begin(RUN);
        if (has("stop"))
            end(RUN), cali_ConfigManager_stop(&manager), other_step(), cali_ConfigManager_start(&manager), begin(RUN);
    }
    /* The others wait for a rank that never comes. */
    if (has("hang")) {
        begin(STEP);
        if (rank != 1)
            alarm(1), MPI_Barrier(MPI_COMM_WORLD);
        alarm(1), pause();
    }
    if (has("listener"))
        TIMED(MPI_Send(NULL, 0, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD)), pthread_join(thread, NULL);
    print();
    MPI_Finalize();
    return NULL;
}

int main(int argc, char** argv)
{
    pthread_t thread;
    scenario = argv[1];
    if (has("aside"))
        pthread_create(&thread, NULL, run, NULL), pthread_join(thread, NULL);
    else
        run(argc > 2 ? argv[2] : NULL);
    usleep(has("epilogue") ? 300000 : 0);
}
