/* A library to preload, which makes a program like one that is linked with Caliper and has a mark. */
#include <caliper/cali.h>

__attribute__((constructor)) static void mark(void)
{
    cali_begin_region("first");
    cali_end_region("first");
}
