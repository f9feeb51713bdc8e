/* openmp [CONFIG]: twice, two threads work for 20 and 60 ms in "uneven", and then the main one for 100 ms in "serial".
   With a config string, OpenMP starts before that does. */
#include <caliper/cali-manager.h>
#include <caliper/cali.h>

#include <omp.h>
#include <unistd.h>

int main(int argc, char** argv)
{
    cali_ConfigManager manager;
    omp_set_num_threads(2);
    cali_ConfigManager_new(&manager);
    cali_ConfigManager_add(&manager, argc > 1 ? argv[1] : "");
    cali_ConfigManager_start(&manager);
    for (int round = 0; round < 2; round++) {
        CALI_MARK_BEGIN("uneven");
#pragma omp parallel for schedule(dynamic)
        for (int part = 0; part < 2; part++) {
            CALI_MARK_BEGIN("part");
            usleep(20000 + 40000 * omp_get_thread_num());
            CALI_MARK_END("part");
        }
        CALI_MARK_END("uneven");
        CALI_MARK_BEGIN("serial");
        usleep(100000);
        CALI_MARK_END("serial");
    }
    cali_ConfigManager_flush(&manager);
    return 0;
}
