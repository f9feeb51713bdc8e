/* habits NAME [ARGUMENT]: ordinary things that programs do with their stacks, descriptors, threads and memory.
 * What each prints must not depend on the library. With UNMARKED it has no marks. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <link.h>
#include <linux/capability.h>
#include <locale.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef UNMARKED
#define BEGIN(name) ((void) (name))
#define END(name) ((void) (name))
#else
#include <caliper/cali-manager.h>
#include <caliper/cali.h>
#define BEGIN cali_begin_region
#define END cali_end_region
#endif

static const char *habit, *argument = "";

static int is(const char* text, const char* wanted) { return !strcmp(text, wanted); }

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void mark(const char* name, long count)
{
    while (count--)
        BEGIN(name), END(name);
}

static void mark_numbered(const char* stem, long number)
{
    char name[48];
    snprintf(name, sizeof name, "%s%ld", stem, number);
    mark(name, 1);
}

static pthread_t start(void* (*function)(void*))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    return thread;
}

static int status_of(pid_t child)
{
    int status;
    return waitpid(child, &status, 0) == child ? status : -1;
}

/* ---- Stacks ---- */

enum { SMALL = 16 << 10 };

/* The first marks, a wrong one, a manager's whole life, and then a way to leave. */
static void work_and_leave(void)
{
    mark("work", 3);
#ifndef UNMARKED
    END("never begun");
    cali_set_global_string_byname("global", "value");
    cali_ConfigManager manager;
    cali_ConfigManager_new(&manager);
    cali_ConfigManager_add(&manager, "runtime-report(output=stdout),spot(output=own.cali)");
    cali_ConfigManager_start(&manager);
    mark("managed", 1);
    cali_ConfigManager_flush(&manager);
    cali_ConfigManager_delete(&manager);
#endif
    if (is(argument, "_exit"))
        _exit(0);
    if (is(argument, "exec"))
        execl("/bin/true", "true", NULL);
    if (is(argument, "fork") && !fork())
        mark("child", 1);
    wait(NULL);
    exit(0);
}

static void* work_on_thread(void* unused) { return work_and_leave(), unused; }
static void work_in_handler(int number) { (void) number, work_and_leave(); }

/* With a page below it that cannot be used. */
static stack_t small_stack(void)
{
    char* const memory = mmap(NULL, SMALL + 65536, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + 65536, SMALL, PROT_READ | PROT_WRITE);
    return (stack_t) { .ss_sp = memory + 65536, .ss_size = SMALL };
}

static void small_thread(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL);
    if (!pthread_create(&thread, &attributes, work_on_thread, NULL))
        pthread_join(thread, NULL);
    exit(1);
}

static void small_fiber(void)
{
    static ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = small_stack();
    makecontext(&fiber, work_and_leave, 0);
    setcontext(&fiber);
}

static void small_signal_stack(void)
{
    const stack_t stack = small_stack();
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &(struct sigaction) { .sa_handler = work_in_handler, .sa_flags = SA_ONSTACK }, NULL);
    raise(SIGUSR1);
}

static void small_default_stacks(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL);
    pthread_setattr_default_np(&attributes);
    work_and_leave();
}

/* ---- Descriptors ---- */

static volatile int is_over;
static sem_t answered;

static void* mark_until_over(void* unused)
{
    while (!is_over) {
        mark("work", 20000);
#ifndef UNMARKED
        cali_flush(CALI_FLUSH_CLEAR_BUFFERS * is(argument, "clear"));
#endif
    }
    return unused;
}

/* Beside a thread that starts the library, marks and flushes. */
static void reopen_input(void)
{
    int number = 0;
    const pthread_t thread = start(mark_until_over);
    for (const double until = now() + 1.2; now() < until && !number;)
        close(0), number = open("/dev/null", O_RDONLY);
    is_over = 1;
    pthread_join(thread, NULL);
    printf("open gave %d\n", number);
}

static void count_descriptors(void)
{
    int count = 0;
    mark("work", 200000);
    for (int number = 0; number < 1024; number++)
        count += fcntl(number, F_GETFD) >= 0;
    printf("%d are open\n", count);
}

