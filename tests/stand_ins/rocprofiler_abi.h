/* The layouts and numbers of rocprofiler-sdk. SDK_VERSION is 10000 or more from ROCm 7.0 on. See check_rocprofiler.c. */
#ifndef STAND_IN_ROCPROFILER_ABI_H
#define STAND_IN_ROCPROFILER_ABI_H

#include <stddef.h>
#include <stdint.h>

enum { HSA_CORE = 1, HSA_AMD, HSA_IMAGE, HSA_FINALIZE, HIP_RUNTIME, HIP_COMPILER, MARKER, MARKER_CONTROL, CODE_OBJECT = 10 };
enum { COPY = 10, KERNEL = 11, TRACING = 1, LOSSLESS = 2, ENTER = 1, EXIT = 2, KERNEL_SYMBOL = 2 };
enum { TO_DEVICE = 2, TO_HOST = 3, AGENT_VERSION = 1, CPU = 1, GPU = 2 };
enum { HSA_TABLE = 1, HIP_TABLE = 2, HIP_COMPILER_TABLE = 4, MARKER_TABLE = 8 };
/* From ROCm 6.4 on, which is 600, and from 7.0 on. */
enum { ALLOCATION = 16, ALLOCATE = 1, FREE = 3, COUNTER_INFO_VERSION = 1 };

struct client {
#if SDK_VERSION >= 10000
    size_t size;
#endif
    const char* name;
    uint32_t handle;
};

struct tool {
    size_t size;
    int (*initialize)(void (*finalize)(struct client), void*);
    void (*finalize)(void*);
    void* data;
};

struct agent {
    uint64_t size, id;
    int type;
};

struct callback_record {
    uint64_t context, thread, internal, external;
#if SDK_VERSION >= 10000
    uint64_t ancestor;
#endif
    int kind, operation, phase;
    void* payload;
};

struct marker_data {
    uint64_t size;
    union { const char* message; uint64_t id; } first;
    uint64_t second, result;
};

struct kernel_symbol {
    uint64_t size, kernel, code_object;
    const char* name;
};

struct header {
    uint32_t category, kind;
    void* payload;
};

struct kernel_record {
    uint64_t size;
    int kind, operation;
    uint64_t internal, external, thread, start, end, info_size, agent, queue, kernel, dispatch;
    uint32_t private_size, group_size, workgroup[3], grid[3];
    uint8_t reserved[56];
};

struct copy_record {
    uint64_t size;
    int kind, operation;
    uint64_t internal, external, thread, start, end, destination, source, bytes;
#if SDK_VERSION >= 10000
    uint64_t addresses[2];
#endif
};

struct allocation_data {
    uint64_t size, start, end, agent;
    void* address;
    uint64_t bytes;
};

struct dispatch_data {
    uint64_t size, internal, external, start, end, info_size, agent, queue, kernel, dispatch;
    uint8_t rest[88];
};

struct counter_record {
    uint64_t id;
    double value;
    uint64_t dispatch, user_data, agent;
};

struct counter_info {
    uint64_t id;
    const char *name, *description, *block, *expression;
    uint8_t flags;
};

struct dimension {
    const char* name;
    size_t size;
    uint64_t id;
};

#endif
