/* coarse_clock nested|left-open: marks in one tick of the clock, as a timer of 25 MHz gives them. With
   CALI_CLOCK=monotonic the library takes clock_gettime, and that stands still between two calls of tick(). */
#define _GNU_SOURCE
#include <caliper/cali.h>

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static _Thread_local struct timespec frozen;

int clock_gettime(clockid_t clock, struct timespec* time)
{
    if (clock != CLOCK_MONOTONIC || !(frozen.tv_sec || frozen.tv_nsec))
        return (int) syscall(SYS_clock_gettime, clock, time);
    *time = frozen;
    return 0;
}

static void tick(void)
{
    usleep(100);
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &frozen);
}

static void nested(void)
{
    CALI_MARK_BEGIN("outer");
    CALI_MARK_LOOP_BEGIN(loop, "middle");
    CALI_MARK_BEGIN("inner");
    tick();
    CALI_MARK_END("inner");
    CALI_MARK_BEGIN("instant");
    CALI_MARK_END("instant");
    CALI_MARK_LOOP_END(loop);
    CALI_MARK_END("outer");
    tick();
}

static void left_open(void)
{
    CALI_MARK_LOOP_BEGIN(loop, "steps");
    CALI_MARK_ITERATION_BEGIN(loop, 3);
    CALI_MARK_BEGIN("solve");
}

int main(int argc, char** argv)
{
    cali_init();
    tick();
    if (argc > 1 && !strcmp(argv[1], "nested"))
        nested(), nested();
    else
        left_open();
    frozen = (struct timespec) { 0, 0 };
}
