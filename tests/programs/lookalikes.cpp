// Uses 0.15 s of CPU time in each of two functions whose names look like the library's.
#include <caliper/cali.h>
#include <caliper/common/Variant.h>

#include <ctime>

static volatile long sink;

#define WORK() \
    for (const clock_t end = clock() + CLOCKS_PER_SEC * 15 / 100; clock() < end;) \
        for (int i = 0; i < 4000000; i++) \
            sink = sink + i

template <class T> __attribute__((noipa)) cali::Variant solve(T result)
{
    WORK();
    return cali::Variant(result);
}

extern "C" __attribute__((noipa)) void cali_brate() { WORK(); }

int main()
{
    cali_init();
    solve(1);
    cali_brate();
}
