/* stress [HOW WHERE MICROSECONDS FORKS]: threads annotate, allocate, flush, come and go and, unless FORKS is 0, fork.
   It prints its process id once "before" is complete. After so many microseconds the "main" thread, a "worker" or a
   signal's "handler" ends it as HOW says; "nobody" leaves that to a signal from outside. With -DRANKS, the last rank
   ends in that way. */
#define _GNU_SOURCE
#include <caliper/cali.h>

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef RANKS
#include <mpi.h>
#endif

static const char *how = "", *where = "nobody";
static long end_time;
static int forks;

static int is(const char* word, const char* other) { return !strcmp(word, other); }

static long microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static long descend(long depth)
{
    volatile char room[4096] = { 0 };
    return depth < 0 ? 0 : descend(depth + 1) + room[depth % 512];
}

static void raise_again(int number) { signal(number, SIG_DFL), raise(number); }

static void end(int unused)
{
    volatile int* volatile nothing = NULL;
    if (is(how, "exit"))
        exit(9);
    if (is(how, "_exit"))
        _exit(9);
    if (is(how, "quick_exit"))
        quick_exit(9);
    if (is(how, "exec"))
        execl("/bin/false", "false", (char*) NULL);
    if (is(how, "fault") || is(how, "reported-fault"))
        *nothing = unused;
    if (is(how, "overflow"))
        descend(0);
#ifdef RANKS
    if (is(how, "MPI_Abort"))
        MPI_Abort(MPI_COMM_WORLD, 9);
    if (is(how, "MPI_Finalize"))
        MPI_Finalize(), exit(0);
#endif
    abort();
}

static void end_if_due(const char* place)
{
    static atomic_flag is_ending = ATOMIC_FLAG_INIT;
    if (is(where, place) && microseconds() > end_time && !atomic_flag_test_and_set(&is_ending))
        end(0);
}

static void allocate(unsigned round)
{
    char name[32];
    void* volatile blocks[4];
    snprintf(name, sizeof name, "kernel %u", round % 500);
    cali_begin_region(name);
    cali_set_int_byname("round", (int) (round % 7));
    for (unsigned i = 0; i < 4; i++)
        blocks[i] = malloc(16 + (round * 977 + i * 131) % 70000);
    for (unsigned i = 0; i < 4; i++)
        free(blocks[i]);
    cali_end_region(name);
}

static void* worker(void* unused)
{
    for (unsigned round = 0;; round++) {
        allocate(round);
        end_if_due("worker");
        if (round % 16 == 0)
            usleep(1000);
    }
    return unused;
}

static void* brief(void* unused)
{
    allocate(0);
    return unused;
}

/* A child that does not end as it should says so. */
static void* forker(void* unused)
{
    for (int round = getpid(), status;; round++, usleep(5000)) {
        const pid_t child = fork();
        if (child == 0) {
            CALI_WRAP_STATEMENT("child", allocate(0));
            if (round % 3 == 0)
                execl("/bin/true", "true", (char*) NULL);
            round % 3 == 1 ? (void) raise(SIGHUP) : _exit(0);
        }
        if (child > 0 && waitpid(child, &status, 0) == child && status != (round % 3 == 1 ? SIGHUP : 0))
            dprintf(1, "a child ended with status %d\n", status);
    }
    return unused;
}

int main(int argc, char** argv)
{
    pthread_t thread;
    setrlimit(RLIMIT_CORE, &(struct rlimit) { 0, 0 });
    if (argc == 5)
        how = argv[1], where = argv[2], forks = atoi(argv[4]);
    for (int i = 0; i < 100; i++) {
        CALI_MARK_BEGIN("before");
        CALI_MARK_END("before");
    }
#ifdef RANKS
    int rank, size;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &rank);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size), MPI_Barrier(MPI_COMM_WORLD);
    if (rank < size - 1 && !is(how, "MPI_Finalize"))
        where = "nobody";
#endif
    if (is(how, "reported-fault"))
        sigaction(SIGSEGV, &(struct sigaction) { .sa_handler = raise_again, .sa_flags = SA_NODEFER }, NULL);
    dprintf(1, "%d\n", (int) getpid());
    const long delay = argc == 5 ? atol(argv[3]) : 0;
    end_time = microseconds() + delay;
    if (is(where, "handler"))
        signal(SIGALRM, end), ualarm((useconds_t) delay + 1, 0);
    for (int i = 0; i < 3 + !!forks; i++)
        pthread_create(&thread, NULL, i < 3 ? worker : forker, NULL);
    for (unsigned round = 0;; round++) {
        allocate(round);
        end_if_due("main");
        if (round % 100 == 0 && pthread_create(&thread, NULL, brief, NULL) == 0)
            pthread_join(thread, NULL), usleep(500);
#ifndef RANKS
        if (round % 1000 == 999)
            cali_flush(0);
#endif
    }
}
