/* Functions that have nothing but marks of C, so that the last is a call which a compiler would turn into a jump. */
#include <caliper/cali.h>

#ifdef __cplusplus
#define APART extern "C" __attribute__((noinline))
#else
#define APART __attribute__((noinline))
#endif

APART void with_region(void)
{
    CALI_MARK_BEGIN("sweep");
    CALI_MARK_END("sweep");
}

APART void with_function(void)
{
    CALI_MARK_FUNCTION_BEGIN;
    CALI_MARK_FUNCTION_END;
}

APART void with_phase(void)
{
    CALI_MARK_PHASE_BEGIN("set-up");
    CALI_MARK_PHASE_END("set-up");
}

APART void with_communication(void)
{
    CALI_MARK_COMM_REGION_BEGIN("halo");
    CALI_MARK_COMM_REGION_END("halo");
}

APART void with_statement(void)
{
    CALI_WRAP_STATEMENT("nothing", (void) 0);
}

APART void with_loop(void)
{
    CALI_MARK_LOOP_BEGIN(rows, "rows");
    CALI_MARK_ITERATION_BEGIN(rows, 1);
    CALI_MARK_ITERATION_END(rows);
    CALI_MARK_LOOP_END(rows);
}

APART void with_snapshot(void)
{
    cali_push_snapshot(0, 0, NULL, NULL);
    __asm__ __volatile__("");
}

#define MARK_IN_C \
    with_region(), with_function(), with_phase(), with_communication(), with_statement(), with_loop(), with_snapshot()
