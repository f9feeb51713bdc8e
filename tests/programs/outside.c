/* outside CASE: programs that spend known time and bytes outside all regions. Work is sleep, so that load changes little.
 * Each prints what its own clock has seen. Without MARKS they have no annotation. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef MARKS
#include <caliper/cali.h>
#else
#define cali_begin_region(name)
#define cali_end_region(name)
#endif
#ifdef RANKS
#include <mpi.h>
#endif

static double seconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double rest(int milliseconds)
{
    const double start = seconds(CLOCK_MONOTONIC);
    usleep(1000 * milliseconds);
    return seconds(CLOCK_MONOTONIC) - start;
}

static double region(int milliseconds)
{
    cali_begin_region("work");
    const double time = rest(milliseconds);
    cali_end_region("work");
    return time;
}

static void put(size_t bytes)
{
    static char zeros[10000];
    const int file = creat("bytes.dat", 0644);
    if (write(file, zeros, bytes) != (ssize_t) bytes)
        abort();
    close(file);
}

static void* volatile block;

static void* worker(void* unused)
{
    region(1);
    put(300);
    free(block = malloc(7000000));
    rest(150);
    return unused;
}

/* It never marks, and waits between its calls, as the helper threads of MPI do. */
static void* helper(void* unused)
{
    put(20);
    rest(200);
    put(1);
    return unused;
}

__attribute__((noinline)) static void compute(void)
{
    for (const double until = seconds(CLOCK_THREAD_CPUTIME_ID) + 0.1; seconds(CLOCK_THREAD_CPUTIME_ID) < until;)
        for (volatile int i = 0; i < 100000; i++) {}
}

int main(int argc, char** argv)
{
    const char* name = argc > 1 ? argv[1] : "";
    double before = rest(60), inside = 0, after = 0;
    int rank = 0;
#ifdef RANKS
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
    if (!strcmp(name, "late"))
        compute();
    if (rank == 0 || strcmp(name, "idle"))
        inside = region(30);
    if (!strcmp(name, "threads")) {
        pthread_t threads[2];
        pthread_create(threads, NULL, worker, NULL), pthread_create(threads + 1, NULL, helper, NULL);
        put(4000);
        pthread_join(threads[0], NULL), pthread_join(threads[1], NULL);
    } else if (!strcmp(name, "compute")) {
        compute();
    } else if (!strcmp(name, "fork")) {
        const double start = seconds(CLOCK_MONOTONIC);
        if (!fork()) {
            rest(20), region(1);
            exit(0);
        }
        wait(NULL);
        printf("child=%f\n", seconds(CLOCK_MONOTONIC) - start);
#ifdef MARKS
    } else if (!strcmp(name, "pause")) {
        cali_pause();
        printf("paused=%f\n", rest(100));
        cali_resume();
    } else if (!strcmp(name, "resume")) {
        cali_resume();
    } else if (!strcmp(name, "writes")) {
        CALI_MARK_BEGIN("steps");
        for (int i = 0; i < 3; i++)
            put(10), rest(10);
        CALI_MARK_END("steps");
    } else if (!strcmp(name, "clear")) {
        cali_flush(CALI_FLUSH_CLEAR_BUFFERS);
        region(1);
#endif
    }
    after = rest(90 + 100 * rank);
    printf("before=%f inside=%f after=%f cpu=%f\n", before, inside, after, seconds(CLOCK_PROCESS_CPUTIME_ID));
#ifdef RANKS
    MPI_Finalize();
    if (!strcmp(name, "tail"))
        rest(400);
#endif
    return 0;
}
