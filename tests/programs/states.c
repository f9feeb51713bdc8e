/* states SCENARIO: spends its time on known things. It prints PART=SECONDS for the parts of the elapsed time, by its own
   clock and the kernel's count of its time in the run queue. */
#define _GNU_SOURCE
#include <caliper/cali.h>

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define REQUIRE(condition) ((condition) ? (void) 0 : (perror(#condition), exit(1)))

static volatile long sink;
static double        compute, io, blocked, waiting_for_cpu;
static _Alignas(4096) char bytes[1 << 16];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static double queued(void)
{
    double nanoseconds = 0;
    FILE*  file        = fopen("/proc/thread-self/schedstat", "r");
    REQUIRE(file && fscanf(file, "%*f %lf", &nanoseconds) == 1 && !fclose(file));
    return nanoseconds * 1e-9;
}

#define COUNT(part, ...) \
    do { \
        const double before = queued(), start = now(); \
        __VA_ARGS__; \
        const double waited = queued() - before; \
        part += now() - start - waited, waiting_for_cpu += waited; \
    } while (0)
#define FOR(seconds) for (const double end = now() + (seconds); now() < end;)

APART static void spin(double seconds)
{
    FOR(seconds)
        for (int i = 0; i < 10000; i++)
            sink = sink + i;
}

APART static void sync_often(double seconds)
{
    const int file = creat("synced", 0644);
    FOR(seconds) REQUIRE(pwrite(file, bytes, 512, 0) == 512 && !fsync(file));
    close(file);
}

static void sleeps(void)
{
    COUNT(compute, spin(0.3));
    COUNT(blocked, usleep(300000));
}

static void* work(void* unused)
{
    COUNT(compute, spin(0.3));
    COUNT(io, sync_often(0.3));
    return unused;
}

static void joins(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, work, NULL) && !pthread_join(thread, NULL));
    COUNT(blocked, usleep(200000));
}

static void in_team(void)
{
    COUNT(compute, _Pragma("omp parallel num_threads(2)") spin(0.3));
    COUNT(io, sync_often(0.4));
}

static void syncs(void) { COUNT(io, sync_often(0.6)); }

/* Some file systems refuse the flag, and the time is then that of copying. */
static void reads_directly(void)
{
    const int file = open("direct", O_RDWR | O_CREAT, 0644);
    COUNT(io, REQUIRE(write(file, bytes, sizeof bytes) > 0 && !fsync(file)));
    fcntl(file, F_SETFL, O_DIRECT);
    COUNT(io, FOR(0.6) REQUIRE(pread(file, bytes, sizeof bytes, 0) > 0));
}

static void faults(void)
{
    const int file = open("mapped", O_RDWR | O_CREAT, 0644);
    COUNT(io, REQUIRE(write(file, bytes, sizeof bytes) > 0 && !fsync(file)));
    volatile char* page = mmap(NULL, sizeof bytes, PROT_READ, MAP_SHARED, file, 0);
    COUNT(io, FOR(0.6) madvise((char*) page, sizeof bytes, MADV_DONTNEED), posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED), sink = *page);
}

static void prints(void)
{
    FILE* file = fopen("printed", "w");
    COUNT(compute, FOR(0.3) for (int i = 0; i < 100; i++) fprintf(file, "%.17g\n", 1e-300 / (i + 3)));
    COUNT(io, FOR(0.3) rewind(file), fwrite(bytes, 1, sizeof bytes, file));
}

/* A child that the library does not know of, and that lives as long as this process. */
static int in_child(void)
{
    const int is_child = !_Fork();
    if (is_child)
        prctl(PR_SET_PDEATHSIG, SIGKILL), alarm(30);
    return is_child;
}

static void pipes(void)
{
    REQUIRE(!mkfifo("fifo", 0644));
    if (in_child()) {
        usleep(300000);
        const int end = open("fifo", O_WRONLY);
        usleep(300000);
        _exit(write(end, bytes, 1));
    }
    COUNT(blocked, REQUIRE(read(open("fifo", O_RDONLY), bytes, 1) == 1));
}

static void share_a_cpu(int children)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    while (children--)
        if (in_child())
            for (;;)
                sink = sink + 1;
}

static void shares(void)
{
    share_a_cpu(1);
    COUNT(compute, spin(0.6));
}

static void yields(void)
{
    COUNT(compute, FOR(0.3) sched_yield());
    share_a_cpu(1);
    COUNT(compute, FOR(0.3) sched_yield());
}

/* With this policy a thread that wakes does not preempt the one that runs. */
static void wakes_late(void)
{
    share_a_cpu(2);
    REQUIRE(!sched_setscheduler(0, SCHED_BATCH, &(struct sched_param) { 0 }));
    COUNT(blocked, FOR(1) usleep(1000));
}

static void pauses(void)
{
    COUNT(compute, spin(0.2));
    cali_pause(), spin(0.15), usleep(150000), cali_resume();
    COUNT(blocked, usleep(200000));
    cali_pause(), usleep(100000);
}

static void clears(void)
{
    spin(0.2);
    cali_flush(CALI_FLUSH_CLEAR_BUFFERS);
    COUNT(blocked, usleep(200000));
}

static void stall(void) { usleep(40000); }

/* The child prints, and only it writes. It is held up before the library's handler for the fork. */
static void forks(void)
{
    spin(0.2);
    if (fork())
        wait(NULL), syscall(SYS_exit_group, 0);
    cali_init();
    sleeps();
}

int main(int argc, char** argv)
{
    if (!strcmp(argv[argc - 1], "starts_late"))
        sleeps();
    if (!strcmp(argv[argc - 1], "forks"))
        pthread_atfork(NULL, NULL, stall);
    cali_init();
#define SCENARIO(name) if (!strcmp(argv[argc - 1], #name)) name()
    SCENARIO(sleeps);
    SCENARIO(joins);
    SCENARIO(in_team);
    SCENARIO(syncs);
    SCENARIO(reads_directly);
    SCENARIO(faults);
    SCENARIO(prints);
    SCENARIO(pipes);
    SCENARIO(shares);
    SCENARIO(yields);
    SCENARIO(wakes_late);
    SCENARIO(pauses);
    SCENARIO(clears);
    SCENARIO(forks);
    printf("compute=%f io=%f blocked=%f waiting_for_cpu=%f\n", compute, io, blocked, waiting_for_cpu);
}
