/* The functions that the SDK puts in the tables, with their callbacks. Only a traced call gets a correlation id. */
#include "sdk.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef void callback_function(struct callback_record, uint64_t*, void*);

/* The numbers of operations differ between the generations. */
enum { FIRST_OPERATION = SDK_VERSION / 100, LAST_KIND = SDK_VERSION >= 600 ? ALLOCATION : 13 };
static const char* const names[] = { "hipLaunchKernel", "hipGraphLaunch", "hipMemcpyAsync", "hipDeviceSynchronize", "hipMalloc",
    "hipFree", "hipApiName", "__hipRegisterFatBinary", "hsa_queue_create", "hsa_queue_load_read_index_relaxed",
    "hsa_signal_store_screlease", "hsa_amd_memory_async_copy", "hsa_amd_memory_pool_allocate", "hsa_amd_memory_pool_free",
    "hsa_ext_image_create", "hsa_ext_program_create", "roctxRangePushA", "roctxRangePop", "roctxMarkA", "roctxRangeStartA",
    "roctxRangeStop", "roctxProfilerPause", "roctxProfilerResume", "roctxGetThreadId" };

int has_queues;
static struct { uint64_t context; callback_function* function; } callbacks[LAST_KIND + 1];
static atomic_ulong correlations;
static _Thread_local uint64_t innermost;
static const char* _Atomic symbols[64];
static struct hsa_core hsa;
static struct hip_table hip;

int rocprofiler_configure_callback_tracing_service(uint64_t context, int kind, const int* operations, size_t count, callback_function* function)
{
    if (!is_initializing || kind > LAST_KIND || operations || count)
        return FAILED;
    callbacks[kind].context = context, callbacks[kind].function = function;
    return OK;
}

int rocprofiler_query_callback_tracing_kind_operation_name(int kind, int operation, const char** name, uint64_t* length)
{
    *length = strlen(*name = names[operation - FIRST_OPERATION]);
    return kind ? OK : FAILED;
}

uint64_t correlation_id(void)
{
    return innermost ? innermost : ++correlations;
}

struct call {
    struct callback_record record;
    uint64_t user_data, outer;
};

static struct call enter_operation(int kind, int operation, void* payload)
{
    struct call call = { .record = { .kind = kind, .operation = operation, .phase = ENTER, .payload = payload }, .outer = innermost };
    if (kind <= LAST_KIND && is_started[callbacks[kind].context]) {
        call.record.context = callbacks[kind].context;
        innermost = call.record.internal = ++correlations;
        callbacks[kind].function(call.record, &call.user_data, NULL);
    }
    return call;
}

static struct call enter(int kind, const char* name, void* payload)
{
    int position = 0;
    while (strcmp(names[position], name))
        position++;
    return enter_operation(kind, FIRST_OPERATION + position, payload);
}

static void leave(struct call call)
{
    call.record.phase = EXIT;
    if (call.record.context)
        callbacks[call.record.kind].function(call.record, &call.user_data, NULL);
    innermost = call.outer;
}

#define TRACED(kind, name, ...) do { const struct call call = enter(kind, name, NULL); __VA_ARGS__; leave(call); } while (0)

static void queue_create(struct hsa_queue* queue)
{
    TRACED(HSA_CORE, "hsa_queue_create", hsa.queue_create(queue));
    queue->intercept = trace_work, has_queues = 1;
}

uint64_t kernel_id(const char* symbol)
{
    for (int position = 0; symbols[position]; position++)
        if (symbols[position] == symbol)
            return 16 + position;
    return 0;
}

static void load_kernel(const char* symbol)
{
    static int count;
    char name[256];
    symbols[count++] = symbol;
    struct kernel_symbol data = { sizeof data, kernel_id(symbol), 1, strcat(strcpy(name, symbol), ".kd") };
    innermost = enter_operation(CODE_OBJECT, KERNEL_SYMBOL, &data).outer;
}

static void ring_doorbell(struct hsa_queue* queue, struct job job, uint64_t microseconds)
{
    TRACED(HSA_CORE, "hsa_queue_load_read_index_relaxed", );
    TRACED(HSA_CORE, "hsa_signal_store_screlease", hsa.ring_doorbell(queue, job, microseconds));
}

static void async_copy(struct job job, uint64_t microseconds)
{
    TRACED(HSA_AMD, "hsa_amd_memory_async_copy", trace_work(&job); hsa.copy(job, microseconds));
}

/* The address is known only at the exit. */
static void pool_allocate(uint64_t bytes, void** address)
{
    struct allocation_data data = { .size = sizeof data, .agent = DEVICE, .bytes = bytes };
    TRACED(HSA_AMD, "hsa_amd_memory_pool_allocate", const struct call inner = enter_operation(ALLOCATION, ALLOCATE, &data);
           hsa.allocate(bytes, address); data.address = *address; leave(inner));
}

static void pool_free(void* address)
{
    struct allocation_data data = { .size = sizeof data, .address = address };
    TRACED(HSA_AMD, "hsa_amd_memory_pool_free", leave(enter_operation(ALLOCATION, FREE, &data)));
}

static void start_extensions(void)
{
    TRACED(HSA_IMAGE, "hsa_ext_image_create", );
    TRACED(HSA_FINALIZE, "hsa_ext_program_create", );
}

int wrap_hsa(struct hsa_core* table)
{
    hsa = *table, hsa_on_completion = on_completion, hsa_on_idle = on_idle;
    *table = (struct hsa_core) { { 0 }, hsa.init, hsa.shut_down, queue_create, load_kernel, ring_doorbell, async_copy, pool_allocate,
        pool_free, start_extensions };
    return HSA_TABLE;
}

static void launch(const char* function, int count, struct job job, uint64_t microseconds)
{
    TRACED(HIP_RUNTIME, function, hip.launch(function, count, job, microseconds));
}

static void copy(struct job job, uint64_t microseconds)
{
    TRACED(HIP_RUNTIME, "hipMemcpyAsync", hip.copy(job, microseconds));
}

static void synchronize(void)
{
    TRACED(HIP_RUNTIME, "hipDeviceSynchronize", hip.synchronize());
}

static void allocate(uint64_t bytes, void** address)
{
    TRACED(HIP_RUNTIME, "hipMalloc", hip.allocate(bytes, address));
}

static void release(void* address)
{
    TRACED(HIP_RUNTIME, "hipFree", hip.free(address));
}

static void name_function(void)
{
    TRACED(HIP_RUNTIME, "hipApiName", );
}

int wrap_hip(struct hip_table* table)
{
    hip = *table, *table = (struct hip_table) { launch, copy, synchronize, allocate, release, name_function };
    return HIP_TABLE;
}

static void register_binary(void)
{
    TRACED(HIP_COMPILER, "__hipRegisterFatBinary", );
}

int wrap_compiler(struct hip_compiler_table* table)
{
    table->register_binary = register_binary;
    return HIP_COMPILER_TABLE;
}

static void mark(const char* function, const void* argument)
{
    struct marker_data data = { .size = sizeof data, .first.message = argument };
    const struct call call = enter(strstr(function, "Profiler") ? MARKER_CONTROL : MARKER, function, &data);
    data.result = 77;
    leave(call);
}

int wrap_roctx(struct roctx_table* table)
{
    table->call = mark;
    return MARKER_TABLE;
}