static void close_stdout(void)
{
    close(1);
    for (int step = 0; step < 200; step++)
        mark("work", 1000), printf("step %d, which nobody reads\n", step), fflush(stdout);
}

static void close_all(void)
{
    mark("work", 100000);
    for (int number = 0; number < 1024; number++)
        close(number);
    mark("work", 100000);
}

static void use_up_descriptors(void)
{
    mark("work", 1);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit) { 32, 32 });
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
    mark("work", 199999);
}

static void forbid_descriptors(void)
{
    struct rlimit limit;
    mark("work", 1);
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit) { 0, limit.rlim_max });
    mark("work", 199999);
}

/* Neither call needs the library's files to move. */
static void switch_without_descriptors(void)
{
    use_up_descriptors();
    (void) !seteuid(geteuid()), (void) !unshare(CLONE_NEWUTS);
}

static void close_streams(void)
{
    mark("work", 1);
    fclose(stdout), fclose(stderr);
}

/* Gets both streams' numbers for files of data, after the first mark or "before" it. */
static void reuse_streams(void)
{
    mark("work", !is(argument, "before"));
    fclose(stdout), fclose(stderr);
    dprintf(creat("one.dat", 0644), "1\n"), dprintf(creat("two.dat", 0644), "2\n");
    mark("work", 1);
    END("never begun");
}

static void redirect_first(void)
{
    if (freopen("log.txt", "w", stderr))
        mark("work", 1);
}

static void detach(void)
{
    mark("daemon", 1);
    close(1), close(2);
    while (access("stop", F_OK))
        usleep(10000);
}

static void become_daemon(void)
{
    mark("work", 1);
    if (!fork()) {
        if (is(argument, "exec"))
            execl("/proc/self/exe", "habits", "detach", NULL);
        detach();
    }
}

/* Its flush waits for a reader that never comes. */
static void flush_until_alarm(void)
{
    mark("work", 1);
    alarm(1);
#ifndef UNMARKED
    cali_flush(0);
#endif
}

/* ---- Threads ---- */

/* As setpriv does it. */
static void drop_privileges(void)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct sets[2];
    mark("work", 100000);
    prctl(PR_SET_KEEPCAPS, 1);
    printf("setresuid gave %d\n", setresuid(65534, 65534, 65534));
    syscall(SYS_capget, &header, sets);
    sets[0].effective = sets[0].permitted;
    syscall(SYS_capset, &header, sets);
    printf("setgroups gave %d\n", setgroups(0, NULL));
    printf("setgid gave %d\n", setgid(65534));
    memset(sets, 0, sizeof sets);
    syscall(SYS_capset, &header, sets);
    printf("setuid gave %d\n", setuid(0)), fflush(stdout);
    mark("work", 100000);
    raise(SIGTERM);
}

/* Each call finds the library's threads with other rights than its own, until a signal ends it. */
static void switch_users(void)
{
    timer_t timer;
    mark("work", 200000);
    const int number = is(argument, "kill") ? SIGKILL : SIGTERM;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent) { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = number }, &timer);
    timer_settime(timer, 0, &(struct itimerspec) { .it_value = { number == SIGKILL, 50000000 } }, NULL);
    for (int keeps = 1;; keeps = !keeps)
        prctl(PR_SET_KEEPCAPS, keeps), (void) !seteuid(geteuid());
}

/* After the first backup. */
static void give_up_rights(void)
{
    mark("work", 1);
    usleep(700000);
    (void) !setuid(65534);
    mark("work", 1);
}

static void enter_namespace(void)
{
    mark("work", 100000);
    printf("unshare gave %d\n", unshare(CLONE_NEWUSER)), fflush(stdout);
    mark("work", 100000);
    raise(SIGTERM);
}

static void* allocate_and_write(void* unused)
{
    static void* blocks[4096];
    for (long round = 0; !is_over; round++) {
        free(blocks[round % 4096]), blocks[round % 4096] = malloc(round % 512);
        mark_numbered("task", round % 50000);
    }
    return unused;
}

