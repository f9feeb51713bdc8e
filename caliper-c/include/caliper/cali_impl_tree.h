/* What nodes, entries and the log are made of. Programs do not call these themselves. */
#ifndef CALI_CALI_IMPL_TREE_H
#define CALI_CALI_IMPL_TREE_H

#include "cali_impl.h"

#ifdef __cplusplus

/* Marks an inline function that does something else than its namesake in the headers of an earlier release. A program may
   have files that were built with either, and the linker must not give one the other's function. */
#ifdef __GNUC__
#define CALI_IMPL_V2 __attribute__((__abi_tag__("v2")))
#else
#define CALI_IMPL_V2
#endif

namespace cali {
class Entry;
class Node;
} // namespace cali

extern "C" {

/* The runtime's tree. Its nodes are made when they are first asked for, and never freed. */
cali::Node* cali_impl_node(cali_id_t id);
cali::Node* cali_impl_child_node(const cali::Node* parent, cali_id_t attribute, cali_variant_t value);
void cali_impl_make_all_nodes(void);

enum {
    CALI_IMPL_OF_ATTRIBUTE, /* the attribute's innermost value */
    CALI_IMPL_OF_BRANCH,    /* the innermost of all that share its branch */
    CALI_IMPL_OF_PATH       /* the innermost region */
};

/* With CALI_INV_ID for the channel, the attribute's scope chooses the blackboard. */
void cali_impl_blackboard_entry(cali_id_t channel, cali_id_t attribute, int which, cali::Entry* entry);

/* Takes a snapshot with more entries, and without one of the blackboard's. */
void cali_impl_push_replacing(cali_id_t channel, const cali::Entry* extra, size_t count, const cali::Entry* replaced);

/* A copy of records of the runtime, so that the program reads them outside the library. */
struct cali_impl_records;

enum { CALI_IMPL_COPY_GLOBALS, CALI_IMPL_COPY_CONTEXT, CALI_IMPL_COPY_SNAPSHOT, CALI_IMPL_COPY_BUFFERED };

cali_impl_records* cali_impl_records_new(cali_id_t channel, int which);
bool cali_impl_records_next(cali_impl_records* records, const cali::Entry** entries, size_t* count);
void cali_impl_records_delete(cali_impl_records* records);

void cali_impl_spell_value(cali_variant_t value, cali_impl_sink sink, void* context);

/* None of these starts the runtime. */
int cali_impl_log_verbosity(void);
void cali_impl_log_set_verbosity(int verbosity);
void cali_impl_log_init(void);
bool cali_impl_log_is_initialized(void);
void cali_impl_log(const char* text, size_t length);
}

#endif

#endif
