/* heap CASE: holds known amounts of memory, each in a function of its own. */
#define _GNU_SOURCE
#include <caliper/cali.h>

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MB 1000000
/* A multiple of any size of page. */
#define MIB (1 << 20)
#define RW (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define CHECK(condition) ((condition) ? (void) 0 : (fprintf(stderr, "line %d\n", __LINE__), abort()))

/* Each use is a function with that name, whose frame has the call. */
#define SITE(name, call)                                                       \
    __attribute__((noinline)) static char* name(void* old, size_t size)        \
    {                                                                          \
        (void) old, (void) size;                                               \
        void* volatile block = (call);                                         \
        return block;                                                          \
    }

SITE(first, malloc(size))
SITE(second, malloc(size))
SITE(third, malloc(size))
SITE(leaky, malloc(size))
SITE(brief, malloc(size))
SITE(by_calloc, calloc(size / 8, 8))
SITE(by_realloc, realloc(old, size))
SITE(by_reallocarray, reallocarray(old, size / 8, 8))
SITE(by_aligned_alloc, aligned_alloc(64, size))
SITE(by_memalign, memalign(64, size))
SITE(by_valloc, valloc(size))
SITE(by_posix_memalign, posix_memalign(&old, 64, size) ? NULL : old)
SITE(by_strdup, strdup(old))
SITE(by_asprintf, asprintf((char**) &old, "%*d", (int) size - 1, 0) < 0 ? NULL : old)
SITE(mapped, mmap(NULL, size, RW, ANONYMOUS, -1, 0))
SITE(mapped_shared, mmap(NULL, size, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
SITE(mapped_over, mmap(old, size, RW, ANONYMOUS | MAP_FIXED, -1, 0))
SITE(reserved, mmap(old, size, PROT_NONE, ANONYMOUS | (old ? MAP_FIXED : 0), -1, 0))
SITE(committed, mprotect(old, size, RW) ? NULL : old)
SITE(remapped, mremap(old, MIB, size, MREMAP_MAYMOVE))
SITE(file_private, mmap(NULL, size, RW, MAP_PRIVATE, *(int*) old, 0))
SITE(file_shared, mmap(NULL, size, RW, MAP_SHARED, *(int*) old, 0))
SITE(file_read, mmap(NULL, size, PROT_READ, MAP_PRIVATE, *(int*) old, 0))

static void peak(void)
{
    CALI_MARK_BEGIN("early");
    free(first(0, 25 * MB));
    char* kept = first(0, 10 * MB);
    CALI_MARK_END("early");
    CALI_MARK_BEGIN("late");
    usleep(50000);
    char* blocks[] = { first(0, 1 * MB), second(0, 20 * MB) };
    leaky(0, 300);
    free(blocks[0]), free(blocks[1]), free(kept);
    CALI_MARK_END("late");
    third(0, 2 * MB);
    usleep(50000);
}

static void relatives(void)
{
    by_calloc(0, 6400), by_aligned_alloc(0, 6400), by_memalign(0, 6400), by_valloc(0, 6400), by_posix_memalign(0, 6400);
    by_strdup(by_asprintf(0, 6400), 0);
    by_reallocarray(brief(0, 64), 6400);
    char* block = by_realloc(by_realloc(brief(0, 100), 5 * MB), 6400);
    errno       = 0;
    CHECK(!by_realloc(block, (size_t) 1 << 60) && errno == ENOMEM && !brief(0, (size_t) 1 << 60));
    by_realloc(brief(0, 100), 0);
}

static void mappings(void)
{
    char* start = mapped(0, 20 * MIB);
    munmap(start + 2 * MIB, 3 * MIB);
    CHECK(munmap(start + 1, MIB) != 0);
    mapped_over(start + 4 * MIB, 3 * MIB);
    reserved(start + 19 * MIB, MIB);

    char* arena = reserved(0, 500 * MIB);
    committed(arena, 6 * MIB), committed(arena + 4 * MIB, 5 * MIB);
    mprotect(arena, MIB, PROT_NONE), mprotect(arena + MIB, MIB, PROT_READ);

    remapped(mapped(0, MIB), 9 * MIB);
    mapped_shared(0, 2 * MIB);
    int file = open("data", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(file, 8 * MIB) == 0);
    file_private(&file, 5 * MIB), file_read(&file, 8 * MIB);
    committed(file_shared(&file, 8 * MIB), MIB);
}

/* Allocates until the interval has grown fully, and holds about 20 MB all the time. */
static void churn(void)
{
    enum { HELD = 20000 };
    static char* blocks[HELD];
    for (long i = 0; i < 100 * HELD; i++) {
        free(blocks[i % HELD]);
        blocks[i % HELD] = first(0, 1000);
    }
    for (int i = 0; i < HELD; i++)
        free(blocks[i]);
}

static void small_blocks(void)
{
    churn();
    for (int i = 0; i < 20 * MB / 32; i++) {
        free(brief(0, 96));
        second(0, 32);
        if (i % 3125 == 0)
            leaky(0, 100000);
    }
}

static pthread_barrier_t together;
static pthread_key_t     key;
static char*             passed[4];

static void* hold_together(void* place)
{
    *(char**) place = first(0, 5 * MB);
    pthread_setspecific(key, second(0, 1 * MB));
    pthread_barrier_wait(&together);
    free(passed[((char**) place - passed + 1) % 4]);
    for (int i = 0; i < 50000; i++)
        free(by_realloc(brief(0, 24), i % 1000 ? 200 : 100000));
    return NULL;
}

static void threads(void)
{
    pthread_t all[4];
    pthread_barrier_init(&together, NULL, 4);
    pthread_key_create(&key, free);
    for (int i = 0; i < 4; i++)
        pthread_create(&all[i], NULL, hold_together, &passed[i]);
    for (int i = 0; i < 4; i++)
        pthread_join(all[i], NULL);
}

static char *for_handler, *for_destructor, *from_before;

static void free_at_exit(void) { free(for_handler); }

__attribute__((destructor)) static void free_in_destructor(void) { free(for_destructor); }

SITE(by_vasprintf, vasprintf((char**) &old, "text", *(va_list*) old) < 0 ? NULL : old)

static void format(int unused, ...)
{
    va_list list;
    va_start(list, unused);
    by_vasprintf(&list, 0);
    va_end(list);
}

static void endings(void)
{
    for_handler = first(0, MB), for_destructor = second(0, MB);
    free(from_before);
    const time_t now = time(NULL);
    setlocale(LC_ALL, "C.UTF-8"), setenv("A_NEW_VARIABLE", "1", 1);
    printf("%d\n", localtime(&now)->tm_year);
    format(0);
    void (*from_plugin)(void);
    *(void**) &from_plugin = dlsym(dlopen(getenv("PLUGIN"), RTLD_NOW), "from_plugin");
    from_plugin();
}

static void forks(void)
{
    char* inherited = first(0, 8 * MB);
    if (fork() == 0) {
        CALI_MARK_BEGIN("child");
        free(inherited);
        second(0, 3 * MB);
        CALI_MARK_END("child");
        exit(0);
    }
    wait(NULL);
}

static volatile sig_atomic_t signals;

static void map_in_handler(int signal)
{
    (void) signal;
    munmap(mapped(0, MIB), MIB);
    signals++;
}

static void handlers(void)
{
    const struct itimerval often = { { 0, 100 }, { 0, 100 } }, never = { { 0, 0 }, { 0, 0 } };
    signal(SIGALRM, map_in_handler);
    setitimer(ITIMER_REAL, &often, NULL);
    while (signals < 1000)
        free(brief(0, 100000));
    setitimer(ITIMER_REAL, &never, NULL);
    leaky(0, 5 * MB);
}

static sigjmp_buf start;

static void jump_back(int signal) { siglongjmp(start, signal); }

static void jumps(void)
{
    const struct itimerval often = { { 0, 300 }, { 0, 300 } };
    signal(SIGALRM, jump_back);
    if (sigsetjmp(start, 1))
        signals++;
    else
        setitimer(ITIMER_REAL, &often, NULL);
    while (signals < 300)
        munmap(mapped(0, 4096), 4096);
    signal(SIGALRM, SIG_IGN);
    leaky(0, 5 * MB);
}

/* Leaves 5 KiB of the thread's stack. */
static void* fill_stack(void* unused)
{
    pthread_attr_t own;
    char*          end;
    size_t         size;
    CHECK(!pthread_getattr_np(pthread_self(), &own) && !pthread_attr_getstack(&own, (void**) &end, &size));
    volatile char filling[(char*) __builtin_frame_address(0) - end - 5 * 1024];
    filling[0] = 0;
    leaky(0, MB), mapped(0, MIB);
    return filling[0] ? NULL : unused;
}

static void small_stack(void)
{
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, fill_stack, NULL) && !pthread_join(thread, NULL));
}