static void fork_without_handlers(void)
{
    int failures = 0;
    mark("work", 1);
    const pthread_t thread = start(allocate_and_write);
    for (int round = 0; round < 100; round++) {
        const pid_t child = syscall(SYS_fork);
        if (!child) {
            if (is(argument, "marks"))
                mark_numbered("child", round);
            _exit(write(open("/dev/null", O_WRONLY), "x", 1) != 1);
        }
        failures += status_of(child) != 0;
    }
    is_over = 1;
    pthread_join(thread, NULL);
    printf("%d failed\n", failures);
}

static int hold_loader(struct dl_phdr_info* object, size_t size, void* unused)
{
    (void) object, (void) size, (void) unused;
    return usleep(300), 1;
}

static void* use_loader(void* unused)
{
    while (!is_over)
        dl_iterate_phdr(hold_loader, NULL), usleep(100);
    return unused;
}

/* The children inherit the dynamic linker's lock. */
static void fork_beside_loader(void)
{
    int failures = 0;
    mark("work", 1);
    const pthread_t thread = start(use_loader);
    for (int round = 0; round < 20; round++) {
        const pid_t child = fork();
        if (!child)
            mark("child", 1), _exit(0);
        failures += status_of(child) != 0;
    }
    is_over = 1;
    pthread_join(thread, NULL);
    printf("%d failed\n", failures);
}

static void in_fork_handler(void)
{
    if (is(argument, "crash"))
        *(volatile int*) 0 = 0;
    if (is(argument, "signal"))
        raise(SIGSEGV);
    mark("handler", 1);
}

/* Its handler runs after the library's, which is registered later. */
static void fork_with_handler(void)
{
    pthread_atfork(in_fork_handler, NULL, NULL);
    mark("work", 1);
    if (!fork())
        _exit(0);
    wait(NULL);
}

static pthread_mutex_t programs_lock = PTHREAD_MUTEX_INITIALIZER;
static void take_programs_lock(void) { sem_post(&answered), pthread_mutex_lock(&programs_lock); }
static void* just_fork(void* unused) { return fork(), unused; }

/* It ends with the lock that another thread's fork is waiting for. */
static void end_beside_fork(void)
{
    sem_init(&answered, 0, 0);
    pthread_atfork(take_programs_lock, NULL, NULL);
    mark("work", 1);
    pthread_mutex_lock(&programs_lock);
    start(just_fork);
    sem_wait(&answered);
    if (is(argument, "crash"))
        *(volatile int*) 0 = 0;
    if (is(argument, "signal"))
        raise(SIGSEGV);
    _exit(0);
}

/* ---- The C library's state ---- */

static void set_time_zone(void)
{
    const time_t epoch = 0;
    struct tm local;
    mark("work", 1);
    setenv("TZ", "JST-9", 1);
    printf("hour %d, locale %s, random %d\n", localtime_r(&epoch, &local)->tm_hour, setlocale(LC_ALL, NULL), rand());
}

/* ---- Locks ---- */

static volatile int may_go_on;

static void suspend(int number)
{
    (void) number;
    for (sem_post(&answered); !may_go_on;)
        usleep(50);
    sem_post(&answered);
}

static void* mutate(void* unused)
{
    for (long round = 0; !is_over; round++)
        mark_numbered("task", round % (is(argument, "few") ? 3 : 200000));
    return unused;
}

/* As a garbage collector does. */
static void stop_the_world(void)
{
    sem_init(&answered, 0, 0);
    signal(SIGUSR1, suspend);
    const pthread_t thread = start(mutate);
    for (int round = 0; round < 200; round++) {
        usleep(100);
        may_go_on = 0, pthread_kill(thread, SIGUSR1), sem_wait(&answered);
        mark_numbered("collection", round);
        if (round % 10 == 0 && !fork())
            _exit(0);
        may_go_on = 1, sem_wait(&answered);
    }
    is_over = 1;
    pthread_join(thread, NULL);
}

static sigjmp_buf landing;
static void jump(int number) { siglongjmp(landing, number); }

