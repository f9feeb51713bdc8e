/* stuck SCENARIO [NAME]: gets to a known place, prints `ready`, and stays there. */
#define _GNU_SOURCE
#include <caliper/cali-manager.h>
#include <caliper/cali.h>

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline, noipa))

static const char* name = "exchange";
static volatile long turns;

static void ready(void) { puts("ready"), fflush(stdout); }

static APART void* wait_here(void* unused)
{
    while (turns >= 0)
        pause(); /* waits */
    return unused;
}

static APART void spin_here(void)
{
    while (turns >= 0)
        turns++;
}

static void in_last_step(void (*stay)(void))
{
    CALI_MARK_LOOP_BEGIN(steps, "steps");
    for (int step = 0; step <= 1830; step++) {
        CALI_MARK_ITERATION_BEGIN(steps, step);
        cali_begin_region(name);
        if (step == 1830)
            ready(), stay();
        cali_end_region(name);
        CALI_MARK_ITERATION_END(steps);
    }
}

static void stay_waiting(void) { wait_here(NULL); }
static void waits(void) { in_last_step(stay_waiting); }
static void spins(void) { in_last_step(spin_here); }

/* A set under many others leaves the branch to be built later. */
static void buried(void)
{
    for (int number = 0; number < 41; number++) {
        char key[16];
        snprintf(key, sizeof key, "key%d", number % 40);
        cali_set_int(cali_create_attribute(key, CALI_TYPE_INT, CALI_ATTR_SKIP_EVENTS), number);
    }
    ready(), wait_here(NULL);
}

static APART void descend(int depth)
{
    volatile char room[1000];
    cali_begin_region("level");
    room[depth] = 1;
    if (depth)
        descend(depth - 1);
    else
        ready(), spin_here();
    turns = room[depth];
}

static void deep(void) { descend(500); }

static void* work(void* started)
{
    cali_begin_region("work");
    pthread_barrier_wait(started);
    return wait_here(NULL);
}

static void start_workers(void)
{
    static pthread_barrier_t started;
    pthread_t thread;
    pthread_barrier_init(&started, NULL, 5);
    for (int count = 0; count < 4; count++)
        pthread_create(&thread, NULL, work, &started);
    pthread_barrier_wait(&started);
}

/* It also leaves an idle team. */
static void workers(void)
{
#ifdef _OPENMP
#pragma omp parallel num_threads(3)
    turns = 1;
#endif
    start_workers(), ready(), wait_here(NULL);
}

static void main_exits(void) { start_workers(), ready(), pthread_exit(NULL); }

static void forks(void)
{
    if (!fork())
        cali_begin_region("child"), ready();
    wait_here(NULL);
}

static void nap(const char* region, int microseconds) { cali_begin_region(region), usleep(microseconds), cali_end_region(region); }

/* Each step takes a megabyte more. Its number is the time in units of 20 ms, however late it comes. */
static void grows(void)
{
    struct timespec now;
    CALI_MARK_LOOP_BEGIN(steps, "steps");
    ready();
    for (long first = 0, done = 0; done < 500;) {
        clock_gettime(CLOCK_MONOTONIC, &now);
        const long step = now.tv_sec * 50 + now.tv_nsec / 20000000;
        first = first ? first : step;
        CALI_MARK_ITERATION_BEGIN(steps, step - first);
        for (; done < step - first; done++)
            turns = (long) memset(malloc(1000000), 1, 1000000);
        nap("long", 15000), nap("short", 5000);
        CALI_MARK_ITERATION_END(steps);
    }
}

static void crawls(void)
{
    CALI_MARK_LOOP_BEGIN(steps, "steps");
    ready();
    for (int step = 0; step < 100; step++) {
        CALI_MARK_ITERATION_BEGIN(steps, step);
        usleep(400000);
        CALI_MARK_ITERATION_END(steps);
    }
}

static void flushes(void)
{
    cali_ConfigManager manager;
    cali_ConfigManager_new(&manager);
    cali_ConfigManager_add(&manager, name);
    cali_ConfigManager_start(&manager);
    nap("solve", 0);
    cali_ConfigManager_flush(&manager);
    cali_begin_region("cleanup"), ready(), getchar();
}

static int stay_in_linker(struct dl_phdr_info* object, size_t size, void* unused) { return ready(), wait_here(unused), object && size; }
static void holds_linker(void) { dl_iterate_phdr(stay_in_linker, NULL); }

