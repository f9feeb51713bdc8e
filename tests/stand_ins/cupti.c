/* A stand-in for CUPTI, together with the CUDA runtime that reports to it. A record gets its place in a buffer at the
   launch, and its times at the end. With STAND_IN_RECORDS_LATE in the environment, it gets both at a flush.
   STAND_IN_CUPTI_VERSION is what cuptiGetVersion gives. */
#define _GNU_SOURCE
#include "cuda_calls.h"
#include "cupti_abi.h"
#include "device.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef void callback_function(void*, int, uint32_t, const void*);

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
static uint64_t (*other_clock)(void);
static int domains[STATE + 1], kinds[PEER_COPY + 1], is_shut_down;
static struct buffer* newest;
static struct job* unrecorded;
static size_t dropped;
static atomic_uint correlations;

int cuptiGetVersion(uint32_t* version)
{
    const char* given = getenv("STAND_IN_CUPTI_VERSION");
    *version = given ? atoi(given) : 130500;
    return 0;
}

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

int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void))
{
    other_clock = clock;
    return 0;
}

int cuptiActivityEnable(int kind)
{
    kinds[kind] = 1;
    return 0;
}

int cuptiActivityDisable(int kind)
{
    kinds[kind] = 0;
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
        /* Times are converted only now. Another clock runs a whole number of times as fast as the device's. */
        for (size_t index = 0, rate = other_clock ? (other_clock() + start / 2) / start : 1; rate != 1 && index < buffer->count; index++)
            buffer->records[index].copy.start *= rate, buffer->records[index].copy.end *= rate;
        complete(NULL, 0, buffer->records, buffer->size, buffer->count * sizeof(union record));
        device_count_handling(start);
        buffer->records = NULL, *link = buffer->older;
    }
}

static void reserve(struct job* job);

int cuptiActivityFlushAll(uint32_t flags)
{
    if (is_shut_down)
        abort();
    pthread_mutex_lock(&device_lock);
    for (struct job* job; (job = unrecorded); unrecorded = job->next, free(job)) {
        reserve(job);
        if (job->record)
            vendor_completes(job);
    }
    deliver(&newest, flags & FORCED);
    pthread_mutex_unlock(&device_lock);
    return 0;
}

void cuda_flush(void)
{
    cuptiActivityFlushAll(0);
}

void cuda_fail(void)
{
    cuda_flush();
    kinds[KERNEL] = kinds[COPY] = 0;
    if (domains[STATE])
        callback(NULL, STATE, FATAL_ERROR, &(struct state_data) { NO_RIGHTS, "made up" });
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
    } else if (!buffer && getenv("STAND_IN_RECORDS_LATE")) {
        struct job* copy = malloc(sizeof *copy);
        *copy = *job, copy->next = unrecorded, unrecorded = copy;
    }
}

static void reserve(struct job* job)
{
    if (!newest || (newest->count + 1) * sizeof(union record) > newest->size) {
        struct buffer fresh = { .older = newest };
        request(&fresh.records, &fresh.size, &(size_t) { 0 });
        uint32_t version;
        if (!fresh.records && !cuptiGetVersion(&version) && version < TAKES_REFUSAL)
            abort();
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

/* A call to the runtime makes one to the driver, with the same id. With a negative count it waits for the device. */
static void call(const char* of_runtime, const char* of_driver, struct job* jobs, const uint64_t* microseconds, int count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint64_t kept[RUNTIME + 1] = { 1, 1, 1 };
    const uint32_t correlation = ++correlations;
    for (int step = 0; step < 4; step++) {
        const int domain = step % 3 ? DRIVER : RUNTIME;
        const struct callback_data data = { .site = step < 2 ? ENTER : EXIT, domain == DRIVER ? of_driver : of_runtime,
            .kept = kept + domain, correlation };
        if (domains[domain] && data.function)
            callback(NULL, domain, 1, &data);
        if (step != 1)
            continue;
        pthread_once(&once, start_runtime);
        if (count < 0)
            device_wait();
        for (int index = 0; index < count; index++) {
            jobs[index].correlation = correlation;
            pthread_mutex_lock(&device_lock);
            if (kinds[jobs[index].symbol ? KERNEL : COPY] && !getenv("STAND_IN_RECORDS_LATE"))
                reserve(jobs + index);
            pthread_mutex_unlock(&device_lock);
            device_submit(jobs[index], microseconds[index]);
        }
    }
}

void cuda_call(const char* of_runtime, const char* of_driver, const struct cuda_work* work, int count)
{
    struct job jobs[count + 1];
    uint64_t microseconds[count + 1];
    for (int index = 0; index < count; index++, work++) {
        jobs[index] = (struct job) { .symbol = work->symbol, .queue = work->queue, .is_to_device = 1, .width = work->width, .bytes = work->width };
        microseconds[index] = work->microseconds;
    }
    call(of_runtime, of_driver, jobs, microseconds, count);
}

void gpu_launch(const char* symbol, int queue, uint64_t microseconds, uint32_t width)
{
    call("cudaLaunchKernel", "cuLaunchKernel", &(struct job) { .symbol = symbol, .queue = queue, .width = width }, &microseconds, 1);
}

void gpu_copy(int is_to_device, uint64_t bytes, uint64_t microseconds)
{
    call("cudaMemcpyAsync", "cuMemcpyAsync", &(struct job) { .is_to_device = is_to_device, .bytes = bytes }, &microseconds, 1);
}

void gpu_synchronize(void)
{
    call("cudaDeviceSynchronize", "cuCtxSynchronize", NULL, NULL, -1);
}
