/* sanitized [race]: threads and a fork with a thread in the child, for ThreadSanitizer. */
#include <caliper/cali.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int has_race;
static char shared[64];

static void* work(void* unused)
{
    char name[48];
    for (int round = 0; round < 30000; round++) {
        snprintf(name, sizeof name, "a region with the number %d", round % 300);
        cali_begin_region(name), cali_end_region(name);
    }
    /* Only the C library touches it. */
    if (has_race)
        snprintf(shared, sizeof shared, "%s", name);
    return unused;
}

static void work_on_threads(void)
{
    pthread_t threads[3];
    for (int number = 0; number < 3; number++)
        pthread_create(&threads[number], NULL, work, NULL);
    for (int number = 0; number < 3; number++)
        pthread_join(threads[number], NULL);
}

int main(int count, char** arguments)
{
    int status;
    has_race = count > 1 && !strcmp(arguments[1], "race");
    work_on_threads();
    if (!fork())
        return work_on_threads(), 0;
    wait(&status);
    printf("the child gave %d\n", status);
}
