/* services SHAPE COUNT: does something COUNT times, and prints the nanoseconds that it took each time.
   SHAPE is one of:
     heap    a malloc and a free
     read    a read of one byte
     fputc   a byte to a stream with a buffer
     marks   a begin and an end
     stolen  a reading of the clock, 20 calls deep, but it prints the nanoseconds of each second in which the thread was kept from it */
#include <caliper/cali.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void* volatile block;
static volatile double sink;
static double stolen;

static double now_ns(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

/* Adds up the gaps between readings of the clock, other than the long ones in which something else had the CPU. */
static void watch_the_clock(long count)
{
    double last = now_ns();
    for (long i = 0; i < count; i++) {
        const double now = now_ns(), gap = now - last;
        stolen += gap > 300 && gap < 200000 ? gap : 0;
        last = now;
    }
}

__attribute__((noinline)) static void dive(int depth, long count)
{
    depth ? dive(depth - 1, count) : watch_the_clock(count);
    sink = 0;
}

int main(int argc, char** argv)
{
    if (argc != 3)
        return 2;
    const char* shape = argv[1];
    const long count = atol(argv[2]);
    const int zero = open("/dev/zero", O_RDONLY);
    FILE* null = fopen("/dev/null", "w");
    char byte;

    CALI_MARK_BEGIN("main");
    const double start = now_ns();
    if (!strcmp(shape, "heap"))
        for (long i = 0; i < count; i++)
            free(block = malloc(64 + i % 256));
    else if (!strcmp(shape, "read"))
        for (long i = 0; i < count && read(zero, &byte, 1) == 1;)
            i++;
    else if (!strcmp(shape, "fputc"))
        for (long i = 0; i < count; i++)
            fputc('x', null);
    else if (!strcmp(shape, "marks"))
        for (long i = 0; i < count; i++)
            CALI_MARK_BEGIN("step"), CALI_MARK_END("step");
    else if (!strcmp(shape, "stolen"))
        dive(20, count);
    else
        return 2;
    const double elapsed = now_ns() - start;
    CALI_MARK_END("main");

    printf("%.5f\n", strcmp(shape, "stolen") ? elapsed / count : stolen / elapsed * 1e9);
    return 0;
}
