/* What the macros and the C++ classes are made of. Programs do not call these themselves. */
#ifndef CALI_CALI_IMPL_H
#define CALI_CALI_IMPL_H

#include "cali_functions.h"

#if defined(__cplusplus)
#define CALI_IMPL_INLINE inline
#elif defined(__GNUC__)
/* Unlike a static function, this may be used in a program's own inline functions. */
#define CALI_IMPL_INLINE extern __inline__ __attribute__((__gnu_inline__, __always_inline__))
#else
#define CALI_IMPL_INLINE static inline
#endif

#ifdef __GNUC__
#define CALI_IMPL_UNUSED __attribute__((__unused__))
#else
#define CALI_IMPL_UNUSED
#endif

/* Follows a mark. As the last call of a function, that would become a jump, and its call path would lack the function. */
#ifdef __GNUC__
#define CALI_IMPL_KEEP_FRAME __asm__ __volatile__("")
#else
#define CALI_IMPL_KEEP_FRAME (void) 0
#endif

enum {
    CALI_IMPL_ANNOTATION,
    CALI_IMPL_FUNCTION,
    CALI_IMPL_STATEMENT,
    CALI_IMPL_LOOP,
    CALI_IMPL_PHASE,
    CALI_IMPL_COMMUNICATION
};

#ifdef __cplusplus
extern "C" {
#endif

CALI_IMPL_HOT void cali_impl_begin(unsigned kind, const char* name, size_t length);
CALI_IMPL_HOT void cali_impl_end(unsigned kind, const char* name, size_t length);
CALI_IMPL_HOT void cali_impl_end_innermost(unsigned kind);
CALI_IMPL_HOT unsigned cali_impl_begin_scope(unsigned kind, const char* name, size_t length);
CALI_IMPL_HOT void cali_impl_end_scope(unsigned scope); /* It takes what the begin has returned. */
CALI_IMPL_HOT void cali_impl_end_loop(const char* name, size_t length); /* Without a name, the innermost. */
cali_id_t cali_impl_begin_loop(const char* name); /* Returns the attribute of its iterations. */

/* The compiler works out the length of a literal, which spares the library from looking for its end. */
CALI_IMPL_INLINE void cali_impl_mark_begin(unsigned kind, const char* name)
{
    cali_impl_begin(kind, name, name ? strlen(name) : 0);
    CALI_IMPL_KEEP_FRAME;
}

CALI_IMPL_INLINE void cali_impl_mark_end(unsigned kind, const char* name)
{
    cali_impl_end(kind, name, name ? strlen(name) : 0);
    CALI_IMPL_KEEP_FRAME;
}

CALI_IMPL_INLINE void cali_impl_mark_statement_end(void)
{
    cali_impl_end_innermost(CALI_IMPL_STATEMENT);
    CALI_IMPL_KEEP_FRAME;
}

CALI_IMPL_INLINE void cali_impl_mark_loop_end(void)
{
    cali_impl_end_loop(NULL, 0);
    CALI_IMPL_KEEP_FRAME;
}

/* With CALI_INV_ID for the channel, the attribute's scope chooses the blackboard. */
CALI_IMPL_HOT void cali_impl_begin_value(cali_id_t channel, cali_id_t attribute, cali_variant_t value);
CALI_IMPL_HOT void cali_impl_set_value(cali_id_t channel, cali_id_t attribute, cali_variant_t value);
void cali_impl_end_value(cali_id_t attribute, cali_variant_t expected);
void cali_impl_channel_end(cali_id_t channel, cali_id_t attribute);
CALI_IMPL_HOT void cali_impl_begin_string(cali_id_t attribute, const char* text, size_t length);

/* The same for cali::Caliper, whose marks count as fewer frames in CALI_CALLPATH_SKIP_FRAMES. */
CALI_IMPL_HOT void cali_impl_caliper_begin(cali_id_t attribute, cali_variant_t value, cali_id_t channel);
CALI_IMPL_HOT void cali_impl_caliper_set(cali_id_t attribute, cali_variant_t value, cali_id_t channel);
CALI_IMPL_HOT void cali_impl_caliper_end(cali_id_t attribute, cali_id_t channel);

CALI_IMPL_HOT cali_id_t cali_impl_find_attribute(const char* name, size_t length);
cali_variant_t cali_impl_attribute_metadata(cali_id_t attribute, cali_id_t key);
cali_id_t cali_impl_attribute_after(cali_id_t previous); /* CALI_INV_ID comes before the first and after the last. */
void cali_impl_visit_globals(cali_id_t channel, cali_entry_proc_fn visit, void* context);
void cali_impl_visit_snapshot(cali_id_t channel, cali_entry_proc_fn visit, void* context);

typedef struct {
    const char* name; /* NULL unless it has begun */
    size_t length;
    uint64_t began;
} cali_impl_async;

void cali_impl_async_begin(const char* name, cali_impl_async* event);
void cali_impl_async_end(const cali_impl_async* event);
void cali_impl_push_async(int count, const cali_id_t attributes[], const cali_variant_t values[]);

/* Blocks of memory. With CALI_INV_ID for the channel, all hear of them. */
void cali_impl_track(cali_id_t channel, uintptr_t start, const char* label, size_t element_size, const size_t* dimensions,
                     size_t rank, int count, const cali_id_t attributes[], const cali_variant_t values[]);
void cali_impl_untrack(cali_id_t channel, uintptr_t start);

/* Gets text that is valid during the call. */
typedef void (*cali_impl_sink)(void* context, const char* text, size_t length);

cali_id_t cali_impl_channel_from(cali_id_t least); /* The first channel with at least this id, or CALI_INV_ID. */
void cali_impl_channel_name(cali_id_t channel, cali_impl_sink sink, void* context);
void cali_impl_channel_clear(cali_id_t channel);
void cali_impl_channel_close(cali_id_t channel); /* Deletes it, and first writes it if it never was and would be. */
void cali_impl_channel_describe(cali_id_t channel, const char* global, const char* value);
void cali_impl_write_report(cali_id_t channel, const char* query, int options, cali_impl_sink sink, void* context);

/* Reports across ranks. A communicator is an MPI_Comm as a number. Without a sink, the channel's own output is written. */
int cali_impl_meets_ranks(cali_configset_t settings);
int cali_impl_names_communicators(void);
int cali_impl_leave_world(cali_id_t channel, const uintptr_t* communicator); /* Returns 0 if that has all ranks. */
void cali_impl_flush_among(cali_id_t channel, uintptr_t communicator, cali_impl_sink sink, void* context);

/* `totals` gets the time in regions, and all the time. */
void cali_impl_region_profile_settings(cali_impl_sink sink, void* context);
void cali_impl_region_times(cali_id_t channel, const char* attribute, bool is_inclusive,
                            void (*visit)(void* context, const char* name, size_t length, double seconds), void* context,
                            double totals[2]);

#ifdef __cplusplus
}

