/* What the parts of the stand-in for rocprofiler-sdk share. */
#ifndef STAND_IN_ROCM_SDK_H
#define STAND_IN_ROCM_SDK_H

#include "../rocprofiler_abi.h"
#include "tables.h"

#pragma GCC visibility push(hidden)

enum { OK, FAILED, LOCKED = 16, HOST = 7000, DEVICE, MOST_CONTEXTS = 32 };

extern int has_two_gpus, is_initializing, is_finalized, is_started[MOST_CONTEXTS];

/* The work in a queue. */
struct session {
    int is_traced;
    uint64_t kernel, dispatch, config, user_data;
};

/* calls.c. Each function that wraps a table returns its bits for the tool. */
int wrap_hsa(struct hsa_core*), wrap_hip(struct hip_table*), wrap_compiler(struct hip_compiler_table*), wrap_roctx(struct roctx_table*);
/* That of the thread's innermost traced call, or else a new one. */
uint64_t correlation_id(void);
/* 0 for a kernel that was loaded unseen. */
uint64_t kernel_id(const char* symbol);
extern int has_queues;

/* records.c */
void trace_work(struct job*), on_completion(const struct job*), on_idle(void);

/* counters.c */
void start_counting(struct session*), end_counting(const struct session*);

#pragma GCC visibility pop

#endif
