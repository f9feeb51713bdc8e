/* cali_ConfigManager for C++. cali-manager.h describes what it does. */
#include "cali-manager.h"

#ifndef CALI_CONFIGMANAGER_H
#define CALI_CONFIGMANAGER_H

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace cali {

/* Copies share one manager. */
class ConfigManager
{
public:
    typedef std::map<std::string, std::string> argmap_t;

    ConfigManager() : m_owner(std::make_shared<Owner>()) {}
    explicit ConfigManager(const char* config) : ConfigManager() { add(config); }

    /* Declared so that there is no move, which would leave a manager with nothing behind it. */
    ConfigManager(const ConfigManager&) = default;
    ConfigManager& operator=(const ConfigManager&) = default;

    /* Returns whether there has been no error. */
    bool add(const char* config)
    {
        cali_ConfigManager_add(handle(), config);
        return !error();
    }

    /* The same, and the name=value pairs that are no option go to `extra`. */
    bool add(const char* config, argmap_t& extra)
    {
        const std::vector<std::string> pairs = ask(cali_impl_manager_add_with_extra, config);
        for (std::size_t name = 0; name + 1 < pairs.size(); name += 2)
            extra[pairs[name]] = pairs[name + 1];
        return !error();
    }

    /* What is wrong with a config string, or an empty string. */
    std::string check(const char* config, bool allow_extra = false) const
    {
        return impl::first(ask(allow_extra ? cali_impl_manager_check_with_extra : cali_impl_manager_check, config));
    }

    bool error() const { return cali_ConfigManager_error(handle()); }

    std::string error_msg() const
    {
        cali_SHROUD_array array;
        cali_ConfigManager_error_msg_bufferify(handle(), &array);
        const std::string message(array.addr.ccharp, array.elem_len);
        cali_SHROUD_memory_destructor(&array.cxx);
        return message;
    }

    void set_default_parameter(const char* option, const char* value)
    {
        cali_ConfigManager_set_default_parameter(handle(), option, value);
    }

    void set_default_parameter_for_config(const char* recipe, const char* option, const char* value)
    {
        cali_ConfigManager_set_default_parameter_for_config(handle(), recipe, option, value);
    }

    void add_config_spec(const char* json) { cali_ConfigManager_add_config_spec(handle(), json); }
    void add_option_spec(const char* json) { cali_ConfigManager_add_option_spec(handle(), json); }

    /* Defines the recipes and options of a JSON file. */
    void load(const char* file) { cali_impl_manager_load(handle(), file); }

    void start() { cali_ConfigManager_start(handle()); }
    void stop() { cali_ConfigManager_stop(handle()); }
    void flush() { cali_ConfigManager_flush(handle()); }

    /* The names of the recipes, a recipe's description, and that together with its options. */
    std::vector<std::string> available_config_specs() const { return ask(cali_impl_manager_recipes, ""); }
    std::string get_description_for_spec(const char* name) const { return impl::first(ask(cali_impl_manager_description, name)); }
    std::string get_documentation_for_spec(const char* name) const { return impl::first(ask(cali_impl_manager_documentation, name)); }

    /* The same for the built-in recipes. */

    static std::vector<std::string> available_configs() { return ConfigManager().available_config_specs(); }

    static std::vector<std::string> get_config_docstrings()
    {
        const ConfigManager manager;
        std::vector<std::string> texts = manager.available_config_specs();
        for (std::string& text : texts)
            text = manager.get_documentation_for_spec(text.c_str());
        return texts;
    }

    static std::string check_config_string(const char* config, bool allow_extra = false)
    {
        return ConfigManager().check(config, allow_extra);
    }

private:
    struct Owner {
        cali_ConfigManager manager;

        Owner() { cali_ConfigManager_new(&manager); }
        Owner(const Owner&) = delete;
        Owner& operator=(const Owner&) = delete;
        ~Owner() { cali_ConfigManager_delete(&manager); }
    };

    cali_ConfigManager* handle() const { return &m_owner->manager; }

    std::vector<std::string> ask(cali_impl_question* question, const char* text) const
    {
        std::vector<std::string> answers;
        question(handle(), text, impl::collect, &answers);
        return answers;
    }

    std::shared_ptr<Owner> m_owner;
};

} // namespace cali

#endif
