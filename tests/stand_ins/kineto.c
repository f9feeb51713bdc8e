/* A stand-in for PyTorch's profiler, as another client of CUPTI. It does not subscribe, so nothing keeps it out. */
#include "cuda_calls.h"
#include "cupti_abi.h"
#include "device.h"

#include <stddef.h>

int cuptiActivityRegisterCallbacks(void (*)(void**, size_t*, size_t*), void (*)(void*, uint32_t, void*, size_t, size_t));
int cuptiActivityRegisterTimestampCallback(uint64_t (*)(void));
int cuptiActivityEnable(int kind);
int cuptiActivityDisable(int kind);
int cuptiActivityFlushAll(uint32_t flags);

static uint64_t room[4096];
static int returned;

static void request(void** buffer, size_t* size, size_t* most_records)
{
    *buffer = room, *size = sizeof room, *most_records = 0;
}

static void complete(void* context, uint32_t stream, void* buffer, size_t size, size_t filled)
{
    returned += !context && !stream && buffer == room && size && filled;
}

static uint64_t cycles(void)
{
    return 3 * device_time();
}

void profiler_start(void)
{
    cuptiActivityRegisterTimestampCallback(cycles);
    cuptiActivityRegisterCallbacks(request, complete);
    cuptiActivityEnable(KERNEL);
}

int profiler_stop(void)
{
    cuptiActivityDisable(KERNEL);
    cuptiActivityFlushAll(FORCED);
    return returned;
}
