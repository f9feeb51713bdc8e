// Each mark of C and C++, in a function of its own. `marks hook` only allocates, and `marks spin` marks for a while.
#include "marks.h"

#include <caliper/Caliper.h>

#include <cstdlib>
#include <ctime>

APART void with_function_guard() { CALI_CXX_MARK_FUNCTION; }
APART void with_scope() { CALI_CXX_MARK_SCOPE("block"); }

APART void with_loop_guard()
{
    CALI_CXX_MARK_LOOP_BEGIN(columns, "columns");
    {
        CALI_CXX_MARK_LOOP_ITERATION(columns, 2);
    }
    CALI_CXX_MARK_LOOP_END(columns);
}

APART void with_annotation(cali::Annotation& level) { level.begin("fine").set("coarse").end(); }
APART void with_value_guard() { cali::Annotation::Guard guard(cali::Annotation("the number of the block").begin(6)); }

APART void with_runtime(const cali::Attribute& colour)
{
    cali::Caliper runtime;
    runtime.begin(colour, cali::Variant(1));
    runtime.set(colour, cali::Variant(2));
    runtime.end(colour);
}

APART void with_block()
{
    void* volatile block = std::malloc(7001);
    std::free(block);
    block = nullptr;
}

int main(int argc, char** argv)
{
    cali_init();
    if (argc == 1) {
        MARK_IN_C;
        with_function_guard();
        with_scope();
        with_loop_guard();
        cali::Annotation level("level");
        with_annotation(level);
        with_value_guard();
        with_runtime(cali::Caliper().create_attribute("colour", CALI_TYPE_INT));
    } else if (argv[1][0] == 'h') {
        with_block();
        with_value_guard();
    } else {
        while (std::clock() < CLOCKS_PER_SEC * 3 / 10)
            for (int round = 0; round < 1000; ++round)
                with_value_guard();
    }
}
