/* A program that stands in for Linux on an Intel CPU: it serves perf_event_open itself, and prints each event's fields.

   Each argument NAME=DATA_SRC is a region with one sample of the last event. As in Linux, precise samples wait in the
   CPU's buffer, here until the region "later", unless the event has a frequency or asks to be woken after some samples.
   With $NEEDS_AUX, the data_src of loads needs mem-loads-aux in the group, as on Sapphire Rapids. */
#define _GNU_SOURCE
#include <caliper/cali.h>

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static struct perf_event_attr last;
static struct perf_event_mmap_page* ring;
static int has_aux;

static long open_event(const struct perf_event_attr* event, int leader)
{
    has_aux = (leader >= 0 && has_aux) || (event->config & 0xffff) == 0x8203;
    if (getenv("NEEDS_AUX") && (event->sample_type & PERF_SAMPLE_DATA_SRC) && !has_aux)
        return errno = ENODATA, -1;
    const int file = memfd_create("ring", 0);
    assert(!ftruncate(file, 2 << 20));
    ring = mmap(NULL, 2 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    last = *event;
    return file;
}

long syscall(long number, ...)
{
    static long (*real)(long, ...);
    long a[6];
    va_list list;
    va_start(list, number);
    for (int position = 0; position < 6; position++)
        a[position] = va_arg(list, long);
    va_end(list);
    if (number == SYS_perf_event_open)
        return open_event((struct perf_event_attr*) a[0], (int) a[3]);
    if (!real)
        real = (long (*)(long, ...)) dlsym(RTLD_NEXT, "syscall");
    return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

int main(int argc, char** argv)
{
    CALI_MARK_BEGIN("first");
    CALI_MARK_END("first");
    if (!ring)
        return 0;
    printf("config1=%llu period=%llu freq=%d precise=%d\n", last.config1, last.sample_period, last.freq, last.precise_ip);
    const int waits = last.precise_ip && !last.freq && (!last.wakeup_events || last.watermark);
    __u64 *const start = (__u64*) ((char*) ring + getpagesize()), *next = start;
    for (char** word = argv + 1; word < argv + argc; word++) {
        const char* name = strsep(word, "=");
        const int has_time = !!(last.sample_type & PERF_SAMPLE_TIME);
        struct timespec now;
        CALI_MARK_BEGIN(name);
        clock_gettime(CLOCK_MONOTONIC, &now);
        memcpy(next++, &(struct perf_event_header) { PERF_RECORD_SAMPLE, 0, 16 + 8 * has_time }, 8);
        if (has_time)
            *next++ = now.tv_sec * 1000000000ull + now.tv_nsec;
        *next++ = strtoull(*word, NULL, 0);
        if (!waits)
            __atomic_store_n(&ring->data_head, 8 * (next - start), __ATOMIC_RELEASE);
        CALI_MARK_END(name);
    }
    CALI_MARK_BEGIN("later");
    __atomic_store_n(&ring->data_head, 8 * (next - start), __ATOMIC_RELEASE);
    CALI_MARK_END("later");
    return 0;
}
