// cpp_api SCENARIO [CONFIG]: uses one part of the C++ API, and prints what it saw.
#include <caliper/AsyncEvent.h>
#include <caliper/Caliper.h>
#include <caliper/RegionProfile.h>
#include <caliper/cali-manager.h>
#include <caliper/cali.h>

#include <thread>

using std::cout;

static const char* config = "";

static void rest(int ms) { std::this_thread::sleep_for(std::chrono::milliseconds(ms)); }

static void visit(const char* name, int times = 1)
{
    while (times-- > 0)
        CALI_CXX_MARK_SCOPE(name);
}

static const char* const COUNTS = "select region,count() where event.end#region group by region format expand";

struct Counter : cali::ChannelController {
    Counter() : ChannelController("counter", 0, { { "CALI_SERVICES_ENABLE", "event,trace,recorder" } })
    {
        config()["CALI_RECORDER_FILENAME"] = "run.cali";
        metadata()["owner"] = "counter";
    }

    void on_create(cali::Caliper*, cali::Channel& channel) override { cout << "created " << channel.name() << "\n"; }
};

static void controller()
{
    Counter counter;
    cout << counter.is_instantiated() << counter.is_active() << "\n";
    visit("before");
    counter.start();
    visit("during", 2);
    counter.stop();
    visit("paused");
    cout << counter.is_instantiated() << counter.is_active() << "\n";
    counter.start();
    visit("during");
}

struct Tally : cali::ChannelController {
    Tally(const char* name, const cali::config_map_t& settings, const cali::ConfigManager::Options& options)
        : ChannelController(name, 0, settings), label(options.get("label", "none")), query(options.build_query("local", COUNTS))
    {
        options.update_channel_config(config());
    }

    void flush() override
    {
        cout << label << "\n";
        cali::write_report_for_query(channel().id(), query.c_str(), 0, cout);
    }

    std::string label, query;
};

static void own_recipe()
{
    typedef cali::ConfigManager::Options Options;
    const cali::ConfigManager::ConfigInfo tally = {
        R"({"name": "tally", "categories": ["event", "metric"], "services": ["event", "trace"],
            "options": [{"name": "label", "type": "string"},]})",
        [](const char* name, const cali::config_map_t& settings, const Options& options) -> cali::ChannelController* {
            return new Tally(name, settings, options);
        },
        [](const Options& options) { return std::string(options.get("label") == "bad" ? "a bad label" : ""); }
    };
    const cali::ConfigManager::ConfigInfo* infos[] = { &tally, nullptr };
    cali::add_global_config_specs(infos);

    cali::ConfigManager manager;
    if (!manager.add(config))
        cout << manager.error_msg() << "|" << cali::ConfigManager::check_config_string(config) << "\n";
    manager.start();
    visit("kept", 3);
    visit("other");
    manager.flush();
}

static void manager_channels()
{
    cali::ConfigManager original;
    cali::ConfigManager::argmap_t extra;
    original.set_default_parameter_for_config("spot", "output", "spot.cali");
    original.add("size=7,spot,event-trace(output=trace.cali)", extra);
    cali::ConfigManager manager = original;
    cout << extra["size"] << " " << manager.get_all_channels().size() << " " << !manager.get_channel("none") << "\n";
    const cali::ConfigManager::ChannelList loose = manager.parse("event-trace(output=loose.cali)");
    manager.start();
    visit("both");
    manager.get_channel("spot")->stop();
    loose[0]->start();
    visit("traced");
    manager.stop();
    manager.flush();
}

static void region_profile()
{
    cali::RegionProfile profile;
    profile.start();
    rest(10);
    {
        CALI_CXX_MARK_LOOP_BEGIN(outer, "outer");
        rest(20);
        CALI_CXX_MARK_SCOPE("inner");
        rest(40);
    }
    profile.stop();
    rest(500);
    const auto print = [](const cali::RegionProfile::region_profile_t& times) {
        for (const auto& region : std::get<0>(times))
            cout << region.first << "=" << region.second << ",";
        cout << "regions=" << std::get<1>(times) << ",total=" << std::get<2>(times) << "\n";
    };
    print(profile.exclusive_region_times());
    print(profile.inclusive_region_times());
    print(profile.exclusive_region_times("loop"));
    profile.clear();
    print(profile.inclusive_region_times());
}

static void async_events()
{
    cali::TimedAsyncEvent().end();
    for (int message = 0; message < 3; ++message) {
        CALI_CXX_MARK_SCOPE("send");
        cali::TimedAsyncEvent event = cali::TimedAsyncEvent::begin("flight");
        std::thread([&] {
            CALI_CXX_MARK_SCOPE("receive");
            rest(10);
            event.end();
        }).join();
    }
}

static void entries()
{
    cali::Caliper caliper;
    const cali::Attribute unit = caliper.create_attribute("unit", CALI_TYPE_STRING);
    const cali::Variant metres("m");
    const cali::Attribute depth = caliper.create_attribute("depth", CALI_TYPE_DOUBLE, CALI_ATTR_ASVALUE, 1, &unit, &metres);
    caliper.set(depth, cali::Variant(2.5));
    caliper.set(unit, cali::Variant("fathom"));

    cali::RuntimeConfig settings;
    settings.set("CALI_SERVICES_ENABLE", "trace");
    cali::Channel channel = caliper.create_channel("own", settings);
    caliper.activate_channel(channel);
    cali::FixedSizeSnapshotRecord<8> record;
    caliper.pull_snapshot(channel.body(), cali::SnapshotView(), record.builder());
    const cali::Entry found = record.view().get(depth);
    cout << found.value() << " " << depth.get(unit) << " " << found.is_immediate() << record.view().get(unit).is_reference() << "\n";

    cali::FixedSizeSnapshotRecord<1> small;
    small.builder().append(record.view());
    cout << small.view().size() << " " << (small.builder().skipped() == record.view().size() - 1) << "\n";

    caliper.push_snapshot(channel.body(), cali::Entry(caliper.create_attribute("extra", CALI_TYPE_INT), cali::Variant(9)));
    cali::write_report_for_query(channel.id(), "select extra,depth format expand", 0, cout);
}

int main(int argc, char** argv)
{
    const std::map<std::string, void (*)()> scenarios = {
        { "controller", controller },         { "own-recipe", own_recipe },     { "manager-channels", manager_channels },
        { "region-profile", region_profile }, { "async-events", async_events }, { "entries", entries },
    };
    config = argc > 2 ? argv[2] : "";
    scenarios.at(argv[1])();
}
