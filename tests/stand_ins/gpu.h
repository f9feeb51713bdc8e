/* What a program can ask of either stand-in, in place of HIP or CUDA. */
#ifndef STAND_IN_GPU_H
#define STAND_IN_GPU_H

#include <stdint.h>

/* Runs 4 x 2 x 1 groups of `width` x 1 x 1 work-items, in queue 1 or 2, for exactly so long. The symbol must last. */
void gpu_launch(const char* symbol, int queue, uint64_t microseconds, uint32_t width);
void gpu_copy(int is_to_device, uint64_t bytes, uint64_t microseconds);
void gpu_synchronize(void);

/* The nanoseconds that the tool has spent on buffers of records. */
uint64_t gpu_handling_time(void);

#endif
