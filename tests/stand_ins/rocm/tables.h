/* What the stand-ins for ROCm's libraries share. Each calls its own functions through a table, and offers that table to
   the registry once. The SDK sees a library only by the functions that it puts in its table. */
#ifndef STAND_IN_ROCM_TABLES_H
#define STAND_IN_ROCM_TABLES_H

#include "../device.h"

#include <stddef.h>

enum { HSA_NOT_INITIALIZED = 0x100B };

struct hsa_queue {
    /* The SDK sets it in the queues that are created through its table. */
    void (*intercept)(struct job*);
};

/* It starts as the real one does. The rest stands for all four of HSA's tables. */
struct hsa_core {
    uint64_t version[2];
    int (*init)(void);
    int (*shut_down)(void);
    void (*queue_create)(struct hsa_queue*);
    void (*load_kernel)(const char* symbol);
    void (*ring_doorbell)(struct hsa_queue*, struct job, uint64_t microseconds);
    void (*copy)(struct job, uint64_t microseconds);
    void (*allocate)(uint64_t bytes, void** address);
    void (*free)(void* address);
    void (*start_extensions)(void);
};

struct hsa_table {
    uint64_t version[2];
    struct hsa_core* core;
};

struct hip_table {
    void (*launch)(const char* function, int count, struct job, uint64_t microseconds);
    void (*copy)(struct job, uint64_t microseconds);
    void (*synchronize)(void);
    void (*allocate)(uint64_t bytes, void** address);
    void (*free)(void* address);
    void (*name_function)(void);
};

struct hip_compiler_table {
    void (*register_binary)(void);
};

struct roctx_table {
    void (*call)(const char* function, const void* argument);
};

void offer_table(const char* library, void* table);

extern struct hsa_core hsa_functions;
/* The device's thread calls these. */
extern void (*hsa_on_completion)(const struct job*), (*hsa_on_idle)(void);
int hsa_init(void);
int hsa_shut_down(void);
int hsa_system_get_info(int attribute, void* value);

#endif
