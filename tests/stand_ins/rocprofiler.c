/* A stand-in for rocprofiler-sdk, together with the HIP runtime and ROCTx that report to it. */
#define _GNU_SOURCE
#include "device.h"
#include "rocprofiler_abi.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void callback_function(struct callback_record, uint64_t*, void*);
typedef void buffer_function(uint64_t, uint64_t, struct header**, size_t, void*, uint64_t);
typedef int request_function(uint64_t, uint64_t, int, int, uint64_t, uint64_t*, void*);

enum { OK, FAILED, LOCKED = 16, HOST = 7000, DEVICE, MOST_RECORDS = 1 << 14 };

const clockid_t vendor_clock = CLOCK_BOOTTIME;

static struct tool* tool;
static int is_initializing, is_finalized, has_runtime_started, is_too_late, is_started[32];
static uint64_t contexts, buffered[KERNEL + 1], dispatches, dropped;
static atomic_ulong correlations;
static _Thread_local uint64_t correlation;
static struct { uint64_t context; callback_function* function; } callbacks[CODE_OBJECT + 1];
static request_function* request;
static struct {
    buffer_function* function;
    size_t watermark, count;
    atomic_int is_wanted;
    struct header headers[MOST_RECORDS], *pointers[MOST_RECORDS];
    union { struct kernel_record kernel; struct copy_record copy; } records[MOST_RECORDS];
} buffer;

/* The numbers of operations differ between the generations. */
enum { FIRST_OPERATION = SDK_VERSION / 100 };
static const char* const names[] = { "hipLaunchKernel", "hipMemcpyAsync", "hipDeviceSynchronize", "__hipRegisterFatBinary",
    "hsa_init", "hsa_amd_memory_pool_allocate", "hsa_ext_image_create", "hsa_ext_program_create", "roctxRangePushA",
    "roctxRangePop", "roctxMarkA", "roctxRangeStartA", "roctxRangeStop", "roctxProfilerPause", "roctxProfilerResume" };

static void finalize(void)
{
    if (!getenv("STAND_IN_DOES_NOT_WAIT"))
        device_wait();
    tool->finalize(tool->data);
    is_finalized = 1;
}

int rocprofiler_force_configure(struct tool* configure(uint32_t, const char*, uint32_t, struct client*))
{
    struct client client = { .handle = 5 };
    if (tool)
        return LOCKED;
    is_too_late = has_runtime_started, is_initializing = 1;
    tool = configure(SDK_VERSION, "stand-in", 0, &client);
    if (!client.name || client.handle != 5 || tool->initialize(NULL, tool->data))
        abort();
    is_initializing = 0;
    return atexit(finalize);
}

int rocprofiler_query_available_agents(int version, int (*list)(int, const struct agent**, size_t, void*), size_t size, void* data)
{
    static const struct agent host = { sizeof host, HOST, CPU }, device = { sizeof device, DEVICE, GPU };
    const struct agent* all[] = { &host, &device };
    return version == AGENT_VERSION && size <= sizeof host ? list(version, all, getenv("STAND_IN_HAS_NO_GPU") ? 1 : 2, data) : FAILED;
}

int rocprofiler_create_context(uint64_t* context)
{
    return is_initializing ? *context = ++contexts, OK : LOCKED;
}

int rocprofiler_start_context(uint64_t context)
{
    is_started[context] = !is_too_late;
    return OK;
}

int rocprofiler_configure_callback_tracing_service(uint64_t context, int kind, const int* operations, size_t count, callback_function* function)
{
    callbacks[kind].context = context, callbacks[kind].function = function;
    return is_initializing && !operations && !count ? OK : FAILED;
}

int rocprofiler_create_buffer(uint64_t context, size_t size, size_t watermark, int policy, buffer_function* function, void* data, uint64_t* id)
{
    buffer.function = function, buffer.watermark = watermark, *id = 99;
    return context && watermark <= size && size <= sizeof buffer.records && policy == LOSSLESS && !data ? OK : FAILED;
}

int rocprofiler_configure_buffer_tracing_service(uint64_t context, int kind, const int* operations, size_t count, uint64_t id)
{
    buffered[kind] = context;
    return is_initializing && !operations && !count && id == 99 ? OK : FAILED;
}

int rocprofiler_configure_external_correlation_id_request_service(uint64_t context, const int* kinds, size_t count, request_function* function)
{
    request = function;
    return count == 2 && buffered[kinds[0]] == context && buffered[kinds[1]] == context ? OK : FAILED;
}

int rocprofiler_get_timestamp(uint64_t* time)
{
    *time = device_time();
    return OK;
}

int rocprofiler_query_callback_tracing_kind_operation_name(int kind, int operation, const char** name, uint64_t* length)
{
    *length = strlen(*name = names[operation - FIRST_OPERATION]);
    return kind ? OK : FAILED;
}

