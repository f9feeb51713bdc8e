/* The settings of a channel: those to create one with, or those that Channel::config() gives to a service. */
#ifndef CALI_RUNTIMECONFIG_H
#define CALI_RUNTIMECONFIG_H

#include "StringConverter.h"

#include <ostream>

namespace cali {

namespace impl {

/* CALI_GROUP_KEY */
inline std::string setting_name(const std::string& group, const std::string& key)
{
    std::string name = "CALI_" + group + "_" + key;
    for (char& letter : name)
        letter = letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
    return name;
}

template <typename Unused> struct ConfigEntries {
    struct Entry {
        const char* key;
        cali_attr_type type;
        const char *value, *descr, *long_descr;
    };

    static constexpr Entry Terminator = { nullptr, CALI_TYPE_INV, nullptr, nullptr, nullptr };
};

#if __cplusplus < 201703L
template <typename Unused> constexpr typename ConfigEntries<Unused>::Entry ConfigEntries<Unused>::Terminator;
#endif

} // namespace impl

/* The values of one group of settings, by their keys. */
class ConfigSet : public impl::ConfigEntries<void>
{
public:
    StringConverter get(const char* key) const { return m_values.count(key) ? m_values.at(key) : std::string(); }

private:
    friend class RuntimeConfig;

    config_map_t m_values;
};

class RuntimeConfig
{
public:
    typedef std::vector<std::pair<std::string, std::string>> config_entry_list_t;

    void set(const char* name, const std::string& value) { m_settings[name] = value; }

    /* Gives a value that the environment can change. */
    void preset(const char* name, const std::string& value)
    {
        if (!find(name))
            set(name, value);
    }

    void import(const config_map_t& settings)
    {
        for (const auto& setting : settings)
            m_settings[setting.first] = setting.second;
    }

    /* The value that was given to CALI_GROUP_KEY, or an empty one. */
    StringConverter get(const char* group, const char* key) const { return init(group, { { key, "" } }).get(key); }

    /* The same for some keys with their defaults. */
    ConfigSet init(const char* group, const config_entry_list_t& defaults) const
    {
        ConfigSet values;
        for (const auto& entry : defaults) {
            const char* given = find(impl::setting_name(group, entry.first).c_str());
            values.m_values[entry.first] = given ? given : entry.second;
        }
        return values;
    }

    /* The list ends with ConfigSet::Terminator. */
    ConfigSet init(const char* group, const ConfigSet::Entry* list) const
    {
        config_entry_list_t defaults;
        for (; list && list->key; ++list)
            defaults.emplace_back(list->key, list->value ? list->value : "");
        return init(group, defaults);
    }

    /* Whether the settings that are not given come from CALI_* variables, as they do at first. */
    bool allow_read_env() const { return m_reads_environment; }
    bool allow_read_env(bool allow) { return m_reads_environment = allow; }

    void print(std::ostream& out) const
    {
        for (const auto& setting : m_settings)
            out << setting.first << '=' << setting.second << '\n';
    }

private:
    friend class Caliper;

    const char* find(const char* name) const
    {
        return m_settings.count(name) ? m_settings.at(name).c_str() : m_reads_environment ? std::getenv(name) : nullptr;
    }

    config_map_t m_settings;
    bool m_reads_environment = true;
};

} // namespace cali

#endif
