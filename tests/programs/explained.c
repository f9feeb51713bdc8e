/* explained CASE: programs whose use of time, memory and files is known. */
#define _GNU_SOURCE 1
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static double cpu_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

#define BURN(seconds) \
    for (double until = cpu_time() + (seconds); cpu_time() < until;) \
        for (volatile int spin = 0; spin < 200000; spin++)

APART static void heavy(void) { BURN(0.6); }
APART static void light(void) { BURN(0.2); }
APART static void rest(void) { usleep(600000); }

static void* heavy_without_signals(void* unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    heavy();
    return unused;
}

static void* volatile block;
APART static char* big(void) { return block = malloc(200000000); }
APART static void mapped(void) { block = mmap(NULL, 100000000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

APART static void leaky(void)
{
    for (int i = 0; i < 200; i++)
        block = malloc(100000);
}

APART static void write_file(const char* path, int pieces, size_t length)
{
    static char bytes[1000000];
    const int file = creat(path, 0644);
    for (int i = 0; i < pieces; i++)
        if (write(file, bytes, length) != (ssize_t) length)
            abort();
    close(file);
}

int main(int argc, char** argv)
{
    const char* name = argc > 1 ? argv[1] : "";
    if (!strcmp(name, "sleep")) {
        heavy(), rest();
    } else if (!strcmp(name, "worker")) {
        pthread_t worker;
        light();
        if (pthread_create(&worker, NULL, heavy_without_signals, NULL) || pthread_join(worker, NULL))
            abort();
    } else if (!strcmp(name, "memory")) {
        char* bytes = big();
        mapped(), leaky();
        free(bytes);
    } else if (!strcmp(name, "files")) {
        write_file("small.dat", 20000, 8);
        write_file("big.dat", 1, 1000000);
    }
    return 0;
}