static void deliver(void)
{
    const uint64_t start = device_time();
    if (buffer.count)
        buffer.function(buffered[KERNEL], 99, buffer.pointers, buffer.count, NULL, dropped);
    device_count_handling(start);
    buffer.count = 0;
}

int rocprofiler_flush_buffer(uint64_t id)
{
    if (is_finalized || id != 99)
        abort();
    for (buffer.is_wanted = 1; buffer.is_wanted;)
        usleep(100);
    return OK;
}

void vendor_is_idle(void)
{
    if (buffer.is_wanted)
        deliver(), buffer.is_wanted = 0;
}

static uint64_t kernel_id(const char* symbol)
{
    static const char* known[64];
    uint64_t id = 0;
    while (known[id] && known[id] != symbol)
        id++;
    if (!known[id] && is_started[callbacks[CODE_OBJECT].context]) {
        char name[256];
        struct kernel_symbol data = { sizeof data, id + 16, 1, strcat(strcpy(name, symbol), ".kd") };
        struct callback_record record = { .kind = CODE_OBJECT, .operation = KERNEL_SYMBOL, .phase = ENTER, .payload = &data };
        callbacks[CODE_OBJECT].function(record, &(uint64_t) { 0 }, NULL);
    }
    known[id] = symbol;
    return id + 16;
}

void vendor_completes(const struct job* job)
{
    const int kind = job->symbol ? KERNEL : COPY;
    if (!job->record || is_finalized || (device_drops_record() && ++dropped))
        return;
    __auto_type record = buffer.records + buffer.count;
    if (job->symbol)
        record->kernel = (struct kernel_record) { sizeof record->kernel, kind, 2, job->correlation, job->external, job->thread,
            job->start, job->end, 128, DEVICE, job->queue, kernel_id(job->symbol), ++dispatches, 16, 512, { job->width, 1, 1 },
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

struct call {
    struct callback_record record;
    uint64_t user_data, outer;
};

static struct call enter(int kind, const char* name, void* payload)
{
    struct call call = { .record = { .kind = kind, .phase = ENTER, .payload = payload }, .outer = correlation };
    while (strcmp(names[call.record.operation], name))
        call.record.operation++;
    call.record.operation += FIRST_OPERATION;
    call.record.context = is_started[callbacks[kind].context] ? callbacks[kind].context : 0;
    correlation = call.record.internal = ++correlations;
    if (call.record.context)
        callbacks[kind].function(call.record, &call.user_data, NULL);
    return call;
}

static void leave(struct call call)
{
    call.record.phase = EXIT, correlation = call.outer;
    if (call.record.context)
        callbacks[call.record.kind].function(call.record, &call.user_data, NULL);
}

static void start_runtime(void)
{
    has_runtime_started = 1;
    for (int kind = HSA_CORE; kind <= HSA_FINALIZE; kind++)
        leave(enter(kind, names[3 + kind], NULL));
}

static void submit(const char* function, struct job job, uint64_t microseconds)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const int kind = job.symbol ? KERNEL : COPY;
    if (!has_runtime_started)
        leave(enter(HIP_COMPILER, "__hipRegisterFatBinary", NULL));
    const struct call call = enter(HIP_RUNTIME, function, NULL);
    pthread_once(&once, start_runtime);
    job.correlation = correlation, job.thread = gettid(), job.record = is_started[buffered[kind]] ? &buffer : NULL;
    if (job.record)
        request(job.thread, buffered[kind], kind, 1, job.correlation, &job.external, NULL);
    device_submit(job, microseconds);
    leave(call);
}

void gpu_launch(const char* symbol, int queue, uint64_t microseconds, uint32_t width)
{
    pthread_mutex_lock(&device_lock);
    kernel_id(symbol);
    pthread_mutex_unlock(&device_lock);
    submit("hipLaunchKernel", (struct job) { .symbol = symbol, .queue = queue, .width = width }, microseconds);
}

void gpu_copy(int is_to_device, uint64_t bytes, uint64_t microseconds)
{
    submit("hipMemcpyAsync", (struct job) { .is_to_device = is_to_device, .bytes = bytes }, microseconds);
}

void gpu_synchronize(void)
{
    const struct call call = enter(HIP_RUNTIME, "hipDeviceSynchronize", NULL);
    device_wait();
    leave(call);
}

/* A tool takes it for a sign of HIP. */
void hipLaunchKernel(void) {}

/* Any function of ROCTx, by its name. One that starts a range returns 77. */
void gpu_roctx(const char* function, const void* argument)
{
    struct marker_data data = { .size = sizeof data, .first.message = argument };
    const struct call call = enter(strstr(function, "Profiler") ? MARKER_CONTROL : MARKER, function, &data);
    data.result = 77;
    leave(call);
}
