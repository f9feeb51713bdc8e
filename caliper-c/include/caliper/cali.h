/* Caliper's annotation API for C and C++: the functions of cali_functions.h and the macros of cali_macros.h. */
#ifndef CALI_CALI_H
#define CALI_CALI_H

#include "cali_functions.h"
#include "cali_macros.h"

#ifdef __cplusplus
extern "C++" {
#include <iostream>

namespace cali {

/* cali_create_channel, with the settings in a map. */
inline cali_id_t create_channel(const char* name, int flags, const config_map_t& settings)
{
    return impl::create_channel(name, flags, settings);
}

/* Is in a context, from cali_current_context(), until the end of the block. */
class ContextGuard
{
public:
    explicit ContextGuard(cali_context_t context) { cali_enter_context(context); }
    ~ContextGuard() { cali_leave_context(); }

    ContextGuard(const ContextGuard&) = delete;
    ContextGuard& operator=(const ContextGuard&) = delete;
};

/* Writes the result of a CalQL query over a channel's records. `options` are of cali_flush_opt. */
inline void write_report_for_query(cali_id_t channel, const char* query, int options, std::ostream& out)
{
    std::vector<std::string> report;
    cali_impl_write_report(channel, query, options, impl::collect, &report);
    out << impl::first(report);
}

} // namespace cali
}
#endif

#endif
