/* cupti_clients [CONFIG] SCENARIO: what else happens to CUPTI in a program, on the stand-ins. The milliseconds on the GPU
   are 3 in "before" and 5 in "after". */
#include "../stand_ins/cuda_calls.h"

#include <caliper/cali-manager.h>
#include <caliper/cali.h>

#include <stdlib.h>
#include <string.h>

#define IN(name, ...) do { CALI_MARK_BEGIN(name); __VA_ARGS__; CALI_MARK_END(name); } while (0)
#define SCENARIO(name) if (!strcmp(argv[argc - 1], name))

static void tear_down(void)
{
    gpu_launch("late", 1, 10, 1);
    cuda_call("cudaLaunchHostFunc", "cuLaunchHostFunc", NULL, 0);
    cuda_call("cudaGraphAddMemcpyNode", "cuGraphAddMemcpyNode", NULL, 0);
}

int main(int argc, char** argv)
{
    cali_ConfigManager manager;
    SCENARIO("follows-a-profiler") profiler_start(), gpu_launch("theirs", 1, 10, 1), gpu_synchronize();
    cali_ConfigManager_new(&manager);
    cali_ConfigManager_add(&manager, argc > 2 ? argv[1] : "");
    cali_ConfigManager_start(&manager);
    SCENARIO("follows-a-profiler") cuda_flush();
    SCENARIO("launches-late") cali_init(), atexit(tear_down);

    IN("before", gpu_launch("first", 1, 3000, 1));
    SCENARIO("has-a-graph") {
        const struct cuda_work nodes[] = { { "node", 1, 10, 1 }, { NULL, 1, 10, 4096 } };
        cuda_call("cudaGraphLaunch", "cuGraphLaunch", nodes, 2);
    }
    SCENARIO("starts-a-profiler") profiler_start();
    SCENARIO("fails") gpu_synchronize(), cuda_fail();
    IN("after", gpu_launch("second", 1, 5000, 1));
    gpu_synchronize();
    SCENARIO("starts-a-profiler") return profiler_stop() != 1;
    return 0;
}
