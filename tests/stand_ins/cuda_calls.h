/* What cupti.c and kineto.c offer beyond gpu.h. */
#ifndef STAND_IN_CUDA_CALLS_H
#define STAND_IN_CUDA_CALLS_H

#include "gpu.h"

/* As the arguments of gpu_launch. Without a symbol, it is a copy of `width` bytes to the device. */
struct cuda_work {
    const char* symbol;
    int queue;
    uint64_t microseconds;
    uint32_t width;
};

/* One call that launches all this work, as that of a graph does. A program may call the driver without the runtime. */
void cuda_call(const char* of_runtime, const char* of_driver, const struct cuda_work* work, int count);

/* CUPTI returns the buffers that are complete, as it does of its own accord when they are full. */
void cuda_flush(void);

/* CUPTI reports a fatal error, and gives no more records. */
void cuda_fail(void);

/* What Kineto does to start a trace, and to end it. That returns how many buffers of its own it has got back. */
void profiler_start(void);
int profiler_stop(void);

#endif
