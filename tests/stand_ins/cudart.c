/* A stand-in for the CUDA runtime over cupti.c, for what nvcc makes of kernels.cu. A kernel's first argument is the
   nanoseconds that it takes. An event has the time for which its stream has been busy, times STAND_IN_EVENT_SCALE. */
#include "cuda_calls.h"

#include <cuda_runtime_api.h>

#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct CUstream_st {
    int queue;
    uint64_t microseconds;
    struct CUgraph_st* capture;
};

struct CUgraph_st {
    struct cuda_work nodes[8];
    int count;
};

struct CUevent_st {
    uint64_t microseconds;
};

static struct { const void* function; const char* symbol; } kernels[8];
static int kernel_count, stream_count;
static _Thread_local struct { dim3 grid, block; cudaStream_t stream; } configured;

#define NEW(place) (*(place) = calloc(1, sizeof **(place)))

void** __cudaRegisterFatBinary(void* binary) { return binary; }
void __cudaRegisterFatBinaryEnd(void** binary) { }
void __cudaUnregisterFatBinary(void** binary) { }
char __cudaInitModule(void** binary) { return 1; }

void __cudaRegisterFunction(void** binary, const void* function, char* on_device, const char* symbol)
{
    kernels[kernel_count].function = function, kernels[kernel_count++].symbol = symbol;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* function)
{
    return *kernel = function, cudaSuccess;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream)
{
    return configured.grid = grid, configured.block = block, configured.stream = stream, 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream)
{
    return *grid = configured.grid, *block = configured.block, *shared = 0, *stream = configured.stream, cudaSuccess;
}

static cudaError_t launch(const char* of_runtime, const char* of_driver, const void* function, dim3 block, void** arguments, cudaStream_t stream)
{
    struct cuda_work work = { NULL, stream->queue, *(long long*) arguments[0] / 1000, block.x };
    for (int index = 0; index < kernel_count; index++)
        work.symbol = kernels[index].function == function ? kernels[index].symbol : work.symbol;
    if (stream->capture)
        stream->capture->nodes[stream->capture->count++] = work;
    else
        stream->microseconds += work.microseconds;
    cuda_call(of_runtime, of_driver, &work, !stream->capture);
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream)
{
    return launch("cudaLaunchKernel", "cuLaunchKernel", kernel, block, arguments, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function, void** arguments)
{
    return launch("cudaLaunchKernelExC", "cuLaunchKernelEx", function, config->blockDim, arguments, config->stream);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream)
{
    const struct CUgraph_st* graph = (cudaGraph_t) runnable;
    for (int index = 0; index < graph->count; index++)
        stream->microseconds += graph->nodes[index].microseconds;
    return cuda_call("cudaGraphLaunch", "cuGraphLaunch", graph->nodes, graph->count), cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    const char* scale = getenv("STAND_IN_EVENT_SCALE");
    return *milliseconds = (end->microseconds - start->microseconds) * (scale ? atof(scale) : 1) / 1000, cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, getenv("STAND_IN_HAS_NO_GPU") ? cudaErrorNoDevice : cudaSuccess; }
const char* cudaGetErrorString(cudaError_t error) { return "the stand-in has no device"; }
cudaError_t cudaGetLastError(void) { return cudaSuccess; }
cudaError_t cudaMalloc(void** address, size_t size) { return *address = NULL, cudaSuccess; }
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, enum cudaMemcpyKind kind) { return gpu_copy(kind == cudaMemcpyHostToDevice, size, 500), cudaSuccess; }
cudaError_t cudaDeviceSynchronize(void) { return gpu_synchronize(), cudaSuccess; }
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return NEW(stream)->queue = ++stream_count, cudaSuccess; }
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) { return NEW(&stream->capture), cudaSuccess; }
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) { return *graph = stream->capture, stream->capture = NULL, cudaSuccess; }
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long flags) { return *runnable = (cudaGraphExec_t) graph, cudaSuccess; }
cudaError_t cudaEventCreate(cudaEvent_t* event) { return NEW(event), cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { return event->microseconds = stream->microseconds, cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return cudaDeviceSynchronize(); }
