/* Preloaded, it stands in for NTP: slew() changes the rate of the system's clocks, but not that of the CPU's counter. */
#define _GNU_SOURCE
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* From a time by the raw clock on, the others gain so much on it in each nanosecond. */
static struct change {
    int64_t since, gained;
    double rate;
} changes[8];
static _Atomic int latest;

static int64_t nanoseconds(clockid_t clock)
{
    struct timespec time;
    syscall(SYS_clock_gettime, clock, &time);
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}

static int64_t gain(int64_t now)
{
    const struct change* change = changes + latest;
    return change->gained + (int64_t) ((now - change->since) * change->rate);
}

void slew(double rate)
{
    const int64_t now = nanoseconds(CLOCK_MONOTONIC_RAW);
    changes[latest + 1] = (struct change) { now, gain(now), rate };
    latest++;
}

int clock_gettime(clockid_t clock, struct timespec* time)
{
    if (clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME && clock != CLOCK_REALTIME)
        return syscall(SYS_clock_gettime, clock, time);
    const int64_t now = nanoseconds(clock) + gain(nanoseconds(CLOCK_MONOTONIC_RAW));
    *time = (struct timespec) { now / 1000000000, now % 1000000000 };
    return 0;
}