extern "C++" {
#include <map>
#include <string>
#include <vector>

namespace cali {

typedef std::map<std::string, std::string> config_map_t;

namespace impl {

/* The sink that adds to a std::vector<std::string>. */
inline void collect(void* texts, const char* text, size_t length) noexcept
{
    static_cast<std::vector<std::string>*>(texts)->emplace_back(text, length);
}

inline std::string first(const std::vector<std::string>& texts)
{
    return texts.empty() ? std::string() : texts.front();
}

/* From names and values in turn. Of two values for one name, the later counts. */
inline config_map_t paired(const std::vector<std::string>& texts)
{
    config_map_t pairs;
    for (std::size_t name = 0; name + 1 < texts.size(); name += 2)
        pairs[texts[name]] = texts[name + 1];
    return pairs;
}

inline cali_configset_t create_configset(const config_map_t& settings)
{
    cali_configset_t set = cali_create_configset(nullptr);
    for (const auto& setting : settings)
        cali_configset_set(set, setting.first.c_str(), setting.second.c_str());
    return set;
}

inline cali_id_t create_channel(const char* name, int flags, const config_map_t& settings)
{
    cali_configset_t set = create_configset(settings);
    const cali_id_t channel = cali_create_channel(name, flags, set);
    cali_delete_configset(set);
    return channel;
}

} // namespace impl
} // namespace cali
}
#endif

#endif
