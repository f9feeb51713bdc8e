/* A stand-in for rocprofiler-register. It passes a table on only if a tool has come before. */
#define _GNU_SOURCE
#include "tables.h"

#include <dlfcn.h>
#include <stdlib.h>

static struct offer {
    const char* library;
    void* table;
    int is_passed_on;
} offers[16];
static int count;

static void pass_on(struct offer* offer)
{
    if (offer->is_passed_on || !getenv("ROCPROFILER_REGISTER_FORCE_LOAD"))
        return;
    int (*set_table)(const char*, uint64_t, uint64_t, void**, uint64_t) = dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
    offer->is_passed_on = !set_table(offer->library, 0, 0, &offer->table, 1);
}

void offer_table(const char* library, void* table)
{
    if (getenv("ROCPROFILER_REGISTER_ENABLED"))
        return;
    offers[count] = (struct offer) { library, table, 0 };
    pass_on(offers + count++);
}

#if SDK_VERSION >= 10000
int rocprofiler_register_invoke_nonpropagated_registrations(void)
{
    for (int position = 0; position < count; position++)
        pass_on(offers + position);
    return 0;
}
#endif
