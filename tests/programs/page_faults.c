/* Makes page faults at known places, as its arguments say.

     +NAME, -NAME   begins or ends a region           start, stop   those of a manager for $MANAGER
     NUMBER         touches so many new pages         @NUMBER       has a thread without marks do that  */
#include <caliper/cali-manager.h>
#include <caliper/cali.h>

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static sem_t asked, done;
static int wanted;

__attribute__((noinline)) static void touch(int pages)
{
    while (pages--) {
        volatile char* page = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *page = 1;
        munmap((void*) page, 1);
    }
}

static void* help(void* nothing)
{
    while (!sem_post(&done) && !sem_wait(&asked))
        touch(wanted);
    return nothing;
}

int main(int argc, char** argv)
{
    cali_ConfigManager manager;
    pthread_t helper;
    cali_init();
    cali_ConfigManager_new(&manager);
    cali_ConfigManager_add(&manager, getenv("MANAGER") ? getenv("MANAGER") : "");
    sem_init(&asked, 0, 0), sem_init(&done, 0, 0);
    pthread_create(&helper, NULL, help, NULL);
    sem_wait(&done);
    for (char** word = argv + 1; word < argv + argc; word++) {
        if (**word == '+')
            CALI_MARK_BEGIN(*word + 1);
        else if (**word == '-')
            CALI_MARK_END(*word + 1);
        else if (**word == '@')
            wanted = atoi(*word + 1), sem_post(&asked), sem_wait(&done);
        else if (!strcmp(*word, "start"))
            cali_ConfigManager_start(&manager);
        else if (!strcmp(*word, "stop"))
            cali_ConfigManager_stop(&manager);
        else
            touch(atoi(*word));
    }
    cali_ConfigManager_flush(&manager);
    return 0;
}
