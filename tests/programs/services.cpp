// services SCENARIO: marks regions, with services of its own that CALI_SERVICES_ENABLE can name.
#include <caliper/AnnotationBinding.h>
#include <caliper/AsyncEvent.h>
#include <caliper/cali-manager.h>
#include <caliper/cali.h>
#include <caliper/cali_datatracker.h>
#include <caliper/reader/CaliperMetadataDB.h>

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <thread>

using namespace cali;
typedef const Attribute& Key;
typedef const Variant& Value;

static void say(const std::string& line) { std::puts(line.c_str()); }
static std::string current() { return cali_get_current_region_or("-"); }

static std::atomic<int> joules { 0 };
static const int METRIC = CALI_ATTR_ASVALUE | CALI_ATTR_AGGREGATABLE | CALI_ATTR_SKIP_EVENTS;

// Prints each mark with the region that the blackboard has meanwhile.
static void echo(Caliper*, Channel* channel)
{
    const auto printer = [](std::string verb) {
        return [verb](Caliper*, ChannelBody*, Key, Value value) { say(verb + " " + value.to_string() + " in " + current()); };
    };
    channel->events().pre_begin_evt.connect(printer("begin"));
    channel->events().post_begin_evt.connect(printer("begun"));
    channel->events().pre_set_evt.connect(printer("set"));
    channel->events().pre_end_evt.connect(printer("end"));
}

// Prints all else, with the arguments that Caliper 2.12 gives.
static void life(Caliper*, Channel* channel)
{
    Channel::Events& events = channel->events();
    const auto printer = [](std::string what) { return [what](Caliper*, Channel* own) { say(what + " " + own->name()); }; };
    events.post_init_evt.connect(printer("init"));
    events.create_thread_evt.connect(printer("thread"));
    events.release_thread_evt.connect(printer("release"));
    events.clear_evt.connect(printer("clear"));
    events.pre_finish_evt.connect(printer("pre_finish"));
    events.finish_evt.connect(printer("finish"));
    events.create_attr_evt.connect([](Caliper*, Channel*, Key key) {
        if (key.name() == "level")
            say("attribute level");
    });
    events.async_event.connect([](Caliper* caliper, Channel*, SnapshotView info) {
        say("async " + info.get(caliper->get_attribute("async.end")).value().to_string());
    });
    events.track_mem_evt.connect([](Caliper*, Channel*, const void*, const char* label, size_t size, size_t rank, const size_t* lengths,
                                    size_t, const Attribute*, const Variant*) {
        say(std::string("track ") + label + " " + std::to_string(size * lengths[0] * lengths[rank - 1]));
    });
    events.untrack_mem_evt.connect([](Caliper*, Channel*, const void*) { say("untrack"); });
}

static const char* const METER = R"({"name": "meter", "config": [{"name": "scale", "value": "1"},],})";

static void meter(Caliper* caliper, Channel* channel)
{
    const int scale = services::init_config_from_spec(channel->config(), METER).get("scale").to_int();
    const Attribute energy = caliper->create_attribute("energy", CALI_TYPE_INT, METRIC);
    channel->events().snapshot.connect([=](Caliper*, SnapshotView, SnapshotBuilder& record) {
        record.append(energy, Variant(scale * joules.exchange(0)));
    });
}

// Gives each snapshot 7 ms, under the name that the library's timer has, and writes a line about it.
static void stopwatch(Caliper* caliper, Channel* channel)
{
    const Attribute time = caliper->create_attribute("time.duration.ns", CALI_TYPE_UINT, METRIC);
    channel->events().snapshot.connect([=](Caliper*, SnapshotView, SnapshotBuilder& record) { record.append(time, Variant(7000000u)); });
    channel->events().process_snapshot.connect([](Caliper*, SnapshotView, SnapshotView) {
        if (write(STDERR_FILENO, "", 0) != 0)
            say("the write has failed");
    });
}

static void trigger(Caliper*, Channel* channel)
{
    const auto push = [](Caliper* caliper, ChannelBody* own, Key, Value) { caliper->push_snapshot(own, SnapshotView()); };
    channel->events().pre_begin_evt.connect(push);
    channel->events().pre_end_evt.connect(push);
}

