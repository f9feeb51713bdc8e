/* cali_ConfigManager for C++. cali-manager.h and wrapConfigManager.h describe what it does. */
#ifndef CALI_CONFIGMANAGER_H
#define CALI_CONFIGMANAGER_H

#include "ChannelController.h"

#include <cstdlib>

namespace cali {

/* Copies share one manager. */
class ConfigManager
{
public:
    typedef std::map<std::string, std::string> argmap_t;
    typedef std::vector<std::pair<std::string, std::string>> arglist_t;
    typedef std::shared_ptr<ChannelController> ChannelPtr;
    typedef std::vector<ChannelPtr> ChannelList;

    /* The options that a config string gives to one recipe, for a controller of the program's own. */
    class Options
    {
    public:
        bool is_set(const char* option) const { return pairs(CALI_IMPL_OPTIONS).count(option) > 0; }
        std::vector<std::string> enabled_options() const { return tell(CALI_IMPL_ENABLED_OPTIONS); }

        bool is_enabled(const char* option) const
        {
            const std::vector<std::string> enabled = enabled_options();
            return std::count(enabled.begin(), enabled.end(), option) > 0;
        }

        std::string get(const char* option, const char* otherwise = "") const
        {
            return is_set(option) ? pairs(CALI_IMPL_OPTIONS)[option] : otherwise;
        }

        /* Empty, since an option that cannot be served has been left out with a warning. */
        std::string check() const { return std::string(); }

        /* Each adds what the options bring: services and settings, globals, and clauses for "local" or "cross". */

        void update_channel_config(config_map_t& settings) const
        {
            config_map_t of_spec = pairs(CALI_IMPL_OWN_SETTINGS);
            for (const auto& added : pairs(CALI_IMPL_OPTION_SETTINGS)) {
                std::string& value = settings[added.first];
                /* A controller that has made a file's name from `output` keeps it. */
                const bool is_output = added.first.find("_FILENAME") != std::string::npos && added.second == get("output");
                if (is_output && value != of_spec[added.first])
                    continue;
                value = added.first == "CALI_SERVICES_ENABLE" ? value + "," + added.second : added.second;
            }
        }

        void update_channel_metadata(info_map_t& globals) const
        {
            for (const auto& added : pairs(CALI_IMPL_GLOBALS))
                globals[added.first] = added.second;
        }

        std::string build_query(const char* level, const std::string& query) const
        {
            return query + impl::first(tell(CALI_IMPL_CLAUSES, level));
        }

    private:
        friend class ConfigManager;

        explicit Options(cali_impl_recipe* recipe) : m_recipe(recipe, cali_impl_recipe_release) {}

        std::vector<std::string> tell(cali_impl_topic topic, const char* level = "") const
        {
            std::vector<std::string> answers;
            cali_impl_recipe_tell(m_recipe.get(), topic, level, impl::collect, &answers);
            return answers;
        }

        config_map_t pairs(cali_impl_topic topic) const { return impl::paired(tell(topic)); }
        std::string name() const { return impl::first(tell(CALI_IMPL_NAME)); }

        std::shared_ptr<cali_impl_recipe> m_recipe;
    };

    typedef ChannelController* (*CreateConfigFn)(const char* name, const config_map_t& settings, const Options& options);
    typedef std::string (*CheckArgsFn)(const Options& options); /* Returns what is wrong, or an empty string. */

    /* A recipe's JSON with functions of the program's own, each of which may be null. */
    struct ConfigInfo {
        const char* spec;
        CreateConfigFn create;
        CheckArgsFn check_args;
    };

    CALI_IMPL_V2 ConfigManager() : m_shared(std::make_shared<State>()) { m_shared->infos = globals().infos; }

    explicit ConfigManager(const char* config) : ConfigManager() { add(config); }

    /* Declared so that there is no move, which would leave a manager with nothing behind it. */
    ConfigManager(const ConfigManager&) = default;
    ConfigManager& operator=(const ConfigManager&) = default;

