/* yielding_allocator LIBRARY...: a thread yields and computes while it has its allocator's lock, after many libraries with
   thread-local variables were loaded. glibc's next lookup of such a variable in a library allocates. Prints how often the
   allocator was called meanwhile, each of which would be a deadlock. */
#ifdef LIBRARY
__thread int variable;
#else
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void*, size_t), __libc_free(void*);

static __thread volatile int has_lock;
static atomic_int calls, has_started, are_loaded;

static void count_call(void) { atomic_fetch_add(&calls, has_lock); }

void* malloc(size_t size) { return count_call(), __libc_malloc(size); }
void* calloc(size_t count, size_t size) { return count_call(), __libc_calloc(count, size); }
void* realloc(void* block, size_t size) { return count_call(), __libc_realloc(block, size); }
void free(void* block) { count_call(), __libc_free(block); }

__attribute__((noipa)) static void yield_with_lock(void)
{
    has_lock = 1;
    for (const clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end; sched_yield())
        for (volatile int spin = 0; spin < 1000000; spin++)
            ;
    has_lock = 0;
}

static void* run(void* unused)
{
    for (has_started = 1; !are_loaded;)
        usleep(1000);
    yield_with_lock();
    return unused;
}

int main(int argc, char** argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run, NULL);
    while (!has_started)
        usleep(1000);
    for (int i = 1; i < argc; i++)
        if (!dlopen(argv[i], RTLD_NOW))
            return 1;
    are_loaded = 1;
    pthread_join(thread, NULL);
    printf("%d\n", calls);
}
#endif
