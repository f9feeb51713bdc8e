// A project's own header, in a folder that has the name of the library's.
#include <caliper/cali.h>

#include <ctime>

#define WORK()                                                                                                         \
    for (const clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)                                            \
        for (volatile int step = 0; step < 1000000;)                                                                   \
            step = step + 1

#define MARKED_WORK(name)                                                                                              \
    CALI_MARK_BEGIN(name);                                                                                             \
    WORK();                                                                                                            \
    CALI_MARK_END(name)

__attribute__((always_inline)) inline void timed_kernel() { MARKED_WORK("kernel"); }
