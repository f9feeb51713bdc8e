// For a real GPU, with nvcc or hipcc: kernels that are launched in each way, in regions. For each region it prints the
// name, and the milliseconds between two events around its kernels. Without a GPU its status is 77.
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#define GPU(name) cuda##name
#endif

#include <caliper/cali.h>

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define CHECK(call) check(call, #call)

constexpr int width = 256;
constexpr long long step = 4000000;
static const dim3 groups(4, 2);

__device__ void spin(long long cycles)
{
    for (const long long start = clock64(); clock64() - start < cycles;)
        ;
}

__global__ void hold(long long cycles)
{
    spin(cycles);
}

__global__ void work(long long cycles)
{
    spin(cycles);
}

static void check(GPU(Error_t) status, const char* call)
{
    if (status != GPU(Success)) {
        std::fprintf(stderr, "%s: %s\n", call, GPU(GetErrorString)(status));
        std::exit(1);
    }
}

// All is queued while a first kernel holds the stream, so the events do not measure how long it takes to launch.
template <class Launch> static void timed(const char* name, GPU(Stream_t) stream, Launch launch)
{
    GPU(Event_t) start, end;
    CHECK(GPU(EventCreate)(&start));
    CHECK(GPU(EventCreate)(&end));
    hold<<<groups, width, 0, stream>>>(10 * step);
    CHECK(GPU(EventRecord)(start, stream));
    CALI_MARK_BEGIN(name);
    launch();
    CALI_MARK_END(name);
    CHECK(GPU(EventRecord)(end, stream));
    CHECK(GPU(EventSynchronize)(end));
    float milliseconds;
    CHECK(GPU(EventElapsedTime)(&milliseconds, start, end));
    std::printf("%s %f\n", name, milliseconds);
}

int main()
{
    int devices = 0;
    const GPU(Error_t) status = GPU(GetDeviceCount)(&devices);
    if (status != GPU(Success) || devices == 0) {
        std::fprintf(stderr, "%s\n", status == GPU(Success) ? "there is no device" : GPU(GetErrorString)(status));
        return 77;
    }

    std::vector<char> host(8000000);
    void* device;
    CHECK(GPU(Malloc)(&device, host.size()));
    CALI_MARK_BEGIN("upload");
    CHECK(GPU(Memcpy)(device, host.data(), host.size(), GPU(MemcpyHostToDevice)));
    CALI_MARK_END("upload");

    GPU(Stream_t) first, second;
    CHECK(GPU(StreamCreate)(&first));
    CHECK(GPU(StreamCreate)(&second));
    GPU(Graph_t) graph;
    GPU(GraphExec_t) runnable;
    CHECK(GPU(StreamBeginCapture)(first, GPU(StreamCaptureModeGlobal)));
    work<<<groups, width, 0, first>>>(step);
    work<<<groups, width, 0, first>>>(2 * step);
    CHECK(GPU(StreamEndCapture)(first, &graph));
    CHECK(GPU(GraphInstantiateWithFlags)(&runnable, graph, 0));
    // A kernel is loaded at its first launch, and a graph too.
    CHECK(GPU(GraphLaunch)(runnable, first));
    work<<<groups, width, 0, second>>>(step);
    CHECK(GPU(DeviceSynchronize)());

    timed("solve", first, [&] {
        for (int count = 0; count < 3; count++)
            work<<<groups, width, 0, first>>>(step);
    });
    std::thread([&] { timed("thread", second, [&] { work<<<groups, width, 0, second>>>(2 * step); }); }).join();
    timed("graph", first, [&] {
        for (int count = 0; count < 2; count++)
            CHECK(GPU(GraphLaunch)(runnable, first));
    });
    timed("extended", first, [&] {
#ifdef __HIPCC__
        work<<<groups, width, 0, first>>>(4 * step);
#else
        cudaLaunchConfig_t config = {};
        config.gridDim = groups;
        config.blockDim = dim3(width);
        config.stream = first;
        CHECK(cudaLaunchKernelEx(&config, work, 4 * step));
#endif
    });

    // It is still running at the exit.
    CALI_MARK_BEGIN("last");
    hold<<<groups, width, 0, first>>>(10 * step);
    CALI_MARK_END("last");
    CHECK(GPU(GetLastError)());
}
