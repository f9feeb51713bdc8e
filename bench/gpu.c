/* gpu COUNT: launches so many kernels on a stand-in, and prints the nanoseconds that the library took for each record. */
#include "../tests/stand_ins/gpu.h"

#include <caliper/cali.h>

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv)
{
    static const char* const symbols[] = { "_Z3addIfEvPT_PKS0_S3_ii", "_Z8subtractPfPKfS1_ii", "_Z8multiplyPfPKfS1_ii" };
    static const char* const regions[] = { "assemble", "solve", "update", "exchange" };
    const long count = atol(argv[argc - 1]);
    for (long step = 0; step < count; step++) {
        CALI_MARK_BEGIN(regions[step % 4]);
        gpu_launch(symbols[step % 3], 1 + step / 4 % 2, 1, 64);
        CALI_MARK_END(regions[step % 4]);
    }
    gpu_synchronize();
    printf("%f\n", (double) gpu_handling_time() / count);
    return 0;
}
