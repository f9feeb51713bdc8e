/* hazards SCENARIO [N]: ways of ending and disturbing a program, beyond those of faults.c, with the same conventions:
   "before" and "after" are completed 100 times each, and the status is 7. */
#define _GNU_SOURCE
#include <caliper/cali.h>

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { APP_STATUS = 7, HANDLER_STATUS = 9, THREADS = 64 };

static long n;
static pthread_t threads[THREADS];
static atomic_int halfway;

static void work(const char* name, long times)
{
    while (times-- > 0) {
        cali_begin_region(name);
        cali_end_region(name);
    }
}

static void check(int holds, const char* what)
{
    if (!holds) {
        fprintf(stderr, "app: FAILED: %s\n", what);
        _exit(99);
    }
}

static void spawn(int count, void* (*run)(void*))
{
    for (int i = 0; i < count; i++)
        check(pthread_create(&threads[i], NULL, run, NULL) == 0, "pthread_create");
}

static void join(int count)
{
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* Deaths */

static void by_signal(void)
{
    cali_begin_region("open");
    kill(getpid(), (int) n);
    usleep(300000);
    cali_end_region("open");
}

static long descend(long depth)
{
    volatile char room[512] = { 0 };
    return depth < 0 ? 0 : descend(depth + 1) + room[depth % 512];
}

static void* overflow_here(void* unused)
{
    cali_begin_region("open");
    descend(0);
    return unused;
}

static void overflow(void) { overflow_here(NULL); }

static void overflow_in_thread(void)
{
    spawn(1, overflow_here);
    join(1);
}

static void divide_by_zero(void)
{
    volatile int dividend = 7, zero = 0;
    cali_begin_region("open");
    n = dividend / zero;
    raise(SIGFPE); /* Some CPUs do not trap. */
}

static void trap(void)
{
    cali_begin_region("open");
    __builtin_trap();
}

/* A fault that the kernel reports after the access, and only once: of Arm's memory tagging, or of damaged memory. */
static void late_fault(void)
{
    enum { OF_TAG = 8 };
    siginfo_t details = { .si_signo = (int) n, .si_code = n == SIGSEGV ? OF_TAG : BUS_MCEERR_AO };
    cali_begin_region("open");
    syscall(SYS_rt_tgsigqueueinfo, (long) getpid(), syscall(SYS_gettid), n, &details);
    syscall(SYS_exit_group, APP_STATUS);
}

static void bus_error(void)
{
    volatile char* past_the_end = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0);
    cali_begin_region("open");
    n = *past_the_end;
}

static void bad_name(void)
{
    cali_begin_region("open");
    cali_impl_begin(0, (const char*) 8, 6);
}

static void corrupt_heap(void)
{
    void* volatile block = malloc(64);
    void (*volatile release)(void*) = free;
    cali_begin_region("open");
    release(block);
    release(block);
}

static void* finish_later(void* unused)
{
    usleep(100000);
    work("thread", 100);
    return unused;
}

static void main_leaves_first(void)
{
    spawn(1, finish_later);
    pthread_exit(NULL);
}

/* The program's own handlers */

static sigjmp_buf escape;
static struct sigaction found;

static void jump_out(int signal) { siglongjmp(escape, signal); }

static void recover_from_fault(void)
{
    volatile int* volatile null = NULL;
    if (!sigsetjmp(escape, 1))
        *null = 1;
}

static void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void pass_on(int number, siginfo_t* details, void* context)
{
    if (found.sa_flags & SA_SIGINFO)
        found.sa_sigaction(number, details, context);
}

static void chain(void)
{
    sigaction(SIGTERM, &(struct sigaction) { .sa_sigaction = pass_on, .sa_flags = SA_SIGINFO }, &found);
    raise(SIGTERM);
}

static void annotate_in_handler(int unused) { work("handler", unused != 0); }

static void interrupted_annotations(void)
{
    signal(SIGALRM, annotate_in_handler);
    ualarm(100, 100);
    work("spin", n);
    ualarm(0, 0);
}

