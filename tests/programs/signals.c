/* signals SCENARIO: what programs do with signals. What it prints and how it ends must not depend on the library. With
   -DLINKED it has marks, and otherwise ranges of ROCTx if something provides those. "before" is completed once. */
#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef LINKED
#include <caliper/cali-manager.h>
#include <caliper/cali.h>
static void work(const char* name) { cali_begin_region(name), cali_end_region(name); }
#else
__attribute__((weak)) int roctxRangePushA(const char*);
__attribute__((weak)) int roctxRangePop(void);
static void work(const char* name)
{
    if (roctxRangePushA)
        roctxRangePushA(name), roctxRangePop();
}
#endif

static volatile long sink;

__attribute__((noinline)) void burn(long milliseconds)
{
    struct timespec now;
    for (long end = 0;;) {
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        const long microseconds = now.tv_sec * 1000000 + now.tv_nsec / 1000;
        if (microseconds >= (end = end ?: microseconds + milliseconds * 1000))
            return;
        for (int i = 0; i < 20000; i++)
            sink = sink + i;
    }
}

static void on_thread(void* (*run)(void*), size_t stack)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes), pthread_attr_setstacksize(&attributes, stack);
    if (pthread_create(&thread, &attributes, run, NULL) || pthread_join(thread, NULL))
        exit(1);
}

/* Waits */

static sigset_t all, none;
static void nothing(int number) { (void) number; }

static void* waits_of_every_kind(void* unused)
{
    const struct timespec brief = { 0, 1000000 };
    const int events = epoll_create1(0), signals = signalfd(-1, &all, SFD_NONBLOCK);
    struct signalfd_siginfo details;
    int cut = 0;
    for (int i = 0; i < 3; i++) {
        burn(12), cut += pselect(0, NULL, NULL, NULL, &brief, &none) != 0;
        burn(12), cut += ppoll(NULL, 0, &brief, &none) != 0;
        burn(12), cut += epoll_pwait(events, &(struct epoll_event) { 0 }, 1, 1, &none) != 0;
        burn(12), cut += nanosleep(&brief, NULL) != 0;
        burn(12), cut += sigtimedwait(&all, NULL, &brief) != -1 || errno != EAGAIN;
        cut += read(signals, &details, sizeof details) > 0;
    }
    printf("%d cut short\n", cut);
    return unused;
}

static void blocked_waits(void)
{
    sigprocmask(SIG_BLOCK, &all, NULL);
    on_thread(waits_of_every_kind, 1 << 20);
}

static void* work_and_wait(void* unused) { return burn(100), waits_of_every_kind(unused); }

/* A thread inherits its mask. */
static void raw_blocked_waits(void)
{
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t) { UINT64_MAX }, NULL, 8);
    on_thread(work_and_wait, 1 << 20);
}

static volatile sig_atomic_t caught;
static void count(int number) { caught += number > 0; }

/* Without SA_RESTART, the program's own signal ends a `read`. */
static void urgent(void)
{
    int ends[2];
    timer_t timer;
    sigaction(SIGURG, &(struct sigaction) { .sa_handler = count }, NULL);
    burn(50);
    printf("%d caught\n", (int) caught);
    timer_create(CLOCK_MONOTONIC, &(struct sigevent) { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG }, &timer);
    timer_settime(timer, 0, &(struct itimerspec) { { 0, 10000000 }, { 0, 10000000 } }, NULL);
    printf("read gave %zd\n", pipe(ends) ?: read(ends[0], &(char) { 0 }, 1));
}

/* Stacks */

static void burn_with_little_left(char* bottom)
{
    volatile char used[(char*) __builtin_frame_address(0) - bottom - 600];
    used[0] = 0;
    burn(60);
    sink = used[0];
}

static void* fill_thread(void* unused)
{
    pthread_attr_t attributes;
    void* bottom;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes), pthread_attr_getstack(&attributes, &bottom, &size);
    burn_with_little_left(bottom);
    return unused;
}

static char* guarded_stack(size_t size)
{
    char* pages = mmap(NULL, size + 16384, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages, 16384, PROT_NONE);
    return pages + 16384;
}

static char* fiber_stack;
static void fill_fiber(void) { burn_with_little_left(fiber_stack); }

static void* run_fiber(void* unused)
{
    static ucontext_t outer, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t) { fiber_stack = guarded_stack(16384), 0, 16384 }, fiber.uc_link = &outer;
    makecontext(&fiber, fill_fiber, 0), swapcontext(&outer, &fiber);
    return unused;
}

static void full_stacks(void)
{
    burn(1);
    on_thread(fill_thread, PTHREAD_STACK_MIN), on_thread(run_fiber, 1 << 20), run_fiber(NULL);
}

static void* small_signal_stack(void* unused)
{
    stack_t own = { guarded_stack(2048), 0, 2048 }, found;
    sigaltstack(&own, &found);
    printf("at first %d %zu,", found.ss_flags, found.ss_size);
    burn(60);
    sigaltstack(&(stack_t) { .ss_flags = SS_DISABLE }, &found);
    printf(" then %d %zu %d,", found.ss_flags, found.ss_size, found.ss_sp == own.ss_sp);
    sigaltstack(NULL, &found);
    printf(" at last %d %zu\n", found.ss_flags, found.ss_size);
    return unused;
}

static void small_signal_stacks(void) { small_signal_stack(NULL), on_thread(small_signal_stack, 1 << 20); }

/* What glibc does with the sampler's signal, and what the kernel does at exec */

static void* change_group(void* unused)
{
    for (int i = 0; i < 30; i++)
        burn(2), caught += setgid(getgid()) == 0;
    return unused;
}

static void groups(void)
{
    on_thread(change_group, 1 << 20);
    printf("%d calls\n", (int) caught);
}

