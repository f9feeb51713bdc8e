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
cali_id_t cali_impl_begin_loop(const char* name); /* Returns the attribute of its iterations. */

/* The compiler works out the length of a literal, which spares the library from looking for its end. */
CALI_IMPL_INLINE void cali_impl_mark_begin(unsigned kind, const char* name)
{
    cali_impl_begin(kind, name, name ? strlen(name) : 0);
}

CALI_IMPL_INLINE void cali_impl_mark_end(unsigned kind, const char* name)
{
    cali_impl_end(kind, name, name ? strlen(name) : 0);
}

/* With CALI_INV_ID for the channel, the attribute's scope chooses the blackboard. */
void cali_impl_begin_value(cali_id_t channel, cali_id_t attribute, cali_variant_t value);
void cali_impl_set_value(cali_id_t channel, cali_id_t attribute, cali_variant_t value);
void cali_impl_end_value(cali_id_t attribute, cali_variant_t expected);
void cali_impl_channel_end(cali_id_t channel, cali_id_t attribute);

cali_variant_t cali_impl_attribute_metadata(cali_id_t attribute, cali_id_t key);
cali_id_t cali_impl_attribute_after(cali_id_t previous); /* CALI_INV_ID comes before the first and after the last. */
void cali_impl_visit_globals(cali_entry_proc_fn visit, void* context);

/* Gets text that is valid during the call. */
typedef void (*cali_impl_sink)(void* context, const char* text, size_t length);

cali_id_t cali_impl_channel_from(cali_id_t least); /* The first channel with at least this id, or CALI_INV_ID. */
void cali_impl_channel_name(cali_id_t channel, cali_impl_sink sink, void* context);
void cali_impl_channel_clear(cali_id_t channel);
void cali_impl_write_report(cali_id_t channel, const char* query, int options, cali_impl_sink sink, void* context);

#ifdef __cplusplus
}

extern "C++" {
#include <string>
#include <vector>

namespace cali {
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

} // namespace impl
} // namespace cali
}
#endif

#endif