static void fills_stream(void)
{
    static char text[1 << 16];
    int ends[2];
    turns = pipe(ends) + dup2(ends[1], 2);
    turns = write(2, text, sizeof text);
    cali_ConfigManager manager;
    cali_ConfigManager_new(&manager);
    cali_ConfigManager_add(&manager, name);
    cali_ConfigManager_start(&manager);
    nap("solve", 0), ready(), wait_here(NULL);
}

/* Twice, it marks on the quick path for a while and then does not. Each part lasts until it is sent a line. */
static void falters(void)
{
    for (int part = 0; part < 4; part++) {
        const int events = epoll_create(1);
        struct epoll_event event = { .events = EPOLLIN };
        epoll_ctl(events, EPOLL_CTL_ADD, 0, &event);
        cali_begin_region(part % 2 ? "stall" : "marks");
        ready();
        while (epoll_wait(events, &event, 1, 1) < 1)
            if (part % 2 == 0)
                nap("tick", 0);
        cali_end_region(part % 2 ? "stall" : "marks");
        getchar();
    }
}

/* Threads in calls that a stop or a signal would cut short. They count those until the input ends. */

static atomic_int is_over, cut_short, wrong;
static int ends[2];
static char block[1 << 18];

static void* polls(void* unused)
{
    struct epoll_event event;
    sigset_t none;
    sigemptyset(&none);
    for (const int events = epoll_create(1); !is_over;) {
        cut_short += epoll_wait(events, &event, 1, 1) != 0;
        cut_short += sigtimedwait(&none, NULL, &(struct timespec) { 0, 100000 }) < 0 && errno != EAGAIN;
    }
    return unused;
}

static void* writes(void* unused)
{
    while (!is_over)
        cut_short += write(ends[1], block, sizeof block) != sizeof block;
    close(ends[1]);
    return unused;
}

static void* reads(void* unused)
{
    for (char room[4096]; read(ends[0], room, sizeof room) > 0;)
        usleep(20);
    return unused;
}

/* Each loop has numbers that no other has. */
static void* marks(void* unused)
{
    while (!is_over) {
        CALI_MARK_LOOP_BEGIN(even, "even");
        long sum = 0;
        for (int number = 0; number < 8; number += 2) {
            CALI_MARK_ITERATION_BEGIN(even, number);
            CALI_MARK_BEGIN("a");
            sum += number;
            CALI_MARK_END("a");
            CALI_MARK_ITERATION_END(even);
        }
        CALI_MARK_LOOP_END(even);
        CALI_MARK_LOOP_BEGIN(odd, "odd");
        for (int number = 1; number < 8; number += 2) {
            CALI_MARK_ITERATION_BEGIN(odd, number);
            CALI_MARK_BEGIN("b");
            sum += number;
            CALI_MARK_END("b");
            CALI_MARK_ITERATION_END(odd);
        }
        CALI_MARK_LOOP_END(odd);
        wrong += sum != 28;
    }
    return unused;
}

static void* nothing(void* unused) { return nap("brief", 100), unused; }

static void* spawns(void* unused)
{
    for (pthread_t thread; !is_over; usleep(1000))
        pthread_create(&thread, NULL, nothing, NULL), pthread_join(thread, NULL);
    return unused;
}

static void busy(void)
{
    void* (*const jobs[])(void*) = { polls, writes, reads, marks, spawns };
    pthread_t threads[5];
    cut_short = pipe(ends);
    for (int job = 0; job < 5; job++)
        pthread_create(&threads[job], NULL, jobs[job], NULL);
    ready(), getchar();
    is_over = 1;
    for (int job = 0; job < 5; job++)
        pthread_join(threads[job], NULL);
    printf("cut_short=%d wrong=%d\n", cut_short, wrong);
}

int main(int argc, char** argv)
{
    name = argc > 2 ? argv[2] : name;
    cali_begin_region("main");
#define SCENARIO(name) if (!strcmp(argv[1], #name)) name()
    SCENARIO(waits);
    SCENARIO(spins);
    SCENARIO(buried);
    SCENARIO(deep);
    SCENARIO(workers);
    SCENARIO(main_exits);
    SCENARIO(forks);
    SCENARIO(grows);
    SCENARIO(crawls);
    SCENARIO(flushes);
    SCENARIO(holds_linker);
    SCENARIO(fills_stream);
    SCENARIO(falters);
    SCENARIO(busy);
    cali_end_region("main");
}
