// manager_calls CALL ARGUMENT... [CALL ARGUMENT...]...: makes those calls of a manager, writes its answers to the file
// "answers", and then visits "knead" three times inside "bake", with an attribute "oven".
#include <caliper/cali-manager.h>
#include <caliper/cali.h>

#include <fstream>

using cali::ConfigManager;

// Names its file after `output` and `suffix`, which is no option of its spec.
struct Suffixed : cali::ChannelController {
    Suffixed(const char* name, const cali::config_map_t& settings, const ConfigManager::Options& options)
        : ChannelController(name, 0, settings)
    {
        config()["CALI_RECORDER_FILENAME"] = options.get("output") + options.get("suffix", ".own");
        options.update_channel_config(config());
    }

    static ChannelController* make(const char* name, const cali::config_map_t& settings, const ConfigManager::Options& options)
    {
        return new Suffixed(name, settings, options);
    }
};

int main(int, char** next)
{
    const auto argument = [&next] { return *++next; };
    while (next[1] && std::string(next[1]).find("global") == 0) {
        const bool has_controller = std::string(argument()) == "global-controller";
        const ConfigManager::ConfigInfo info = { argument(), has_controller ? Suffixed::make : nullptr, nullptr };
        const ConfigManager::ConfigInfo* infos[] = { &info, nullptr };
        cali::add_global_config_specs(infos);
    }
    ConfigManager manager;
    ConfigManager::argmap_t extra;
    std::ofstream answers("answers");
    while (next[1]) {
        const std::string call = argument();
        const char* text = argument();
        if (call == "add") {
            manager.add(text);
        } else if (call == "extra") {
            manager.add(text, extra);
        } else if (call == "check") {
            answers << manager.check(text);
        } else if (call == "parse") {
            answers << manager.parse(text).size();
        } else if (call == "recipe") {
            manager.add_config_spec(text);
        } else if (call == "option") {
            manager.add_option_spec(text);
        } else if (call == "default") {
            manager.set_default_parameter(text, argument());
        } else if (call == "default-for") {
            const char* option = argument();
            manager.set_default_parameter_for_config(text, option, argument());
        }
    }
    for (const auto& pair : extra)
        answers << "[" << pair.first << "=" << pair.second << "]";
    answers << manager.error_msg();
    manager.start();
    cali_set_int_byname("oven", 2);
    CALI_MARK_BEGIN("bake");
    for (int turn = 0; turn < 3; ++turn) {
        CALI_CXX_MARK_SCOPE("knead");
    }
    CALI_MARK_END("bake");
    manager.flush();
}
