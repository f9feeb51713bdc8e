/* Threads that work for the main thread. They sleep, so that the times hold on any number of cores. */
#define _GNU_SOURCE
#include <caliper/cali.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORKERS = 3, UNIT = 20000 };

static void work(const char* name, int units)
{
    CALI_MARK_BEGIN(name);
    CALI_MARK_BEGIN("inner");
    usleep(UNIT * units);
    CALI_MARK_END("inner");
    CALI_MARK_END(name);
}

static pthread_barrier_t turn;

/* Worker n takes n units in each of two rounds, and idles between them. */
static void* pooled(void* number)
{
    for (int round = 0; round < 2; ++round) {
        pthread_barrier_wait(&turn);
        work("task", (int) (intptr_t) number);
        pthread_barrier_wait(&turn);
    }
    return NULL;
}

static void pool(void)
{
    pthread_t workers[WORKERS];
    pthread_barrier_init(&turn, NULL, WORKERS + 1);
    for (intptr_t number = 0; number < WORKERS; ++number)
        pthread_create(&workers[number], NULL, pooled, (void*) (number + 1));

    CALI_MARK_BEGIN("first");
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    CALI_MARK_END("first");

    /* The main thread takes a task too, and is in it when the workers begin theirs. */
    CALI_MARK_BEGIN("second");
    CALI_MARK_BEGIN("task");
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    CALI_MARK_END("task");
    CALI_MARK_END("second");

    for (int number = 0; number < WORKERS; ++number)
        pthread_join(workers[number], NULL);
}

static void* brief(void* unused)
{
    work("task", 1);
    return unused;
}

static void in_turn(void)
{
    for (int number = 0; number < 5; ++number) {
        pthread_t worker;
        pthread_create(&worker, NULL, brief, NULL);
        pthread_join(worker, NULL);
    }
}

static void* timed(void* units)
{
    work("task", (int) (intptr_t) units);
    return NULL;
}

/* Each wave has threads of 1, 2 and 4 units, in another order. */
static void waves(void)
{
    for (int wave = 0; wave < 4; ++wave) {
        pthread_t workers[WORKERS];
        for (int number = 0; number < WORKERS; ++number)
            pthread_create(&workers[number], NULL, timed, (void*) ((intptr_t) 1 << (number + wave) % WORKERS));
        for (int number = 0; number < WORKERS; ++number)
            pthread_join(workers[number], NULL);
    }
}

static void allocate(void)
{
    for (int count = 0; count < 100; ++count) {
        void* volatile block = malloc(64);
        free(block);
    }
}

static void* allocating(void* unused)
{
    CALI_MARK_BEGIN("main");
    allocate();
    CALI_MARK_END("main");
    return unused;
}

static void blocks(void)
{
    pthread_t worker;
    allocate();
    pthread_create(&worker, NULL, allocating, NULL);
    pthread_join(worker, NULL);
}

#ifdef _OPENMP
static void openmp(void)
{
    int a = 1, b = 1, c = 1, d = 1, e = 1, f = 1, g = 1, h = 1;
    CALI_MARK_BEGIN("sections");
#pragma omp parallel num_threads(WORKERS)
    {
#pragma omp master
        CALI_MARK_BEGIN("lead");
#pragma omp barrier
        if (gettid() != getpid())
            work("follow", a * b * c * d * e * f * g * h);
#pragma omp barrier
#pragma omp master
        CALI_MARK_END("lead");
    }
    CALI_MARK_END("sections");

    CALI_MARK_BEGIN("loop");
#pragma omp parallel for schedule(dynamic, 2) num_threads(WORKERS)
    for (int item = 3; item < 27; item += 2)
        work(item < 15 ? "low" : "high", 1);
    CALI_MARK_END("loop");
}
#endif

static void short_regions(void)
{
    for (int visit = 0; visit < 500000; ++visit) {
        CALI_MARK_BEGIN("empty");
        CALI_MARK_END("empty");
    }
    work("long", 2);
    work("longest", 5);
}

int main(int count, char** arguments)
{
    const char* what = count > 1 ? arguments[1] : "";
    CALI_MARK_BEGIN("main");
    if (!strcmp(what, "pool"))
        pool();
    else if (!strcmp(what, "in-turn"))
        in_turn();
    else if (!strcmp(what, "waves"))
        waves();
    else if (!strcmp(what, "blocks"))
        blocks();
    else if (!strcmp(what, "short"))
        short_regions();
#ifdef _OPENMP
    else
        openmp();
#endif
    CALI_MARK_END("main");
}
