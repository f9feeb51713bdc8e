// A job on another thread, which an exception ends.
#include <caliper/cali.h>

#include <thread>

int main()
{
    CALI_CXX_MARK_SCOPE("submit");
    std::thread([context = cali_current_context()] {
        CALI_CXX_MARK_SCOPE("worker");
        try {
            cali::ContextGuard inside(context);
            CALI_CXX_MARK_SCOPE("job");
            throw 1;
        } catch (int) {
            CALI_CXX_MARK_SCOPE("after");
        }
    }).join();
}
