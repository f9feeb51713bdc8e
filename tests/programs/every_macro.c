/* Uses each macro once. It is C and C++. Prints how many arguments were evaluated, and what the statement gave. */
#include <caliper/cali.h>

#include <stdio.h>

static int evaluated;

static const char* counted(const char* name)
{
    ++evaluated;
    return name;
}

int main(void)
{
    const char* const only_used_in_a_mark = "phase";
    CALI_MARK_FUNCTION_BEGIN;
    CALI_MARK_PHASE_BEGIN(only_used_in_a_mark);
    evaluated == 0 ? CALI_MARK_BEGIN(counted("region")) : CALI_MARK_BEGIN("never");
    CALI_MARK_COMM_REGION_BEGIN("exchange");
    CALI_WRAP_STATEMENT("statement", int answer = 42);
    CALI_MARK_COMM_REGION_END("exchange");
    CALI_MARK_LOOP_BEGIN(steps, "steps");
    for (long step = 0; step < 2; ++step) {
        CALI_MARK_ITERATION_BEGIN(steps, step);
        CALI_MARK_ITERATION_END(steps);
    }
    CALI_MARK_LOOP_END(steps);
#ifdef __cplusplus
    {
        CALI_CXX_MARK_FUNCTION;
        CALI_CXX_MARK_SCOPE("scope");
        CALI_CXX_MARK_LOOP_BEGIN(sweeps, "sweeps");
        for (unsigned sweep = 0; sweep < 2; ++sweep) {
            CALI_CXX_MARK_LOOP_ITERATION(sweeps, sweep);
        }
        CALI_CXX_MARK_LOOP_END(sweeps);
    }
#endif
    CALI_MARK_END("region");
    CALI_MARK_PHASE_END(only_used_in_a_mark);
    CALI_MARK_FUNCTION_END;
    printf("%d %d\n", evaluated, answer);
    return 0;
}
