// context_tree SCENARIO: the runtime's own nodes and records.
#include <caliper/BufferedRegionProfile.h>
#include <caliper/cali.h>
#include <caliper/reader/Aggregator.h>
#include <caliper/reader/CalQLParser.h>
#include <caliper/reader/QueryProcessor.h>

#include <unistd.h>

using namespace cali;
using std::cout;

static std::string branch(const Entry& entry)
{
    std::string text;
    for (const Node* node = entry.node(); entry.is_reference() && node->attribute() != CALI_INV_ID; node = node->parent())
        text = "/" + node->data().to_string() + text;
    return text;
}

static Channel tracing(const char* services)
{
    return Channel(create_channel("own", 0, { { "CALI_SERVICES_ENABLE", services }, { "CALI_CHANNEL_CONFIG_CHECK", "false" } }));
}

static void blackboard()
{
    Caliper c;
    const Attribute floor = c.create_attribute("floor", CALI_TYPE_INT), lift = c.create_attribute("lift", CALI_TYPE_INT, CALI_ATTR_ASVALUE);
    CALI_CXX_MARK_FUNCTION;
    CALI_CXX_MARK_SCOPE("climb");
    c.begin(floor, Variant(4));
    c.set(lift, Variant(2));
    const Attribute region = c.get_attribute("region");
    cout << branch(c.get(region)) << " " << c.get(region).value(region) << " " << branch(c.get_path_node()) << " "
         << branch(c.get_blackboard_entry(region)) << " " << c.get_blackboard_entry(lift).value() << " "
         << branch(get_path_entry(c, c.get(floor))) << "\n";

    Node* const tip = c.get(floor).node();
    cout << (c.node(tip->id()) == tip) << (c.node(floor.id()) == floor.node()) << (Attribute::make_attribute(floor.node()) == floor)
         << (tip->attribute() == floor.id()) << (c.make_tree_entry(floor, Variant(4), tip->parent()) == tip) << !c.node(123456789);
    c.set(floor, Variant(5));
    cout << !!tip->parent()->find_child_node(floor.id(), Variant(5)) << "\n";

    FixedSizeSnapshotRecord<8> context;
    c.pull_context(context.builder());
    const std::size_t size = context.view().size();
    cout << branch(context.view()[0]) << " " << context.view().get_immediate_entry(lift).value();
    context.builder().remove(context.view()[0]);
    cout << " " << size - context.view().size() << context.view().get(floor).empty() << "\n";
    c.end(floor);
}

// A loop over the entries and a walk over their branches each meet every value once.
static void pulled()
{
    Caliper c;
    const Channel channel = tracing("trace");
    CALI_CXX_MARK_SCOPE("outer");
    CALI_CXX_MARK_SCOPE("inner");
    FixedSizeSnapshotRecord<8> roomy;
    FixedSizeSnapshotRecord<2> tight;
    c.pull_snapshot(channel, SnapshotView(), roomy.builder());
    c.pull_snapshot(channel, SnapshotView(), tight.builder());
    for (const Entry& entry : roomy.view())
        if (c.get_attribute(entry.attribute()).is_nested())
            cout << entry.value() << "(" << branch(entry) << ") ";
    cout << branch(tight.view()[0]) << " " << tight.builder().skipped() << "\n";

    cali_set_global_int_byname("oars", 8);
    cali_set_global_int_byname("sails", 2);
    int listed = 0, counted = 0;
    for (const Entry& entry : c.get_globals())
        for (const char* name : { "oars", "sails" }) {
            listed += entry.attribute() == c.get_attribute(name).id() ? entry.value().to_int() : 0;
            counted += entry.count(c.get_attribute(name));
        }
    cout << listed << " " << counted << "\n";
}

static void pushed()
{
    Caliper c;
    const Channel channel = tracing("trace");
    const Attribute keys[] = { c.create_attribute("crate", CALI_TYPE_STRING), c.create_attribute("kilos", CALI_TYPE_INT, CALI_ATTR_ASVALUE) };
    const Variant values[] = { Variant("plums"), Variant(12) };
    CALI_CXX_MARK_SCOPE("load");
    FixedSizeSnapshotRecord<4> plain, nested;
    c.make_record(2, keys, values, plain.builder(), c.make_tree_entry(keys[0], Variant("fruit")));
    c.push_snapshot(channel, plain.view());
    c.make_record(1, keys, values, nested.builder(), c.get_path_node().node());
    c.push_snapshot_replace(channel, nested.view(), c.get_path_node());
    c.push_snapshot_replace(channel, Entry(keys[1], values[1]), c.get_path_node());
    write_report_for_query(channel.id(), "format format(\"%path%|%crate%|%kilos%\")", 0, cout);
}

static void flushed()
{
    Caliper c;
    const Channel channel = tracing("event,trace");
    for (int turn = 0; turn < 3; ++turn) {
        CALI_CXX_MARK_SCOPE("knead");
        CALI_CXX_MARK_SCOPE("fold");
    }
    c.deactivate_channel(channel);
    try {
        c.flush(channel, SnapshotView(), [](CaliperMetadataAccessInterface&, const EntryList&) { throw 7; });
    } catch (int thrown) {
        cout << thrown << "\n";
    }
    const QuerySpec spec = CalQLParser("select path,count() where event.end#region group by path format expand").spec();
    OutputStream out;
    out.set_stream(&cout);
    QueryProcessor query(spec, out);
    Aggregator aggregator(spec);
    c.flush(channel, SnapshotView(), [&](CaliperMetadataAccessInterface& db, const EntryList& record) {
        CALI_CXX_MARK_SCOPE("inside the flush");
        query(db, record);
        aggregator(db, record);
    });
    query.flush(c);
    aggregator.flush(c, [&](CaliperMetadataAccessInterface& db, const EntryList& group) {
        cout << branch(group[0]) << " " << SnapshotView(group.size(), group.data()).get(db.get_attribute("count")).value() << ",";
    });
}

static void buffered()
{
    BufferedRegionProfile profile;
    profile.start();
    {
        CALI_CXX_MARK_SCOPE("brew");
        CALI_CXX_MARK_SCOPE("steep");
        usleep(20000);
    }
    profile.stop();
    profile.fetch_inclusive_region_times();
    cout << profile.region_time("steep") << " " << profile.region_time("brew") << " " << profile.total_region_time() << " "
         << profile.total_profiling_time() << " ";
    profile.fetch_exclusive_region_times("loop");
    cout << profile.total_region_time() << " ";
    profile.clear();
    cout << profile.total_profiling_time() << "\n";
}

int main(int, char** argv)
{
    const std::map<std::string, void (*)()> scenarios = {
        { "blackboard", blackboard }, { "pulled", pulled }, { "pushed", pushed }, { "flushed", flushed }, { "buffered", buffered },
    };
    scenarios.at(argv[1])();
}
