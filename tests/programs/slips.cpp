// slips WAY: marks that go wrong in ways that real programs have.
#include <caliper/cali.h>

#include <string>

#include <sys/wait.h>
#include <unistd.h>

static void exception()
{
    try {
        CALI_CXX_MARK_SCOPE("guarded");
        CALI_MARK_BEGIN("raw");
        throw 1;
    } catch (int) {
    }
}

static void broken_loop()
{
    CALI_MARK_LOOP_BEGIN(steps, "steps");
    for (int step = 0;; ++step) {
        CALI_MARK_ITERATION_BEGIN(steps, step);
        if (step == 2)
            break;
        CALI_MARK_ITERATION_END(steps);
    }
    CALI_MARK_LOOP_END(steps);
}

int main(int, char** argv)
{
    const std::string way = argv[1];
    for (int child = 0; way == "children" && fork() != 0; ++child)
        if (wait(nullptr) < 0 || child == 2)
            return 0;
    CALI_CXX_MARK_FUNCTION;
    for (int round = 0; round < 3; ++round) {
        if (way == "exception")
            exception();
        if (way == "break")
            broken_loop();
        CALI_CXX_MARK_SCOPE("after");
    }
}
