/* Has no marks. A thread and a child sleep in functions of their own, while the main thread is in first and then in second.
 * Each prints its name, its thread, and when it began and ended, in nanoseconds since 1970. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

#define PHASE(name, work)                                                            \
    __attribute__((noinline)) static void *name(void *nothing)                       \
    {                                                                                \
        long long start = now();                                                     \
        work;                                                                        \
        dprintf(1, #name " %ld %lld %lld\n", syscall(SYS_gettid), start, now());     \
        return nothing;                                                              \
    }

PHASE(first, usleep(400000))
PHASE(second, while (now() < start + 400000000) continue)
PHASE(in_thread, usleep(600000))
PHASE(in_child, usleep(500000))

int main(void)
{
    pthread_t thread;
    if (fork() == 0)
        exit(in_child(NULL) != NULL);
    pthread_create(&thread, NULL, in_thread, NULL);
    first(NULL);
    second(NULL);
    pthread_join(thread, NULL);
    return wait(NULL) < 0;
}
