/* corners SCENARIO: what programs may do, and the sampler and the hooks must bear. The status is 0 if all went well. */
#define _GNU_SOURCE
#include <caliper/cali.h>

#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile long sink;
static sigjmp_buf before_writing;

static long cpu_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void spin(long microseconds)
{
    for (const long end = cpu_microseconds() + microseconds; cpu_microseconds() < end;)
        for (int i = 0; i < 10000; i++)
            sink = sink + i;
}

APART void waits(int length)
{
    volatile char old_frames[length];
    old_frames[0] = 0;
    usleep(100000);
    sink = old_frames[0];
}

APART void caller(int length)
{
    char text[64];
    sink = snprintf(text, sizeof text, "%f", 1.0 / length);
    waits(length);
    sink = 0;
}

static void* brief(void* unused)
{
    CALI_WRAP_STATEMENT("brief", spin(5000));
    return unused;
}

static void* sleeper(void* milliseconds)
{
    CALI_WRAP_STATEMENT("asleep", usleep(1000 * atoi(milliseconds)));
    return NULL;
}

static void* endless(void* unused)
{
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    while (!unused)
        sink = sink + 1;
    return unused;
}

static void jump(int signal) { siglongjmp(before_writing, signal); }

static void interrupted_writes(void)
{
    const int file = open("/dev/null", O_WRONLY);
    signal(SIGALRM, jump);
    for (volatile int round = 0; round < 50; round++) {
        CALI_MARK_BEGIN("round");
        if (!sigsetjmp(before_writing, 1))
            for (sink = write(file, "", 1), ualarm(500, 0); write(file, "", 1) == 1;)
                continue;
        CALI_MARK_END("round");
    }
}

int main(int argc, char** argv)
{
    const char* scenario = argv[argc - 1];
    pthread_t thread;
    int failures = 0;
    cali_init();
    if (!strcmp(scenario, "array")) {
        for (int length = 400; length < 5000000; length *= 20)
            caller(length);
    } else if (!strcmp(scenario, "brief")) {
        for (int round = 0; round < 100; round++)
            pthread_create(&thread, NULL, brief, NULL), pthread_join(thread, NULL);
    } else if (!strcmp(scenario, "cancel")) {
        for (int round = 0; round < 100; round++)
            pthread_create(&thread, NULL, endless, NULL), usleep(5000), pthread_cancel(thread), pthread_join(thread, NULL);
    } else if (!strcmp(scenario, "sleepers")) {
        pthread_t all[300];
        for (int i = 0; i < 300; i++)
            failures += pthread_create(&all[i], NULL, sleeper, argv[1]) != 0;
        for (int i = 0; i < 300 && !failures; i++)
            pthread_join(all[i], NULL);
    } else if (!strcmp(scenario, "lowest")) {
        usleep(20000);
        for (int round = 0; round < 3000; round++)
            close(0), usleep(20), failures += open("/dev/null", O_RDONLY) != 0;
    } else if (!strcmp(scenario, "jump")) {
        interrupted_writes();
    }
    return failures != 0;
}