static void leave(int unused) { exit(unused ? HANDLER_STATUS : 0); }

static void exit_inside_flush(void)
{
    signal(SIGALRM, leave);
    ualarm((useconds_t) n, 0);
    for (;;)
        cali_flush(0);
}

/* Threads and channels */

static void* counted(void* unused)
{
    work("thread", n / 2);
    halfway++;
    work("thread", n / 2);
    return unused;
}

static void delete_beside_threads(void)
{
    const char* pairs[][2] = { { "CALI_SERVICES_ENABLE", "event,timer,trace,aggregate" }, { NULL, NULL } };
    cali_configset_t settings = cali_create_configset(pairs);
    cali_id_t channel = cali_create_channel("passing", 0, settings);
    spawn(THREADS, counted);
    while (halfway < THREADS) {
        cali_delete_channel(channel);
        channel = cali_create_channel("passing", 0, settings);
    }
    cali_delete_channel(channel);
    cali_delete_configset(settings);
    join(THREADS);
}

static void* until_cancelled(void* unused)
{
    for (;; pthread_testcancel())
        work("thread", 1);
    return unused;
}

static void cancel(void)
{
    spawn(4, until_cancelled);
    usleep(2000);
    for (int i = 0; i < 4; i++)
        pthread_cancel(threads[i]);
    join(4);
}

/* What the program can see */

static void keeps_errno(void)
{
    errno = EDOM;
    work("new name", 1);
    cali_end_region("never-begun");
    cali_flush(0);
    check(errno == EDOM, "errno changed");
}

static void is_untouched(void)
{
    char line[256];
    struct sigaction action;
    sigaction(SIGTERM, NULL, &action);
    check(action.sa_handler == SIG_DFL, "there is a handler");
    FILE* status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        check(strncmp(line, "Threads:", 8) || atoi(line + 8) == 1, "there is a thread");
    fclose(status);
}

static void close_all(void)
{
    work("event", n);
    for (int descriptor = 3; descriptor < 256; descriptor++)
        close(descriptor);
    FILE* own = fopen("own.txt", "w");
    work("event", n);
    fputs("the program's own", own);
    fclose(own);
}

static void small_files(void)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit) { 1000, 1000 });
}

static void siblings(void)
{
    for (long i = 0; i < n; i++) {
        if (!fork()) {
            work("child", 100);
            exit(0);
        }
    }
    while (wait(NULL) > 0) {}
}

static const struct {
    const char* name;
    void (*run)(void);
} scenarios[] = {
    { "signal", by_signal },
    { "ignored", by_signal },
    { "raise-again", by_signal },
    { "overflow", overflow },
    { "overflow-in-thread", overflow_in_thread },
    { "divide", divide_by_zero },
    { "trap", trap },
    { "late-fault", late_fault },
    { "bus", bus_error },
    { "bad-name", bad_name },
    { "corrupt-heap", corrupt_heap },
    { "main-leaves-first", main_leaves_first },
    { "recover", recover_from_fault },
    { "chain", chain },
    { "interrupted", interrupted_annotations },
    { "exit-inside-flush", exit_inside_flush },
    { "delete", delete_beside_threads },
    { "cancel", cancel },
    { "errno", keeps_errno },
    { "untouched", is_untouched },
    { "close-all", close_all },
    { "small-files", small_files },
    { "siblings", siblings },
};

int main(int argc, char** argv)
{
    n = argc > 2 ? atol(argv[2]) : 0;
    setrlimit(RLIMIT_CORE, &(struct rlimit) { 0, 0 });
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name))
            continue;
        if (!strcmp(argv[1], "ignored"))
            signal((int) n, SIG_IGN);
        if (!strcmp(argv[1], "raise-again"))
            signal((int) n, raise_again);
        if (!strcmp(argv[1], "recover"))
            signal(SIGSEGV, jump_out);
        work("before", 100);
        scenarios[i].run();
        work("after", 100);
        return APP_STATUS;
    }
    return 2;
}
