/* Two threads share a static loop in "fixed", which GCC does not tell the runtime of, and a dynamic one in "shared". */
#include <caliper/cali.h>

#include <unistd.h>

int main(void)
{
    CALI_MARK_BEGIN("main");
    CALI_MARK_BEGIN("fixed");
#pragma omp parallel for schedule(static) num_threads(2)
    for (int part = 0; part < 2; part++)
        usleep(60000 + 40000 * part);
    CALI_MARK_END("fixed");
    CALI_MARK_BEGIN("shared");
#pragma omp parallel for schedule(dynamic) num_threads(2)
    for (int part = 0; part < 2; part++)
        usleep(40000 + 40000 * part);
    CALI_MARK_END("shared");
    CALI_MARK_END("main");
    return 0;
}
