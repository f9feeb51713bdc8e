/* sanitized [race | overrun]: threads that allocate and a child, for a sanitizer or another allocator, with a fault of
   that kind if one is named. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char* fault = "";
static long sum;
static volatile long shared;

static void* work(void* unused)
{
    for (int round = 0; round < 300; round++) {
        volatile char* block = calloc(1, 20000 + round);
        long own = 0;
        for (int i = 0; i < 20000; i++)
            own += block[i] + 1;
        if (!strcmp(fault, "overrun"))
            block[20000 + round] = 1;
        if (!strcmp(fault, "race"))
            shared = shared + 1;
        free((void*) block);
        pthread_mutex_lock(&lock), sum += own, pthread_mutex_unlock(&lock);
    }
    return unused;
}

int main(int argc, char** argv)
{
    pthread_t threads[2];
    int status;
    if (argc > 1)
        fault = argv[1];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    if (!fork())
        work(NULL), _exit(4);
    wait(&status);
    printf("%ld %d\n", sum, status);
    return 0;
}
