/* Heat spreads along a rod. It shows regions, functions, a loop and a fact about the run.

       cc heat.c -o heat $(pkg-config --cflags --libs caliper)
       CALI_CONFIG=runtime-report ./heat */
#include <caliper/cali.h>

#include <stdio.h>
#include <string.h>

enum { CELLS = 100000, STEPS = 200 };

static double rod[CELLS], next[CELLS];

static void diffuse(void)
{
    CALI_MARK_FUNCTION_BEGIN;
    for (int cell = 1; cell < CELLS - 1; cell++)
        next[cell] = rod[cell] + 0.25 * (rod[cell - 1] - 2 * rod[cell] + rod[cell + 1]);
    CALI_MARK_FUNCTION_END;
}

int main(void)
{
    CALI_MARK_FUNCTION_BEGIN;
    cali_set_global_int_byname("cells", CELLS);

    CALI_MARK_BEGIN("setup");
    for (int cell = 0; cell < CELLS; cell++)
        rod[cell] = cell == CELLS / 2 ? 1000 : 20;
    CALI_MARK_END("setup");

    CALI_MARK_LOOP_BEGIN(steps, "steps");
    for (int step = 0; step < STEPS; step++) {
        CALI_MARK_ITERATION_BEGIN(steps, step);
        diffuse();
        CALI_WRAP_STATEMENT("copy", memcpy(rod, next, sizeof rod));
        CALI_MARK_ITERATION_END(steps);
    }
    CALI_MARK_LOOP_END(steps);

    fprintf(stderr, "The middle has cooled to %.1f degrees.\n", rod[CELLS / 2]);
    CALI_MARK_FUNCTION_END;
    return 0;
}
