/* gpu [SCENARIO]: three kernels in two queues and two copies, on a stand-in. The last copy is still running at the end.
   Milliseconds on the GPU: upload 2; solve 12, and 5 in solve/norm; halo 2, on another thread; download 30. */
#include "../stand_ins/gpu.h"

#include <caliper/cali-manager.h>
#include <caliper/cali.h>

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((weak)) void gpu_roctx(const char* function, const void* argument);
__attribute__((weak)) void slew(double rate);

static const char *const add = "_Z3addIfEvPT_i", *const pack = "_Z4packPd", *const reduce = "reduce";

static _Atomic int is_over;

#define IN(name, ...) do { CALI_MARK_BEGIN(name); __VA_ARGS__; CALI_MARK_END(name); } while (0)
#define SCENARIO(name) if (!strcmp(argv[argc - 1], name))

static void* exchange(void* unused)
{
    IN("halo", gpu_launch(pack, 2, 1000, 32); gpu_launch(pack, 2, 1000, 32));
    return unused;
}

static void* keep_launching(void* unused)
{
    for (; !is_over; usleep(500))
        gpu_launch(pack, 2, 10, 1);
    return unused;
}

static void tear_down(void)
{
    IN("teardown", for (int step = 0; step < 10; step++) gpu_launch(pack, 1, 1000, 1); gpu_synchronize());
}

int main(int argc, char** argv)
{
    pthread_t other;
    cali_ConfigManager manager;
    SCENARIO("uses-it-first") gpu_launch(reduce, 1, 10, 1), gpu_synchronize();
    cali_ConfigManager_new(&manager);
    cali_ConfigManager_add(&manager, argc > 2 ? argv[1] : "");
    cali_ConfigManager_start(&manager);

    SCENARIO("launches-late") cali_init(), atexit(tear_down);
    IN("upload", gpu_copy(1, 3000000, 2000));
    CALI_MARK_BEGIN("solve");
    for (int step = 0; step < 3; step++)
        gpu_launch(add, 1, 4000, 64);
    pthread_create(&other, NULL, exchange, NULL);
    pthread_join(other, NULL);
    SCENARIO("pauses") cali_pause();
    IN("norm", gpu_launch(reduce, 2, 5000, 128));
    SCENARIO("pauses") cali_resume();
    gpu_synchronize();
    CALI_MARK_END("solve");
    SCENARIO("is-busy") IN("many", for (int step = 0; step < 30000; step++) gpu_launch(pack, 1 + step % 2, 1, 1 + step));
    SCENARIO("forks") {
        if (!fork())
            cali_begin_region("child"), cali_end_region("child"), exit(0);
        wait(NULL);
    }
    SCENARIO("marks") {
        gpu_roctx("roctxRangeStartA", "started"), gpu_roctx("roctxRangePushA", "pushed"), gpu_roctx("roctxMarkA", "marked");
        gpu_launch(reduce, 1, 7000, 1);
        gpu_roctx("roctxRangePop", NULL), gpu_roctx("roctxRangeStop", (void*) 77), gpu_roctx("roctxProfilerPause", NULL);
        gpu_roctx("roctxMarkA", "hidden"), gpu_roctx("roctxProfilerResume", NULL);
    }
    SCENARIO("is-slewed") for (int step = 0; step < 9; step++) {
        IN("slewed", gpu_launch(pack, 1, 100, 1); gpu_synchronize());
        if (step == 3)
            cali_ConfigManager_flush(&manager);
        slew(step < 2 ? 0 : step < 6 ? 0.08 : -0.02);
        usleep(20000);
    }
    IN("download", gpu_copy(0, 500000, 30000));
    SCENARIO("never-ends") gpu_launch(reduce, 1, 1000000000, 1);
    SCENARIO("is-killed") raise(SIGTERM);
    SCENARIO("is-overtaken") {
        IN("long", gpu_launch(reduce, 1, 300000, 1));
        pthread_create(&other, NULL, keep_launching, NULL);
    }
    cali_ConfigManager_flush(&manager);
    SCENARIO("is-overtaken") {
        is_over = 1;
        pthread_join(other, NULL);
    }
    SCENARIO("never-ends") for (int step = 0; step < 20; step++) cali_ConfigManager_flush(&manager);
    return 0;
}
