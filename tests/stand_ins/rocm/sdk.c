/* A stand-in for rocprofiler-sdk: its tool, its contexts, and the tables that it gets. */
#define _GNU_SOURCE
#include "sdk.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void table_function(int, uint64_t, uint64_t, void**, uint64_t, void*);

int count_agents(void);

int has_two_gpus, is_initializing, is_finalized, is_started[MOST_CONTEXTS];
static int has_started, wanted_tables;
static struct client client = { .handle = 5 };
static struct tool* tool;
static table_function* on_table;

/* The real one waits for its queues' signals, in memory that HSA has freed by then. */
static void finalize(void)
{
    if (is_finalized || !tool)
        return;
    if (has_queues && hsa_system_get_info(0, NULL))
        fputs("rocprofiler-sdk ends after HSA\n", stderr);
    if (!getenv("STAND_IN_DOES_NOT_WAIT"))
        device_wait();
    memset(is_started, 0, sizeof is_started);
    tool->finalize(tool->data);
    is_finalized = 1;
}

static void finalize_client(struct client given)
{
    if (given.handle != client.handle || is_finalized)
        abort();
    finalize();
}

int rocprofiler_force_configure(struct tool* configure(uint32_t, const char*, uint32_t, struct client*))
{
    if (has_started)
        return LOCKED;
    setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", 1);
    has_started = is_initializing = 1, has_two_gpus = count_agents() == 3;
    atexit(finalize);
    tool = configure(SDK_VERSION, "stand-in", 0, &client);
    if (!client.name || client.handle != 5 || tool->initialize(finalize_client, tool->data))
        abort();
    is_initializing = 0;
    return OK;
}

int rocprofiler_at_intercept_table_registration(table_function* function, int tables)
{
    if (getenv("STAND_IN_KEEPS_ITS_TABLES"))
        return FAILED;
    return is_initializing ? on_table = function, wanted_tables = tables, OK : LOCKED;
}

int rocprofiler_set_api_table(const char* library, uint64_t version, uint64_t instance, void** tables, uint64_t count)
{
    has_started = 1;
    const int table = !strcmp(library, "hsa") ? wrap_hsa(((struct hsa_table*) *tables)->core)
        : !strcmp(library, "hip")             ? wrap_hip(*tables)
        : !strcmp(library, "roctx")           ? wrap_roctx(*tables)
                                              : wrap_compiler(*tables);
    if (table & wanted_tables)
        on_table(table, version, instance, tables, count, NULL);
    return OK;
}

/* The handles are the logical ids of the nodes, after an offset. */
int rocprofiler_query_available_agents(int version, int (*list)(int, const struct agent**, size_t, void*), size_t size, void* data)
{
    static const struct agent host = { sizeof host, HOST, CPU }, device = { sizeof device, DEVICE, GPU };
    static const struct agent second = { sizeof second, DEVICE + 1, GPU };
    const struct agent* all[] = { &host, &device, &second };
    return version == AGENT_VERSION && size <= sizeof host ? list(version, all, count_agents(), data) : FAILED;
}

int rocprofiler_create_context(uint64_t* context)
{
    static uint64_t count;
    return is_initializing ? *context = ++count, OK : LOCKED;
}

int rocprofiler_start_context(uint64_t context)
{
    return is_finalized ? FAILED : (is_started[context] = 1, OK);
}

int rocprofiler_stop_context(uint64_t context)
{
    return is_started[context] = 0;
}

int rocprofiler_get_timestamp(uint64_t* time)
{
    *time = device_time();
    return OK;
}
