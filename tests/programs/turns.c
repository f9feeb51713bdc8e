/* turns NAME: the main thread and a worker take turns, inside the region "main". Each scenario says how. */
#include <caliper/cali.h>

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define SCENARIO(name) if (!strcmp(argv[argc - 1], name))
#define TURN pthread_barrier_wait(&barrier)

static pthread_barrier_t barrier;
static pthread_t worker;

static void start(void* (*work)(void*), void* argument) { pthread_create(&worker, NULL, work, argument); }
static void join(void) { pthread_join(worker, NULL); }

static void region(const char* name)
{
    CALI_MARK_BEGIN(name);
    CALI_MARK_END(name);
}

static void* task(void* unused)
{
    region("task");
    return unused;
}

static void* iteration(void* number)
{
    const cali_id_t attribute = cali_make_loop_iteration_attribute("steps");
    cali_begin_int(attribute, *(int*) number);
    usleep(5000);
    cali_end(attribute);
    return NULL;
}

static void* report_progress(void* unused)
{
    usleep(200000);
    cali_set_int(cali_create_attribute("progress", CALI_TYPE_INT, CALI_ATTR_ASVALUE | CALI_ATTR_SKIP_EVENTS), 1);
    TURN;
    pause();
    return unused;
}

static void* change_task_in_pause(void* goes_on)
{
    CALI_MARK_BEGIN("first");
    TURN, TURN;
    CALI_MARK_END("first");
    if (goes_on)
        CALI_MARK_BEGIN("second");
    TURN, TURN;
    usleep(200000);
    region("inner");
    if (goes_on)
        CALI_MARK_END("second");
    return NULL;
}

#define COMPUTE(name)                                                                                                  \
    __attribute__((noinline)) void name(void)                                                                          \
    {                                                                                                                  \
        for (volatile int i = sizeof #name; i < 4000000; i++)                                                          \
            ;                                                                                                          \
    }

COMPUTE(in_even)
COMPUTE(in_odd)

static void* compute(void* unused)
{
    for (int round = 0; round < 100; round++) {
        TURN;
        round % 2 ? in_odd() : in_even();
        TURN;
    }
    return unused;
}

static volatile sig_atomic_t is_held;

/* A call is refused where the signal has interrupted a mark. The thread then stays there while the worker marks. */
static void hold_in_mark(int signal)
{
    if (signal && !is_held && cali_find_attribute("loop") == CALI_INV_ID) {
        is_held = 1;
        TURN, TURN;
    }
}

static void* mark_beside_held(void* unused)
{
    TURN;
    region("task");
    TURN, TURN;
    return unused;
}

int main(int argc, char** argv)
{
    pthread_barrier_init(&barrier, NULL, 2);
    CALI_MARK_BEGIN("main");
    SCENARIO("iterations") {
        CALI_MARK_LOOP_BEGIN(steps, "steps");
        for (int step = 0; step < 20; step++)
            step % 2 ? (start(iteration, &step), join()) : (void) iteration(&step);
        CALI_MARK_LOOP_END(steps);
    }
    SCENARIO("exit-after-progress") {
        start(report_progress, NULL);
        TURN;
        return 0;
    }
    SCENARIO("kill-after-task") {
        start(task, NULL);
        join();
        usleep(500000);
        raise(SIGKILL);
    }
    if (!strncmp(argv[argc - 1], "pause", 5)) {
        CALI_MARK_BEGIN("before");
        start(change_task_in_pause, strchr(argv[argc - 1], '-'));
        TURN;
        cali_pause();
        CALI_MARK_END("before");
        CALI_MARK_BEGIN("after");
        TURN, TURN;
        cali_resume();
        TURN;
        join();
        CALI_MARK_END("after");
    }
    SCENARIO("buried") {
        for (int i = 0; i < 40; i++) {
            char name[32];
            snprintf(name, sizeof name, "parameter%d", i % 20);
            cali_set_int(cali_create_attribute(name, CALI_TYPE_INT, CALI_ATTR_SKIP_EVENTS), i);
        }
        start(task, NULL);
        join();
    }
    SCENARIO("samples") {
        start(compute, NULL);
        for (int round = 0; round < 100; round++) {
            CALI_MARK_BEGIN(round % 2 ? "odd" : "even");
            TURN, TURN;
            CALI_MARK_END(round % 2 ? "odd" : "even");
        }
        join();
    }
    SCENARIO("held") {
        sigset_t alarm;
        sigemptyset(&alarm);
        sigaddset(&alarm, SIGALRM);
        pthread_sigmask(SIG_BLOCK, &alarm, NULL);
        start(mark_beside_held, NULL);
        pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
        for (int i = 0; i < 10; i++)
            region("before");
        signal(SIGALRM, hold_in_mark);
        setitimer(ITIMER_REAL, &(struct itimerval) { { 0, 1000 }, { 0, 1000 } }, NULL);
        while (!is_held)
            region("before");
        for (int i = 0; i < 100; i++)
            region("after");
        TURN;
        join();
    }
    CALI_MARK_END("main");
    return 0;
}
