/* Services of the program's own. CALI_SERVICES_ENABLE and recipes name them like the library's. */
#ifndef CALI_CALIPERSERVICE_H
#define CALI_CALIPERSERVICE_H

#include "Caliper.h"

namespace cali {

/* Connects callbacks to the events of a new channel that has the service. */
typedef void (*ServiceRegisterFn)(Caliper* caliper, Channel* channel);

struct CaliperService {
    /* A name, or {"name": "meter", "config": [{"name": "unit", "value": "J"}]} for one with the setting CALI_METER_UNIT. */
    const char* name_or_spec;
    ServiceRegisterFn register_fn;
};

namespace impl {

inline void register_service(void (*function)(), cali_id_t channel) noexcept
{
    catching(channel, [&] {
        Caliper caliper;
        reinterpret_cast<ServiceRegisterFn>(function)(&caliper, &Channel(channel).events().channel);
    });
}

} // namespace impl

namespace services {

/* The list ends with {nullptr, nullptr}. Call it before the first mark, or a channel warns that it lacks the service. */
inline void add_service_specs(const CaliperService* list)
{
    for (; list && list->name_or_spec && list->register_fn; ++list)
        cali_impl_add_service(list->name_or_spec, impl::register_service, reinterpret_cast<void (*)()>(list->register_fn));
}

/* The settings that a spec declares, as a channel has them. */
inline ConfigSet init_config_from_spec(RuntimeConfig config, const char* spec)
{
    std::vector<std::string> texts;
    cali_impl_service_spec(spec, impl::collect, &texts);
    RuntimeConfig::config_entry_list_t defaults;
    for (std::size_t name = 2; name + 1 < texts.size(); name += 2)
        defaults.emplace_back(texts[name], texts[name + 1]);
    return config.init(texts.size() < 2 ? "" : texts[1].c_str(), defaults);
}

} // namespace services

template <typename Service> void Caliper::add_services(const Service* list)
{
    services::add_service_specs(list);
}

} // namespace cali

#endif
