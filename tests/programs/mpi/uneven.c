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

/* A step that is not measured, in which another rank is the slowest. */
static void other_step(void)
{
    end(RUN);
    usleep(rank == 0 ? 200000 : 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void print(void)
{
    end(RUN);
    for (int span = 0; span < SPANS; span++)
        printf("%d %s %f %f\n", rank, names[span], elapsed[span], elapsed[span] - waited[span]), fflush(stdout);
}

int main(int argc, char** argv)
{
    cali_ConfigManager manager;
    pthread_t thread;
    int level;
    scenario = argv[1];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
    begin(RUN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (has("prologue"))
        usleep(rank == 1 ? 200000 : 0), TIMED(MPI_Barrier(MPI_COMM_WORLD));
    if (argc > 2) {
        other_step();
        cali_ConfigManager_new(&manager);
        cali_ConfigManager_add(&manager, argv[2]);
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
            cali_pause(), other_step(), cali_resume(), begin(RUN);
        if (has("stop"))
            cali_ConfigManager_stop(&manager), other_step(), cali_ConfigManager_start(&manager), begin(RUN);
    }
    /* The others wait for a rank that never comes. */
    if (has("hang")) {
        begin(STEP);
        if (rank != 1)
            alarm(1), MPI_Barrier(MPI_COMM_WORLD);
        alarm(1), pause();
    }
    print();
    MPI_Finalize();
    usleep(has("epilogue") ? 300000 : 0);
}