    /* Returns whether there has been no error. An unknown word outside parentheses is one, but the rest is added. */
    bool add(const char* config) { return keep(controllers(config, CALI_IMPL_KEEP_KNOWN)); }

    /* The words and name=value pairs that are no option go to `extra`, also those of earlier calls. A word has an empty
       value, and a name that `extra` has already keeps its own. */
    CALI_IMPL_V2 bool add(const char* config, argmap_t& extra)
    {
        const bool is_right = keep(controllers(config, CALI_IMPL_ALLOW_EXTRA));
        extra.insert(m_shared->extra.begin(), m_shared->extra.end());
        return is_right;
    }

    /* As add, but leaves the controllers to the caller, and an unknown word only gets a warning. */
    ChannelList parse(const char* config) { return controllers(config, CALI_IMPL_KEEP_KNOWN | CALI_IMPL_ONLY_WARN); }

    /* What is wrong with a config string, or an empty string. */
    std::string check(const char* config, bool allow_extra = false) const
    {
        return read(config, CALI_IMPL_ONLY_CHECK | (allow_extra ? CALI_IMPL_ALLOW_EXTRA : 0)).error;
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

    void add_config_spec(const char* json) { add_config_spec(ConfigInfo { json, nullptr, nullptr }); }
    void add_option_spec(const char* json) { cali_ConfigManager_add_option_spec(handle(), json); }

    void add_config_spec(const ConfigInfo& info)
    {
        for (const std::string& name : ask(cali_impl_manager_define, info.spec))
            m_shared->infos[name] = info;
    }

    /* Defines the recipes and options of a JSON file. */
    void load(const char* file) { cali_impl_manager_load(handle(), file); }

    /* The controllers that have been added, or the first of a recipe's, if there is one. */
    ChannelList get_all_channels() const { return m_shared->channels; }

    ChannelPtr get_channel(const char* name) const
    {
        for (const ChannelPtr& channel : m_shared->channels)
            if (name && channel->name() == name)
                return channel;
        return ChannelPtr();
    }

    void start()
    {
        /* None is charged with the time that it takes to create the others. */
        each(&ChannelController::create);
        each(&ChannelController::start);
    }

    void stop() { each(&ChannelController::stop); }
    void flush() { each(&ChannelController::flush); }

    /* The names of the recipes, a recipe's description, and that together with its options. */
    std::vector<std::string> available_config_specs() const { return ask(cali_impl_manager_recipes, ""); }
    std::string get_description_for_spec(const char* name) const { return impl::first(ask(cali_impl_manager_description, name)); }
    std::string get_documentation_for_spec(const char* name) const { return impl::first(ask(cali_impl_manager_documentation, name)); }

    /* The same for the recipes that every manager has. */

    static std::vector<std::string> available_configs()
    {
        const ConfigManager manager;
        return manager.ask(cali_impl_manager_recipes, "");
    }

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
    friend void add_global_config_specs(const ConfigInfo** infos);

    struct State {
        cali_ConfigManager manager;
        std::map<std::string, ConfigInfo> infos;
        ChannelList channels;
        argmap_t extra;

        State() { cali_ConfigManager_new(&manager); }
        State(const State&) = delete;
        State& operator=(const State&) = delete;
        ~State() { cali_ConfigManager_delete(&manager); }
    };

    struct Reading {
        std::vector<Options> recipes;
        std::vector<std::string> texts;
        std::string error;
    };

    struct Globals {
        std::map<std::string, ConfigInfo> infos;
        ChannelList configured; /* The program's own controllers that CALI_CONFIG has named. */
    };

    static Globals& globals()
    {
        static Globals& all = *new Globals(); /* Destructors may make managers. */
        return all;
    }

    static void flush_configured()
    {
        ChannelList channels;
        channels.swap(globals().configured);
        for (const ChannelPtr& channel : channels)
            channel->flush();
    }

    /* The library runs the recipes of CALI_CONFIG but for those with a controller of the program's own. */
    static void start_configured(const std::vector<std::string>& names)
    {
        const char* config = std::getenv("CALI_CONFIG");
        if (!config)
            return;
        const ConfigManager manager;
        for (const Options& recipe : manager.read(config, CALI_IMPL_ONLY_CHECK | CALI_IMPL_ALLOW_EXTRA).recipes) {
            const ConfigInfo info = manager.info_of(recipe);
            if (!info.create || !std::count(names.begin(), names.end(), recipe.name()))
                continue;
            const std::string error = info.check_args ? info.check_args(recipe) : std::string();
            if (!error.empty()) {
                cali_impl_warn(("CALI_CONFIG: error: " + error).c_str());
            } else if (const ChannelPtr channel = manager.controller(recipe)) {
                globals().configured.push_back(channel);
                channel->start();
                std::atexit(flush_configured);
            }
        }
    }

    static void take(void* recipes, cali_impl_recipe* recipe) noexcept
    {
        static_cast<std::vector<Options>*>(recipes)->push_back(Options(recipe));
    }

    cali_ConfigManager* handle() const { return &m_shared->manager; }

    ConfigInfo info_of(const Options& recipe) const
    {
        const auto found = m_shared->infos.find(recipe.name());
        return found != m_shared->infos.end() ? found->second : ConfigInfo { nullptr, nullptr, nullptr };
    }

    Reading read(const char* config, int flags) const
    {
        Reading reading;
        if (!cali_impl_manager_read(handle(), config, flags, take, &reading.recipes, impl::collect, &reading.texts))
            reading.error = impl::first(reading.texts);
        for (const Options& recipe : reading.recipes)
            if (reading.error.empty() && info_of(recipe).check_args)
                reading.error = info_of(recipe).check_args(recipe);
        return reading;
    }

    ChannelList controllers(const char* config, int flags)
    {
        const Reading reading = read(config, flags);
        ChannelList channels;
        if (!reading.error.empty()) {
            cali_impl_manager_fail(handle(), reading.error.c_str());
            return channels;
        }
        for (const auto& pair : impl::paired(reading.texts))
            m_shared->extra[pair.first] = pair.second;
        for (const Options& recipe : reading.recipes)
            if (ChannelPtr channel = controller(recipe))
                channels.push_back(channel);
        return channels;
    }

    ChannelPtr controller(const Options& recipe) const
    {
        if (const CreateConfigFn create = info_of(recipe).create)
            return ChannelPtr(create(recipe.name().c_str(), recipe.pairs(CALI_IMPL_OWN_SETTINGS), recipe));
        const ChannelPtr plain = std::make_shared<ChannelController>(recipe.name().c_str(), 0, recipe.pairs(CALI_IMPL_SETTINGS));
        plain->m_shared->recipe = recipe.m_recipe;
        return plain;
    }

    bool keep(const ChannelList& channels)
    {
        m_shared->channels.insert(m_shared->channels.end(), channels.begin(), channels.end());
        return !error();
    }

    template <typename Method> void each(Method method)
    {
        for (const ChannelPtr& channel : m_shared->channels)
            ((*channel).*method)();
    }

    std::vector<std::string> ask(cali_impl_question* question, const char* text) const
    {
        std::vector<std::string> answers;
        question(handle(), text, impl::collect, &answers);
        return answers;
    }

    std::shared_ptr<State> m_shared;
};

/* Defines recipes for every manager that is made from now on and, before the first mark, for CALI_CONFIG. A null pointer
   ends the list. */
inline void add_global_config_specs(const ConfigManager::ConfigInfo** infos)
{
    std::vector<std::string> names;
    for (; infos && *infos; ++infos) {
        std::size_t position = names.size();
        cali_impl_define_global((*infos)->spec, (*infos)->create != nullptr, impl::collect, &names);
        for (; position < names.size(); ++position)
            ConfigManager::globals().infos[names[position]] = **infos;
    }
    ConfigManager::start_configured(names);
}

} // namespace cali

#endif