__attribute__((noinline)) static void at_depth(int depth, void (*step)(void))
{
    volatile char frame[4096];
    frame[0] = 0;
    depth ? at_depth(depth - 1, step) : step();
    (void) frame[0];
}

static void attempt(void)
{
    for (long round = 0;; round++)
        is(argument, "new") ? mark_numbered("attempt", round) : mark("attempt", 1000);
}

static void work(void) { mark("work", 10); }

/* Leaves marks by a jump 100 times, and works after each: further up the stack or further down. */
static void time_out(void)
{
    static volatile int round;
    mark("start", 1);
    signal(SIGALRM, jump);
    if (sigsetjmp(landing, 1))
        at_depth(round % 2 * 8, work);
    if (round++ < 100)
        ualarm(300, 0), at_depth(4, attempt);
}

static void* time_out_and_wait(void* unused)
{
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    mark("work", 1000), mark("attempt", 1);
    signal(SIGALRM, jump);
    if (!sigsetjmp(landing, 1))
        ualarm(2000, 0), attempt();
    sem_post(&answered);
    pause();
    return unused;
}

/* The thread that jumps never marks again, and another ends the program. */
static void time_out_on_thread(void)
{
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    sem_init(&answered, 0, 0);
    start(time_out_and_wait);
    sem_wait(&answered);
}

/* ---- Memory ---- */

#ifndef UNMARKED
static void endless(void)
{
    const cali_id_t number = cali_create_attribute("number", CALI_TYPE_INT, CALI_ATTR_ASVALUE);
    char name[48];
    BEGIN("main");
    mark("work", 1);
    for (int round = 0; round < atoi(getenv("ROUNDS")); round++) {
        snprintf(name, sizeof name, "name%d", round);
        if (is(argument, "regions"))
            BEGIN(name), mark("inner", 1), cali_end(cali_region_attr_id);
        else if (is(argument, "depth"))
            BEGIN("deeper");
        else if (is(argument, "values"))
            cali_set_string_byname("request", name);
        else if (is(argument, "replaced"))
            BEGIN("old"), cali_set_string(cali_region_attr_id, name), cali_end(cali_region_attr_id);
        else if (is(argument, "attributes"))
            cali_begin_int_byname(name, round), cali_end_byname(name);
        else if (is(argument, "keys"))
            cali_set_int(number, round);
    }
    if (is(argument, "depth"))
        for (int round = 0; round < atoi(getenv("ROUNDS")); round++)
            END("deeper");
    if (is(argument, "values"))
        cali_end_byname("request");
    mark("work", 1);
    END("main");
}
#endif

static void use_up_memory(void)
{
    mark("work", 200000);
    setrlimit(RLIMIT_AS, &(struct rlimit) { 1 << 20, 1 << 20 });
    for (int round = 0; round < 100; round++)
        mark_numbered("late", round);
}

int main(int count, char** arguments)
{
    habit = arguments[1];
    argument = count > 2 ? arguments[2] : "";
#define HABIT(name) if (is(habit, #name)) return name(), 0
    HABIT(small_thread);
    HABIT(small_fiber);
    HABIT(small_signal_stack);
    HABIT(small_default_stacks);
    HABIT(forbid_descriptors);
    HABIT(switch_without_descriptors);
    HABIT(detach);
    HABIT(flush_until_alarm);
    HABIT(fork_beside_loader);
    HABIT(give_up_rights);
    HABIT(reopen_input);
    HABIT(count_descriptors);
    HABIT(close_stdout);
    HABIT(close_all);
    HABIT(use_up_descriptors);
    HABIT(close_streams);
    HABIT(reuse_streams);
    HABIT(redirect_first);
    HABIT(become_daemon);
    HABIT(drop_privileges);
    HABIT(switch_users);
    HABIT(enter_namespace);
    HABIT(fork_without_handlers);
    HABIT(fork_with_handler);
    HABIT(end_beside_fork);
    HABIT(set_time_zone);
    HABIT(stop_the_world);
    HABIT(time_out);
    HABIT(time_out_on_thread);
    HABIT(use_up_memory);
#ifndef UNMARKED
    HABIT(endless);
#endif
    return 2;
}
