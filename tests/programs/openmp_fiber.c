/* openmp_fiber: parallel regions with 0, 4 and 7 shared variables, each begun from the top of a stack. Each of two threads
   adds those up in the region "work", and the total is printed. */
#include "fiber.h"

#include <caliper/cali.h>
#include <stdio.h>

static int total;

static void work(int amount)
{
    CALI_MARK_BEGIN("work");
    __atomic_add_fetch(&total, amount, __ATOMIC_RELAXED);
    CALI_MARK_END("work");
}

static void none(void)
{
#pragma omp parallel num_threads(2)
    work(1);
}

static void four(void)
{
    volatile int a = 2, b = 4, c = 8, d = 16;
#pragma omp parallel num_threads(2)
    work(a + b + c + d);
}

static void seven(void)
{
    volatile int a = 32, b = 64, c = 128, d = 256, e = 512, f = 1024, g = 2048;
#pragma omp parallel num_threads(2)
    work(a + b + c + d + e + f + g);
}

int main(void)
{
    CALI_MARK_BEGIN("main");
    none();
    run_on_fiber(none);
    run_on_fiber(four);
    run_on_fiber(seven);
    CALI_MARK_END("main");
    printf("%d\n", total);
    return 0;
}