static void children(void)
{
    char* arguments[] = { "true", NULL };
    int failures = 0, status;
    for (pid_t child, i = 0; i < 12; i++) {
        if (i % 2)
            burn(5), posix_spawnp(&child, "true", NULL, NULL, arguments, environ);
        else if (!fork())
            burn(10), execvp("true", arguments), _exit(1);
        failures += wait(&status) < 0 || status;
    }
    printf("%d failures\n", failures);
}

static void asks(void)
{
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction found = { 0 };
        const int result = sigaction(number, NULL, &found);
        printf("%d: %d %d %x\n", number, result, found.sa_handler == SIG_DFL, (unsigned) found.sa_flags);
    }
    printf("%d", signal(SIGINT, nothing) == SIG_DFL), printf("%d\n", signal(SIGINT, SIG_DFL) == nothing);
}

/* Ends */

static void raise_again(int number) { signal(number, SIG_DFL), raise(number); }
static void just_raise(int number) { raise(number); }
static void kill_and_leave(int number) { signal(number, SIG_DFL), kill(getpid(), number), _exit(3); }
static void call_abort(int number) { signal(SIGABRT, number ? SIG_DFL : SIG_IGN), abort(); }
static void leave(int number) { _exit(number); }
static void restore(int number) { signal(number, SIG_DFL); }
static void fault(void) { *(volatile int*) (intptr_t) (sink & 0) = 1; }
static void terminate(void) { raise(SIGTERM); }
static void by_user_signal(void) { raise(SIGUSR1); }
static void by_real_time_signal(void) { raise(SIGRTMIN + 2); }
static void by_exit(void) { _Exit(5); }
static void by_quick_exit(void) { quick_exit(5); }

static long descend(long depth)
{
    volatile char room[512] = { 0 };
    return depth < 0 ? 0 : descend(depth + 1) + room[depth % 512];
}

static void* fork_for_ever(void* unused)
{
    for (;; wait(NULL))
        if (!fork())
            _exit(0);
    return unused;
}

/* The signal comes inside malloc, whose locks the fork needs. */
static void beside_a_fork(void)
{
    pthread_t thread;
    sigprocmask(SIG_BLOCK, &all, NULL), pthread_create(&thread, NULL, fork_for_ever, NULL), sigprocmask(SIG_SETMASK, &none, NULL);
    for (ualarm(30000, 0);;)
        malloc_trim(0);
}

static void* overflow(void* unused) { return (char*) unused + descend(0); }
static void overflow_without_marks(void) { on_thread(overflow, 1 << 16); }

static void by_execl(void)
{
    printf("%d\n", execlp("no-such-program", "none", "1", "2", "3", "4", "5", "6", (char*) NULL) == -1 && errno == ENOENT);
    fflush(stdout);
    execle("/bin/sh", "sh", "-c", "echo $0 $* $V", "1", "2", "3", "4", (char*) NULL, (char*[]) { "V=5", NULL });
}

static void by_execvp(void) { execvp("echo", (char*[]) { "echo", "replaced", NULL }); }

#ifdef LINKED
static void flush_manager_and_leave(void)
{
    cali_ConfigManager manager;
    cali_ConfigManager_new(&manager), cali_ConfigManager_add(&manager, "runtime-report"), cali_ConfigManager_start(&manager);
    work("once");
    cali_ConfigManager_flush(&manager);
    _exit(0);
}
#endif

static const struct {
    const char* name;
    void (*run)(void);
    int signal, flags;
    void (*handler)(int);
} scenarios[] = {
    { .name = "blocked-waits", blocked_waits },
    { .name = "raw-blocked-waits", raw_blocked_waits },
    { .name = "urgent", urgent },
    { .name = "full-stacks", full_stacks },
    { .name = "small-signal-stacks", small_signal_stacks },
    { .name = "groups", groups },
    { .name = "children", children },
    { .name = "asks", asks },
    { "raise-again", fault, SIGSEGV, SA_NODEFER | SA_ONSTACK, raise_again },
    { "one-shot", terminate, SIGTERM, SA_NODEFER | SA_RESETHAND, just_raise },
    { "one-shot-user", by_user_signal, SIGUSR1, SA_RESETHAND, just_raise },
    { "kill-and-leave", terminate, SIGTERM, SA_NODEFER, kill_and_leave },
    { "abort-in-handler", fault, SIGSEGV, 0, call_abort },
    { "abort-again", abort, SIGABRT, 0, call_abort },
    { "leave-in-handler", fault, SIGSEGV, SA_ONSTACK, leave },
    { "fault-again", fault, SIGSEGV, 0, restore },
    { .name = "beside-a-fork", beside_a_fork },
    { "leave-beside-a-fork", beside_a_fork, SIGALRM, 0, leave },
    { .name = "user", by_user_signal },
    { .name = "real-time", by_real_time_signal },
    { .name = "overflow", overflow_without_marks },
    { .name = "_Exit", by_exit },
    { .name = "quick_exit", by_quick_exit },
    { .name = "execl", by_execl },
    { .name = "execvp", by_execvp },
#ifdef LINKED
    { .name = "flushed-manager", flush_manager_and_leave },
#endif
};

/* With a second argument, the scenario's handler is installed after the first mark. */
int main(int argc, char** argv)
{
    sigfillset(&all), sigemptyset(&none);
    setrlimit(RLIMIT_CORE, &(struct rlimit) { 0, 0 });
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name))
            continue;
        if (argc > 2)
            work("before");
        if (scenarios[i].signal)
            sigaction(scenarios[i].signal, &(struct sigaction) { .sa_handler = scenarios[i].handler, .sa_flags = scenarios[i].flags }, NULL);
        if (argc == 2)
            work("before");
        scenarios[i].run();
        return 0;
    }
    return 2;
}
