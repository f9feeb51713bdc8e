/* A stand-in for CUPTI, together with the CUDA runtime that reports to it. A record gets its place in a buffer at the
   launch, and its times at the end. */
#define _GNU_SOURCE
#include "cupti_abi.h"
#include "device.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef void callback_function(void*, int, uint32_t, const struct callback_data*);

union record {
    struct kernel_record kernel;
    struct copy_record copy;
};

struct buffer {
    union record* records;
    size_t size, count, incomplete;
    struct buffer* older;
};

const clockid_t vendor_clock = CLOCK_REALTIME;

static callback_function* callback;
static void (*request)(union record**, size_t*, size_t*);
static void (*complete)(void*, uint32_t, union record*, size_t, size_t);
static int domains[RUNTIME + 1], kinds[PEER_COPY + 1], is_shut_down;
static struct buffer* newest;
static size_t dropped;
static atomic_uint correlations;

int cuptiSubscribe(void** subscriber, callback_function* function)
{
    if (getenv("STAND_IN_HAS_NO_GPU"))
        return NOT_INITIALIZED;
    return callback ? TAKEN : (*subscriber = &callback, callback = function, 0);
}

int cuptiEnableDomain(uint32_t enable, void* subscriber, int domain)
{
    domains[domain] = enable;
    return subscriber != &callback;
}

int cuptiActivityRegisterCallbacks(__typeof__(request) requesting, __typeof__(complete) completing)
{
    request = requesting, complete = completing;
    return 0;
}

int cuptiActivityEnable(int kind)
{
    kinds[kind] = 1;
    return 0;
}

int cuptiActivityGetNextRecord(union record* records, size_t filled, union record** record)
{
    *record = *record ? *record + 1 : records;
    if (*record >= records + filled / sizeof *records)
        return NO_MORE;
    return !(*record)->copy.end && getenv("STAND_IN_REFUSES_INCOMPLETE") ? INCOMPLETE : 0;
}

/* The tool asks while it is given a buffer. */
int cuptiActivityGetNumDroppedRecords(void* context, uint32_t stream, size_t* count)
{
    *count = dropped, dropped = 0;
    return context || stream;
}

int cuptiGetTimestamp(uint64_t* time)
{
    *time = device_time();
    return 0;
}

/* Newer buffers come first. */
static void deliver(struct buffer** link, int is_forced)
{
    for (struct buffer* buffer; (buffer = *link);) {
        if (buffer->incomplete && !is_forced) {
            link = &buffer->older;
            continue;
        }
        const uint64_t start = device_time();
        complete(NULL, 0, buffer->records, buffer->size, buffer->count * sizeof(union record));
        device_count_handling(start);
        buffer->records = NULL, *link = buffer->older;
    }
}

int cuptiActivityFlushAll(uint32_t flags)
{
    if (is_shut_down)
        abort();
    pthread_mutex_lock(&device_lock);
    deliver(&newest, flags & FORCED);
    pthread_mutex_unlock(&device_lock);
    return 0;
}

void vendor_is_idle(void)
{
    if (newest)
        deliver(&newest->older, 0);
}

void vendor_completes(const struct job* job)
{
    struct buffer* buffer = job->record;
    if (buffer && buffer->records) {
        /* Both kinds of record have their times there. */
        struct copy_record* record = &buffer->records[job->external].copy;
        record->start = job->start, record->end = job->end, buffer->incomplete--;
    }
}

static void reserve(struct job* job)
{
    if (!newest || (newest->count + 1) * sizeof(union record) > newest->size) {
        struct buffer fresh = { .older = newest };
        request(&fresh.records, &fresh.size, &(size_t) { 0 });
        if (!fresh.records && ++dropped)
            return;
        *(newest = malloc(sizeof fresh)) = fresh;
    }
    if (device_drops_record() && ++dropped)
        return;
    job->record = newest, job->external = newest->count++, newest->incomplete++;
    union record* record = newest->records + job->external;
    if (job->symbol)
        record->kernel = (struct kernel_record) { .kind = KERNEL, .stream = 12 + job->queue, .grid_x = 4, 2, 1, job->width, 1, 1,
            500, 12, 16, .correlation = job->correlation, .name = job->symbol };
    else
        record->copy = (struct copy_record) { COPY, job->is_to_device ? TO_DEVICE : TO_HOST, job->bytes, .stream = 7,
            .correlation = job->correlation };
}

static void shut_down(void)
{
    is_shut_down = 1;
}

static void start_runtime(void)
{
    atexit(shut_down);
}

/* A call to the runtime makes one to the driver, with the same id. Without a job it waits for the device. */
static void call(const char* of_runtime, const char* of_driver, struct job* job, uint64_t microseconds)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint64_t kept[RUNTIME + 1] = { 1, 1, 1 };
    const uint32_t correlation = ++correlations;
    for (int step = 0; step < 4; step++) {
        const int domain = step % 3 ? DRIVER : RUNTIME;
        const struct callback_data data = { .site = step < 2 ? ENTER : EXIT, domain == DRIVER ? of_driver : of_runtime,
            .kept = kept + domain, correlation };
        if (domains[domain])
            callback(NULL, domain, 1, &data);
        if (step != 1)
            continue;
        pthread_once(&once, start_runtime);
        if (!job) {
            device_wait();
            continue;
        }
        job->correlation = correlation;
        pthread_mutex_lock(&device_lock);
        if (kinds[job->symbol ? KERNEL : COPY])
            reserve(job);
        pthread_mutex_unlock(&device_lock);
        device_submit(*job, microseconds);
    }
}

void gpu_launch(const char* symbol, int queue, uint64_t microseconds, uint32_t width)
{
    call("cudaLaunchKernel", "cuLaunchKernel", &(struct job) { .symbol = symbol, .queue = queue, .width = width }, microseconds);
}

void gpu_copy(int is_to_device, uint64_t bytes, uint64_t microseconds)
{
    call("cudaMemcpyAsync", "cuMemcpyAsync", &(struct job) { .is_to_device = is_to_device, .bytes = bytes }, microseconds);
}

void gpu_synchronize(void)
{
    call("cudaDeviceSynchronize", "cuCtxSynchronize", NULL, 0);
}
