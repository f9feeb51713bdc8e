/* The SDK's buffer of kernels and copies. Work gets the id of the innermost traced call. */
#define _GNU_SOURCE
#include "sdk.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

typedef void buffer_function(uint64_t, uint64_t, struct header**, size_t, void*, uint64_t);
typedef int request_function(uint64_t, uint64_t, int, int, uint64_t, uint64_t*, void*);

enum { BUFFER = 99, MOST_RECORDS = 1 << 14 };

static uint64_t buffered[KERNEL + 1], dropped;
static request_function* request;
static struct {
    buffer_function* function;
    size_t watermark, count;
    atomic_int is_wanted;
    struct header headers[MOST_RECORDS], *pointers[MOST_RECORDS];
    union { struct kernel_record kernel; struct copy_record copy; } records[MOST_RECORDS];
} buffer;

int rocprofiler_create_buffer(uint64_t context, size_t size, size_t watermark, int policy, buffer_function* function, void* data, uint64_t* id)
{
    buffer.function = function, buffer.watermark = watermark, *id = BUFFER;
    return context && watermark <= size && size <= sizeof buffer.records && policy == LOSSLESS && !data ? OK : FAILED;
}

int rocprofiler_configure_buffer_tracing_service(uint64_t context, int kind, const int* operations, size_t count, uint64_t id)
{
    buffered[kind] = context;
    return is_initializing && !operations && !count && id == BUFFER ? OK : FAILED;
}

int rocprofiler_configure_external_correlation_id_request_service(uint64_t context, const int* kinds, size_t count, request_function* function)
{
    request = function;
    return count == 2 && buffered[kinds[0]] == context && buffered[kinds[1]] == context ? OK : FAILED;
}

static void deliver(void)
{
    const uint64_t start = device_time();
    if (buffer.count)
        buffer.function(buffered[KERNEL], BUFFER, buffer.pointers, buffer.count, NULL, dropped);
    device_count_handling(start);
    buffer.count = 0;
}

int rocprofiler_flush_buffer(uint64_t id)
{
    if (is_finalized || id != BUFFER)
        abort();
    for (buffer.is_wanted = 1; buffer.is_wanted;)
        usleep(100);
    return OK;
}

void on_idle(void)
{
    if (buffer.is_wanted)
        deliver(), buffer.is_wanted = 0;
}

void trace_work(struct job* job)
{
    static atomic_ulong dispatches;
    const int kind = job->symbol ? KERNEL : COPY;
    struct session* session = job->record = calloc(1, sizeof *session);
    job->correlation = correlation_id(), job->thread = gettid();
    if ((session->is_traced = is_started[buffered[kind]]))
        request(job->thread, buffered[kind], kind, 1, job->correlation, &job->external, NULL);
    if (job->symbol) {
        session->kernel = kernel_id(job->symbol), session->dispatch = ++dispatches;
        start_counting(session);
    }
}

static void add_record(const struct job* job, const struct session* session)
{
    const int kind = job->symbol ? KERNEL : COPY;
    const uint64_t agent = DEVICE + (job->queue == 2 && has_two_gpus);
    __auto_type record = buffer.records + buffer.count;
    if (job->symbol)
        record->kernel = (struct kernel_record) { sizeof record->kernel, kind, 2, job->correlation, job->external, job->thread,
            job->start, job->end, 128, agent, job->queue, session->kernel, session->dispatch, 16, 512, { job->width, 1, 1 },
            { 4 * job->width, 2, 1 }, { 0 } };
    else
        record->copy = (struct copy_record) { .size = sizeof record->copy, kind, job->is_to_device ? TO_DEVICE : TO_HOST,
            job->correlation, job->external, job->thread, job->start, job->end, job->is_to_device ? DEVICE : HOST,
            job->is_to_device ? HOST : DEVICE, .bytes = job->bytes };
    buffer.headers[buffer.count] = (struct header) { TRACING, kind, record };
    buffer.pointers[buffer.count] = buffer.headers + buffer.count;
    if (++buffer.count * sizeof *record >= buffer.watermark)
        deliver();
}

void on_completion(const struct job* job)
{
    struct session* session = job->record;
    if (!is_finalized && session->is_traced && !(device_drops_record() && ++dropped))
        add_record(job, session);
    if (!is_finalized && session->config)
        end_counting(session);
    free(session);
}
