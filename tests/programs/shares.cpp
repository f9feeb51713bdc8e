// shares SCENARIO: spends known times in known functions. -DPLUGIN builds ./plugin.so.
#include <dlfcn.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <string>
#include <thread>

static volatile unsigned long sink;

static double cpu_seconds()
{
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

#define SPIN(seconds) for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) for (int i = 0; i < 200000; i++) sink = sink + i

#ifdef PLUGIN
extern "C" void in_plugin() { SPIN(0.15); }
#else
#include <caliper/cali.h>

#define APART __attribute__((noinline))

namespace physics {
APART void heavy(int) { SPIN(0.3); }
APART void light() { SPIN(0.1); }
APART void nap() { usleep(200000); sink = 0; }
__attribute__((always_inline)) inline void folded() { SPIN(0.15); }
APART void unmarked() { SPIN(0.2); }
APART void host() { folded(); }
}

APART void dive(int depth)
{
    depth ? dive(depth - 1) : physics::light();
    sink = 0;
}

static void in_handler(int) { dive(0); sink = 0; }

// Each waits for 40 ms, and would fail if a handler ran meanwhile.
static int waits()
{
    timespec time = { 0, 40000000 }, until;
    timeval brief = { 0, 40000 };
    epoll_event event;
    sem_t never;
    sigset_t none;
    sigemptyset(&none);
    sem_init(&never, 0, 0);
    int failures = (nanosleep(&time, nullptr) != 0) + (poll(nullptr, 0, 40) != 0) + (select(0, nullptr, nullptr, nullptr, &brief) != 0);
    failures += (epoll_wait(epoll_create(1), &event, 1, 40) != 0) + (sigtimedwait(&none, nullptr, &time) < 0 && errno != EAGAIN);
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + time.tv_nsec) / 1000000000;
    until.tv_nsec = (until.tv_nsec + time.tv_nsec) % 1000000000;
    failures += sem_timedwait(&never, &until) < 0 && errno != ETIMEDOUT;
    for (int round = 0; round < 1000; round++) {
        for (int i = 0; i < 100000; i++)
            sink = sink + i;
        failures += usleep(100) != 0;
    }
    return failures;
}

int main(int, char** argv)
{
    const std::string scenario = argv[1];
    cali_init();
    if (scenario == "regions") {
        CALI_WRAP_STATEMENT("heavy", physics::heavy(0));
        CALI_WRAP_STATEMENT("light", physics::light());
        CALI_WRAP_STATEMENT("nap", physics::nap());
    } else if (scenario == "thread") {
        std::thread(physics::unmarked).join();
    } else if (scenario == "inline") {
        physics::host();
    } else if (scenario == "deep") {
        dive(40);
    } else if (scenario == "handler") {
        signal(SIGUSR1, in_handler);
        raise(SIGUSR1);
    } else if (scenario == "plugin") {
        void* plugin = dlopen("./plugin.so", RTLD_NOW);
        reinterpret_cast<void (*)()>(dlsym(plugin, "in_plugin"))();
        dlclose(plugin);
        dlopen("libresolv.so.2", RTLD_NOW);
    } else if (scenario == "grow") {
        usleep(100000);
        void* pages = mmap(nullptr, 64 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        CALI_WRAP_STATEMENT("full", usleep(100000));
        munmap(pages, 64 << 20);
        usleep(100000);
    } else {
        return waits();
    }
    return 0;
}
#endif
