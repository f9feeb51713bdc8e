/* The ways in for NVTX, which loads this library because a variable names it, and for ROCTx, whose functions these replace. */
#include "library.h"

EXPORTED int InitializeInjectionNvtx2(void* get_export_table)
{
    return load_library() && library.impl_attach_nvtx(get_export_table);
}

/* A program's own libcaliper may be too old to have this. A failure would turn off the ranges of NVTX's core too. */
EXPORTED int InitializeInjectionNvtxExtension(void* module)
{
    return load_library() && (!library.impl_attach_nvtx_extension || library.impl_attach_nvtx_extension(module));
}

EXPORTED int roctxRangePushA(const char* name)
{
    return load_library() ? library.impl_range_push(name) : 0;
}

EXPORTED int roctxRangePop(void)
{
    return load_library() ? library.impl_range_pop() : 0;
}

EXPORTED void roctxMarkA(const char* name)
{
    if (load_library())
        library.impl_mark(name);
}

EXPORTED uint64_t roctxRangeStartA(const char* name)
{
    return load_library() ? library.impl_range_start(name) : 0;
}

EXPORTED void roctxRangeStop(uint64_t id)
{
    if (load_library())
        library.impl_range_stop(id);
}

/* Windows are of the whole process, whichever thread is named. */
EXPORTED int roctxProfilerPause(uint64_t thread __attribute__((unused)))
{
    if (load_library())
        library.pause();
    return 0;
}

EXPORTED int roctxProfilerResume(uint64_t thread __attribute__((unused)))
{
    if (load_library())
        library.resume();
    return 0;
}
