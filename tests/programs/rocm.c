/* rocm RECIPE STEP...: starts ROCm's stand-ins and a manager in the order of the steps. Unless it is linked with those
   libraries, it loads each at its first use, with RTLD_LOCAL. */
#include <caliper/cali-manager.h>
#include <caliper/cali.h>

#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CALL(library, function, type, ...) ((void(*) type) dlsym(dlopen(library, RTLD_NOW), function))(__VA_ARGS__)
#define HSA(function) CALL("libhsa-runtime64.so", function, (void), )
#define HIP(...) CALL("libamdhip64.so", __VA_ARGS__)
#define ROCTX(...) CALL("librocprofiler-sdk-roctx.so", "gpu_roctx", (const char*, const void*), __VA_ARGS__)
#define IN(name, ...) do { CALI_MARK_BEGIN(name); __VA_ARGS__; CALI_MARK_END(name); } while (0)
#define STEP(name) if (!strcmp(*step, name))

static const char* const kernel = "sweep";

static void launch(int queue, uint64_t microseconds)
{
    HIP("gpu_launch", (const char*, int, uint64_t, uint32_t), kernel, queue, microseconds, 1);
}

static void* allocate(uint64_t bytes)
{
    void* address;
    HIP("hipMalloc", (void**, uint64_t), &address, bytes);
    return address;
}

static void complain(int signal __attribute__((unused)))
{
    _exit(3);
}

int main(int argc __attribute__((unused)), char** argv)
{
    cali_ConfigManager manager;
    cali_ConfigManager_new(&manager);
    for (char** step = argv + 2; *step; step++) {
        STEP("add") cali_ConfigManager_add(&manager, argv[1]);
        STEP("start") cali_ConfigManager_start(&manager);
        STEP("handlers") signal(SIGCHLD, complain), signal(SIGABRT, complain);
        STEP("write") fputs("once", fopen("written", "w"));
        STEP("mpi") CALL(NULL, "MPI_Init", (int*, char***), NULL, NULL);
        STEP("mpi-down") CALL(NULL, "MPI_Finalize", (void), );
        /* As MPI_Init and MPI_Finalize do. */
        STEP("hsa") HSA("hsa_init");
        STEP("hsa-down") HSA("hsa_shut_down");
        STEP("load") dlopen("libamdhip64.so", RTLD_NOW);
        STEP("hip") launch(2, 10), HIP("gpu_synchronize", (void), );
        STEP("roctx") ROCTX("roctxMarkA", "early");
        STEP("work") IN("work", launch(1, 1000); launch(1, 1000); launch(2, 4000));
        STEP("long") IN("work", launch(1, 10000));
        STEP("range") ROCTX("roctxRangePushA", "range"), launch(1, 7000), ROCTX("roctxRangePop", NULL);
        STEP("graph") IN("graph", HIP("gpu_launch_graph", (const char*, int), kernel, 3));
        STEP("allocate") {
            void* first;
            IN("grid", first = allocate(3000); allocate(1000); allocate(1ull << 50));
            IN("halo", HIP("hipFree", (void*), first); allocate(500));
        }
        STEP("flush") cali_ConfigManager_flush(&manager);
    }
    return 0;
}
