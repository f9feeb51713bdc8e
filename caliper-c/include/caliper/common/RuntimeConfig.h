/* The settings of a channel that cali::Caliper::create_channel makes. */
#ifndef CALI_RUNTIMECONFIG_H
#define CALI_RUNTIMECONFIG_H

#include "../cali_impl.h"

namespace cali {

class RuntimeConfig
{
public:
    void set(const char* name, const std::string& value) { m_settings[name] = value; }

    void import(const config_map_t& settings)
    {
        for (const auto& setting : settings)
            m_settings[setting.first] = setting.second;
    }

    /* Whether the settings that are not given come from CALI_* variables, as they do at first. */
    bool allow_read_env() const { return m_reads_environment; }
    bool allow_read_env(bool allow) { return m_reads_environment = allow; }

private:
    friend class Caliper;

    config_map_t m_settings;
    bool m_reads_environment = true;
};

} // namespace cali

#endif