// Keeps the time of each region itself, and gives it to a flush from a database of its own.
static void buffer(Caliper*, Channel* channel)
{
    const auto sums = std::make_shared<std::map<std::string, std::pair<int, double>>>();
    channel->events().process_snapshot.connect([=](Caliper* caliper, SnapshotView, SnapshotView record) {
        auto& sum = (*sums)[record.get(caliper->get_attribute("region")).value().to_string()];
        sum.first += 1;
        sum.second += record.get(caliper->get_attribute("time.duration.ns")).value().to_double() / 1e9;
    });
    channel->events().flush_evt.connect([=](Caliper*, SnapshotView, SnapshotFlushFn give) {
        CaliperMetadataDB db;
        const Attribute name = db.create_attribute("name", CALI_TYPE_STRING, CALI_ATTR_ASVALUE);
        const Attribute count = db.create_attribute("seen", CALI_TYPE_INT, METRIC), time = db.create_attribute("seconds", CALI_TYPE_DOUBLE, METRIC);
        for (const auto& sum : *sums)
            give(db, { Entry(name, Variant(sum.first)), Entry(count, Variant(sum.second.first)), Entry(time, Variant(sum.second.second)) });
    });
}

static void stamp(Caliper* caliper, Channel* channel)
{
    const Attribute letters = caliper->create_attribute("letters", CALI_TYPE_UINT, CALI_ATTR_ASVALUE);
    channel->events().postprocess_snapshot.connect([=](Caliper* own, std::vector<Entry>& record) {
        const Variant name = SnapshotView(record.size(), record.data()).get(own->get_attribute("region")).value();
        record.emplace_back(letters, Variant(name.to_string().size()));
    });
}

// It uses a static object that is made after the service.
static void writer(Caliper*, Channel* channel)
{
    struct Witness {
        ~Witness() { say("destroyed"); }
    };
    channel->events().pre_flush_evt.connect([](Caliper*, ChannelBody*, SnapshotView) { say("pre_flush"); });
    channel->events().post_flush_evt.connect([](Caliper*, ChannelBody*, SnapshotView) { say("post_flush"); });
    channel->events().pre_begin_evt.connect([](Caliper*, ChannelBody*, Key, Value) { static Witness witness; });
    channel->events().write_output_evt.connect([](Caliper* caliper, ChannelBody* own, SnapshotView info) {
        int count = 0;
        caliper->flush(own, info, [&](CaliperMetadataAccessInterface&, const std::vector<Entry>&) { ++count; });
        say("wrote " + std::to_string(count));
    });
}

// Marks a value of its own beside each region, and one that has no events.
struct Mirror : AnnotationBinding {
    Attribute mirrored, quiet;
    const char* service_tag() const override { return "mirror"; }

    void initialize(Caliper* caliper, Channel*) override
    {
        mirrored = caliper->create_attribute("mirrored", CALI_TYPE_STRING, CALI_ATTR_UNALIGNED);
        quiet = caliper->create_attribute("quiet", CALI_TYPE_STRING, CALI_ATTR_ASVALUE | CALI_ATTR_SKIP_EVENTS);
    }

    void on_mark_attribute(Caliper* caliper, Channel*, Key key) override
    {
        // So that the attributes of the program have high ids.
        for (int number = 0; number < 100; ++number)
            caliper->create_attribute(key.name() + std::to_string(number), CALI_TYPE_INT);
    }

    void on_begin(Caliper* caliper, Channel*, Key, Value name) override
    {
        caliper->begin(mirrored, name);
        caliper->begin(quiet, name);
    }

    void on_end(Caliper* caliper, Channel*, Key, Value) override
    {
        caliper->end(quiet);
        caliper->end(mirrored);
    }
};

// Does what a callback can do wrong, at the ends of "solve" from the second on.
static void unruly(Caliper*, Channel* channel)
{
    const std::string act = channel->config().get("unruly", "act").to_string();
    channel->events().pre_end_evt.connect([=](Caliper* caliper, ChannelBody* own, Key, Value name) {
        sigset_t blocked;
        pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
        if (sigismember(&blocked, SIGTERM))
            say("signals are blocked");
        // The first visit has taken the slow path.
        static int visits = 0;
        if (name.to_string() != "solve" || ++visits < 2)
            return;
        errno = EDOM;
        if (act == "throw")
            throw std::runtime_error("out of fuel");
        if (act == "exit")
            std::exit(0);
        if (act == "kill")
            raise(SIGTERM);
        if (act == "flush")
            caliper->flush_and_write(own, SnapshotView());
        if (act == "wait")
            std::thread([] { cali_flush(0); }).join();
    });
}

static std::atomic<long> depth_sum { 0 }, calls { 0 };

static void balance(Caliper*, Channel* channel)
{
    channel->events().pre_begin_evt.connect([](Caliper*, ChannelBody*, Key, Value) { ++depth_sum, ++calls; });
    channel->events().pre_end_evt.connect([](Caliper*, ChannelBody*, Key, Value) { --depth_sum; });
    channel->events().finish_evt.connect([](Caliper*, Channel*) { std::printf("%ld begins, %ld open\n", calls.load(), depth_sum.load()); });
}