static void workers(void)
{
    for (int i = 0; i < 2; i++) {
        if (fork() == 0) {
            leaky(0, 3 * MB);
            _exit(0);
        }
        wait(NULL);
    }
}

/* Frees through a pointer that static data starts with, as libraries with a table of allocators do. */
static void (*volatile release)(void*)     = free;
static void* (*volatile allocate)(size_t) = malloc;
SITE(by_pointer, allocate(size))

static void pointers(void) { by_pointer(0, 2 * MB), release(first(0, 3 * MB)); }

static void windows(void)
{
    char *freed = first(0, 4 * MB), *unmapped = mapped(0, MIB);
    cali_pause();
    free(freed), munmap(unmapped, MIB);
    second(0, 50 * MB);
    cali_resume();
    third(0, 2 * MB);
}

static void flushes(void)
{
    leaky(0, MB);
    free(first(0, 9 * MB));
    cali_flush(0);
    cali_flush(CALI_FLUSH_CLEAR_BUFFERS);
    free(second(0, 2 * MB));
}

/* Each block has another call stack. */
__attribute__((noinline)) static void branch(int depth)
{
    if (depth == 0) {
        leaky(0, 100);
        return;
    }
    branch(depth - 1);
    branch(depth - 1);
    __asm__ volatile("");
}

static void stacks(void) { branch(12); }

int main(int argc, char** argv)
{
    atexit(free_at_exit);
    from_before = third(0, 7 * MB);
    cali_init();
#define CASE(name) if (argc > 1 && !strcmp(argv[1], #name)) name()
    CASE(peak);
    CASE(relatives);
    CASE(mappings);
    CASE(churn);
    CASE(small_blocks);
    CASE(threads);
    CASE(endings);
    CASE(forks);
    CASE(handlers);
    CASE(jumps);
    CASE(small_stack);
    CASE(workers);
    CASE(pointers);
    CASE(windows);
    CASE(flushes);
    CASE(stacks);
}
