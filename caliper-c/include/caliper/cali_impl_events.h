/* What a channel's callbacks and the services in C++ are made of. Programs do not call these themselves. */
#ifndef CALI_CALI_IMPL_EVENTS_H
#define CALI_CALI_IMPL_EVENTS_H

#include "cali_impl_tree.h"

#ifdef __cplusplus
extern "C" {

enum {
    CALI_IMPL_CREATE_ATTRIBUTE,
    CALI_IMPL_PRE_BEGIN,
    CALI_IMPL_POST_BEGIN,
    CALI_IMPL_PRE_SET,
    CALI_IMPL_PRE_END,
    CALI_IMPL_ASYNC_EVENT,
    CALI_IMPL_CREATE_THREAD,
    CALI_IMPL_RELEASE_THREAD,
    CALI_IMPL_POST_INIT,
    CALI_IMPL_PRE_FINISH,
    CALI_IMPL_FINISH,
    CALI_IMPL_TAKE_SNAPSHOT,
    CALI_IMPL_PROCESS_SNAPSHOT,
    CALI_IMPL_PRE_FLUSH,
    CALI_IMPL_FLUSH,
    CALI_IMPL_POST_FLUSH,
    CALI_IMPL_POSTPROCESS,
    CALI_IMPL_WRITE_OUTPUT,
    CALI_IMPL_TRACK_MEMORY,
    CALI_IMPL_UNTRACK_MEMORY,
    CALI_IMPL_CLEAR,
    CALI_IMPL_OF_PROGRAM /* Only the program calls it. */
};

/* The arguments of cali_impl_track. */
struct cali_impl_block {
    const void* start;
    const char* label;
    size_t element_size, rank;
    const size_t* dimensions;
    size_t count;
    const cali_id_t* attributes;
    const cali_variant_t* values;
};

struct cali_impl_arguments;

struct cali_impl_call {
    unsigned kind;
    cali_id_t attribute;
    cali_variant_t value;
    const cali_impl_block* block;
    cali_impl_arguments* arguments;
};

typedef void cali_impl_dispatch(void* events, const cali_impl_call* call);

bool cali_impl_has_runtime(void);
void cali_impl_finish(int signal);

/* Returns the channel's events. If it has none, it takes the ones that are offered. */
void* cali_impl_channel_events(cali_id_t channel, void* offered, cali_impl_dispatch* dispatch);
void cali_impl_channel_connect(cali_id_t channel, unsigned kind);

/* Fills in as many entries of a call's info or record as there is room for, and returns how many there are. */
size_t cali_impl_call_entries(const cali_impl_call* call, bool is_record, cali::Entry* entries, size_t room);
void cali_impl_call_add_result(const cali_impl_call* call, const cali::Entry* entries, size_t count);

/* Both give names and values in turn. A spec first gives "name" and the service's. */
void cali_impl_channel_settings(cali_id_t channel, cali_impl_sink sink, void* context);
void cali_impl_service_spec(const char* spec, cali_impl_sink sink, void* context);

void cali_impl_add_service(const char* spec, void (*run)(void (*function)(), cali_id_t channel), void (*function)());

/* Whether asking for the first finds the second, as `region` does its classic kinds. */
bool cali_impl_attribute_includes(cali_id_t attribute, cali_id_t other);

int cali_impl_parse_flag(const char* text); /* 1, 0, or -1 if it is neither. */
bool cali_impl_split_list(const char* text, const char* separators, cali_impl_sink sink, void* context);

/* A list as in CALI_EVENT_INCLUDE_REGIONS. One that is empty, or has a fault, gives NULL. It is never freed. */
struct cali_impl_filter;
const cali_impl_filter* cali_impl_filter_new(const char* setting, const char* list);
bool cali_impl_filter_matches(const cali_impl_filter* filter, const char* name, size_t length);

/* Warns once for each channel and message. */
void cali_impl_callback_warning(cali_id_t channel, const char* message, const char* detail);
}
#endif

#endif
