/* A stand-in for the ROCTx of rocprofiler-sdk, which does nothing but offer its table. */
#include "tables.h"

static void nothing(const char* function __attribute__((unused)), const void* argument __attribute__((unused))) {}

static struct roctx_table functions = { nothing };

static void offer(void)
{
    offer_table("roctx", &functions);
}

/* Any function of ROCTx, by its name. One that starts a range returns 77. */
void gpu_roctx(const char* function, const void* argument)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, offer);
    functions.call(function, argument);
}

int roctxGetThreadId(uint64_t* thread)
{
    gpu_roctx("roctxGetThreadId", thread);
    return 0;
}
