/* The SDK's counters, from ROCm 7 on. SQ_WAVES has two instances, which count 100 and 101 times the number of the dispatch.
   GRBM_COUNT is 0.5. TCC_HIT fits only alone. With STAND_IN_HAS_NO_COUNTERS, their definitions are missing. */
#include "sdk.h"

#include <stdlib.h>

typedef void dispatch_function(struct dispatch_data, uint64_t*, uint64_t*, void*);
typedef void values_function(struct dispatch_data, struct counter_record*, size_t, uint64_t, void*);

/* A config is the bits of its counters. An instance's id has its counter's above its position. */
enum { WAVES = 1, CYCLES = 2, HITS = 4, ENGINE = 3 };

static uint64_t context;
static dispatch_function* on_dispatch;
static values_function* on_values;

static struct dispatch_data described(const struct session* session)
{
    return (struct dispatch_data) { .size = sizeof(struct dispatch_data), .agent = DEVICE, .queue = 1, .kernel = session->kernel,
        .dispatch = session->dispatch };
}

void start_counting(struct session* session)
{
    if (is_started[context])
        on_dispatch(described(session), &session->config, &session->user_data, NULL);
}

void end_counting(const struct session* session)
{
    struct counter_record records[4];
    size_t count = 0;
    for (int counter = WAVES; counter <= HITS; counter *= 2)
        for (int position = 0; session->config & counter && position <= (counter == WAVES); position++)
            records[count++] = (struct counter_record) { counter << 8 | position,
                counter == WAVES ? (100.0 + position) * session->dispatch : 0.5, session->dispatch, 0, DEVICE };
    on_values(described(session), records, count, session->user_data, NULL);
}

#if SDK_VERSION >= 10000
int rocprofiler_configure_callback_dispatch_counting_service(uint64_t given, dispatch_function* first, void* data, values_function* second)
{
    context = given, on_dispatch = first, on_values = second;
    return data ? FAILED : OK;
}

int rocprofiler_iterate_agent_supported_counters(uint64_t agent, int (*list)(uint64_t, uint64_t*, size_t, void*), void* data)
{
    if (getenv("STAND_IN_HAS_NO_COUNTERS"))
        abort();
    return agent == DEVICE ? list(agent, (uint64_t[]) { WAVES, CYCLES, HITS }, 3, data) : FAILED;
}

int rocprofiler_query_counter_info(uint64_t id, int version, struct counter_info* info)
{
    *info = (struct counter_info) { .id = id, .name = id == WAVES ? "SQ_WAVES" : id == CYCLES ? "GRBM_COUNT" : "TCC_HIT" };
    return version == COUNTER_INFO_VERSION ? OK : FAILED;
}

int rocprofiler_iterate_counter_dimensions(uint64_t id, int (*list)(uint64_t, const struct dimension*, size_t, void*), void* data)
{
    return id == WAVES ? list(id, &(struct dimension) { "DIMENSION_SHADER_ENGINE", 2, ENGINE }, 1, data) : FAILED;
}

int rocprofiler_create_counter_config(uint64_t agent, const uint64_t* counters, size_t count, uint64_t* config)
{
    uint64_t bits = 0;
    while (count--)
        bits |= counters[count];
    return agent != DEVICE || hsa_system_get_info(0, NULL) || bits > HITS ? FAILED : (*config = bits, OK);
}

int rocprofiler_query_record_counter_id(uint64_t instance, uint64_t* counter)
{
    *counter = instance >> 8;
    return OK;
}

int rocprofiler_query_record_dimension_position(uint64_t instance, uint64_t dimension, size_t* position)
{
    *position = instance & 255;
    return dimension == ENGINE ? OK : FAILED;
}
#endif
