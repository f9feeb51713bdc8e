// For a real GPU, with nvcc or hipcc: three kernels in two streams, and a copy each way.
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#define GPU(name) cuda##name
#endif

#include <caliper/cali.h>

#include <vector>

constexpr int groups = 4096, width = 256, count = groups * width;

__global__ void fill(float* values)
{
    values[blockIdx.x * width + threadIdx.x] = 1;
}

__global__ void twice(float* values)
{
    values[blockIdx.x * width + threadIdx.x] *= 2;
}

__global__ void negate(float* values)
{
    values[blockIdx.x * width + threadIdx.x] *= -1;
}

int main()
{
    std::vector<float> host(2 * count, 1);
    float* device;
    GPU(Stream_t) streams[2];
    int errors = GPU(Malloc)(&device, 2 * count * sizeof(float)) + GPU(StreamCreate)(streams) + GPU(StreamCreate)(streams + 1);
    CALI_MARK_BEGIN("upload");
    errors += GPU(Memcpy)(device, host.data(), 2 * count * sizeof(float), GPU(MemcpyHostToDevice));
    CALI_MARK_END("upload");
    CALI_MARK_BEGIN("solve");
    fill<<<groups, width, 0, streams[0]>>>(device);
    for (int step = 0; step < 3; step++)
        twice<<<groups, width, 0, streams[0]>>>(device);
    CALI_MARK_END("solve");
    CALI_MARK_BEGIN("halo");
    negate<<<groups, width, 0, streams[1]>>>(device + count);
    CALI_MARK_END("halo");
    errors += GPU(DeviceSynchronize)() + GPU(Memcpy)(host.data(), device, 2 * count * sizeof(float), GPU(MemcpyDeviceToHost));
    return errors || host.front() != 8 || host.back() != -1;
}
