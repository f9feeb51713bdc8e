/* stress [exit]: threads annotate, allocate, flush and come and go until a signal ends the program. It prints a line
   once "before" is complete. With `exit`, SIGUSR1 has a handler that exits with status 9. */
#include <caliper/cali.h>

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static void leave(int signal) { exit(signal ? 9 : 0); }

static void allocate(unsigned round)
{
    char name[32];
    void* volatile blocks[16];
    snprintf(name, sizeof name, "kernel %u", round % 500);
    cali_begin_region(name);
    cali_set_int_byname("round", (int) (round % 7));
    for (unsigned i = 0; i < 16; i++)
        blocks[i] = malloc(16 + (round * 977 + i * 131) % 70000);
    for (unsigned i = 0; i < 16; i++)
        free(blocks[i]);
    cali_end_region(name);
}

static void* worker(void* unused)
{
    for (unsigned round = 0;; round++) {
        allocate(round);
        if (round % 16 == 0)
            usleep(100);
    }
    return unused;
}

static void* brief(void* unused)
{
    allocate(0);
    return unused;
}

int main(int argc, char** argv)
{
    pthread_t thread;
    setrlimit(RLIMIT_CORE, &(struct rlimit) { 0, 0 });
    if (argc > 1 && !strcmp(argv[1], "exit"))
        signal(SIGUSR1, leave);
    for (int i = 0; i < 100; i++) {
        CALI_MARK_BEGIN("before");
        CALI_MARK_END("before");
    }
    for (int i = 0; i < 3; i++)
        pthread_create(&thread, NULL, worker, NULL);
    puts("ready");
    fflush(stdout);
    for (unsigned round = 0;; round++) {
        allocate(round);
        if (round % 100 == 0 && pthread_create(&thread, NULL, brief, NULL) == 0)
            pthread_join(thread, NULL);
        if (round % 1000 == 999)
            cali_flush(0);
    }
}