static const CaliperService SERVICES[] = {
    { "echo", echo },     { "life", life },     { METER, meter },       { "trigger", trigger },
    { "buffer", buffer }, { "stamp", stamp },   { "writer", writer },   { "mirror", AnnotationBinding::make_binding<Mirror> },
    { "unruly", unruly }, { "balance", balance }, { "stopwatch", stopwatch }, { nullptr, nullptr },
};

// Each visit of "solve" takes 5 J, and "main" 2 J after each.
static void steps(int count, int microseconds = 0)
{
    CALI_CXX_MARK_SCOPE("main");
    for (int step = 0; step < count; ++step) {
        CALI_MARK_BEGIN("solve");
        joules += 5;
        if (microseconds > 0)
            usleep(static_cast<useconds_t>(microseconds));
        errno = 0;
        CALI_MARK_END("solve");
        if (errno != 0)
            say("errno has changed");
        joules += 2;
    }
}

int main(int, char** argv)
{
    const std::string scenario = argv[1];
    if (scenario == "late")
        steps(20);
    Caliper::add_services(SERVICES);
    if (scenario == "steps" || scenario == "late") {
        steps(3, 10000);
    } else if (scenario == "exit") {
        std::atexit([] { CALI_CXX_MARK_SCOPE("cleanup"); });
        CALI_MARK_BEGIN("open");
        std::exit(0);
    } else if (scenario == "values") {
        Annotation level("level", CALI_ATTR_ASVALUE), silent("silent", CALI_ATTR_SKIP_EVENTS);
        CALI_MARK_BEGIN("outer");
        level.begin(1).set(2).end();
        silent.begin(3).end();
        CALI_MARK_BEGIN("forgotten");
        CALI_MARK_END("outer");
        CALI_MARK_END("never");
    } else if (scenario == "loop") {
        CALI_CXX_MARK_LOOP_BEGIN(loop, "steps");
        for (int step = 0; step < 8; ++step) {
            CALI_CXX_MARK_LOOP_ITERATION(loop, step);
            steps(1);
        }
        CALI_CXX_MARK_LOOP_END(loop);
    } else if (scenario == "life") {
        Annotation("level").set(1);
        std::thread([] { CALI_CXX_MARK_SCOPE("worker"); }).join();
        TimedAsyncEvent::begin("flight").end();
        const size_t lengths[] = { 3, 5 };
        cali_datatracker_track_dimensional(lengths, "grid", 8, lengths, 2);
        cali_datatracker_untrack(lengths);
        cali_flush(CALI_FLUSH_CLEAR_BUFFERS);
        cali_delete_channel(create_channel("second", 0, { { "CALI_SERVICES_ENABLE", "Life" } }));
    } else if (scenario == "threads") {
        std::vector<std::thread> threads;
        for (int number = 0; number < 4; ++number)
            threads.emplace_back([] { steps(2000); });
        for (int flush = 0; flush < 5; ++flush)
            cali_flush(0);
        for (std::thread& thread : threads)
            thread.join();
    } else if (scenario == "busy") {
        CALI_CXX_MARK_SCOPE("busy");
        for (const auto start = std::chrono::steady_clock::now(); std::chrono::steady_clock::now() - start < std::chrono::milliseconds(300);) {}
    } else if (scenario == "manager") {
        ConfigManager manager;
        manager.add_option_spec(R"({"name": "energy", "type": "bool", "category": "metric", "services": ["meter"],
            "query": [{"level": "local", "select": ["sum(sum#energy) as Energy"]}]})");
        say(manager.add("runtime-report(energy,output=stdout)") ? "added" : manager.error_msg());
        steps(1);
        joules = 0;
        manager.start();
        steps(3);
        manager.flush();
    } else if (scenario == "stopped") {
        Caliper caliper;
        Channel channel = caliper.get_channel(create_channel("own", CALI_CHANNEL_LEAVE_INACTIVE, { { "CALI_SERVICES_ENABLE", "echo,meter" } }));
        steps(1);
        caliper.activate_channel(channel);
        caliper.set(channel, caliper.create_attribute("own", CALI_TYPE_INT), Variant(7));
        FixedSizeSnapshotRecord<8> pulled;
        caliper.pull_snapshot(channel, SnapshotView(), pulled.builder());
        say("pulled " + pulled.view().get(caliper.get_attribute("energy")).value().to_string());
        caliper.deactivate_channel(channel);
        steps(1);
    }
}
