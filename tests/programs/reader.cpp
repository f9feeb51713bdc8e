// reader SCENARIO ARGUMENT...: the reader classes. A problem of the input gives its message and the status 1.
#include <iomanip>

#include <caliper/cali.h>
#include <caliper/reader/Aggregator.h>
#include <caliper/reader/CaliReader.h>
#include <caliper/reader/CaliWriter.h>
#include <caliper/reader/FlatExclusiveRegionProfile.h>
#include <caliper/reader/FlatInclusiveRegionProfile.h>
#include <caliper/reader/FormatProcessor.h>
#include <caliper/reader/NestedExclusiveRegionProfile.h>
#include <caliper/reader/NestedInclusiveRegionProfile.h>
#include <caliper/reader/Preprocessor.h>
#include <caliper/reader/QueryProcessor.h>
#include <caliper/reader/RecordSelector.h>

#include <thread>

using namespace cali;
using std::cout;
using Metadata = CaliperMetadataAccessInterface;

static std::vector<std::string> words;
static CaliReader reader;

static OutputStream& console()
{
    static OutputStream out;
    out.set_stream(OutputStream::StdOut);
    return out;
}

static void read_files(std::size_t first, CaliperMetadataDB& db, SnapshotProcessFn on_record)
{
    for (std::size_t word = first; word < words.size(); ++word)
        reader.read(words[word], db, nullptr, on_record);
}

static QuerySpec parsed(const std::string& query)
{
    std::istringstream text(query);
    CalQLParser parser(text);
    if (parser.error())
        std::cerr << parser.error_pos() << ": " << parser.error_msg() << "\n";
    return parser.spec();
}

static void print(Metadata& db, const EntryList& record)
{
    for (const Entry& entry : record) {
        if (entry.is_immediate())
            cout << db.get_attribute(entry.attribute()).name() << "=" << entry.value() << " ";
        for (const Node* node = entry.node(); entry.is_reference() && node->id() != CALI_INV_ID; node = node->parent())
            cout << db.get_attribute(node->attribute()).name() << ":" << node->data() << " ";
    }
    cout << "\n";
}

static void whole()
{
    CaliperMetadataDB db;
    QueryProcessor query(parsed(words[0]), console());
    read_files(1, db, query);
    query.flush(db);
}

static void steps()
{
    CaliperMetadataDB db;
    const QuerySpec spec = parsed(words[0]);
    Preprocessor preprocessor(spec);
    RecordSelector selector(spec);
    Aggregator aggregator(spec);
    FormatProcessor printer(spec, console());
    const bool aggregates = spec.aggregate.selection != QuerySpec::AggregationSelection::None;
    const SnapshotProcessFn last = aggregates ? SnapshotProcessFn(aggregator) : SnapshotProcessFn(printer);
    read_files(1, db, [&](Metadata& own, const EntryList& record) { selector(own, preprocessor.process(own, record), last); });
    aggregator.flush(db, printer);
    printer.flush(db);
}

// Each file has a database of its own, which is gone before the flush.
static void databases()
{
    QueryProcessor query(parsed(words[0]), console());
    for (std::size_t word = 1; word < words.size(); ++word) {
        CaliperMetadataDB db;
        reader.read(words[word], db, nullptr, query);
    }
    CaliperMetadataDB empty;
    query.flush(empty);
}

static void threads()
{
    CaliperMetadataDB db;
    QueryProcessor query(parsed(words[0]), console());
    std::vector<std::thread> all;
    for (std::size_t word = 1; word < words.size(); ++word)
        all.emplace_back([&db, query, word] { CaliReader().read(words[word], db, nullptr, query); });
    for (std::thread& thread : all)
        thread.join();
    query.flush(db);
}

static void flush_each()
{
    CaliperMetadataDB db;
    QueryProcessor query(parsed(words[0]), console());
    for (std::size_t word = 1; word < words.size(); ++word) {
        reader.read(words[word], db, nullptr, query);
        query.flush(db);
    }
}

static void interleave()
{
    CaliperMetadataDB db;
    QueryProcessor query(parsed(words[0]), console());
    read_files(1, db, [&](Metadata& own, const EntryList& record) {
        cout << "next: ";
        query(own, record);
    });
}

static void walk()
{
    CaliperMetadataDB db;
    std::vector<EntryList> records;
    std::size_t nodes = 0;
    reader.read(words[0], db, [&](Metadata& own, const Node* node) { nodes += own.node(node->id()) == node; },
                [&](Metadata&, const EntryList& record) { records.push_back(record); });
    for (const EntryList& record : records)
        print(db, record);
    print(db, db.get_globals());
    const Attribute region = db.get_attribute("region");
    cout << nodes << " nodes, initialized=" << cali_is_initialized() << "\n";
    if (region)
        cout << region.name() << " " << cali_type2string(region.type()) << " " << region.is_nested() << " "
             << records.back()[0].count(region) << " " << db.find_attributes_with_prop(CALI_ATTR_NESTED).size() << "\n";
}

static void copy()
{
    CaliperMetadataDB db, other;
    CaliWriter writer(console());
    read_files(0, db, [&](Metadata& own, const EntryList& record) { writer.write_snapshot(other, other.merge_snapshot(own, record)); });
    writer.write_globals(other, other.import_globals(db));
    std::cerr << writer.num_written();
}

static void throwing()
{
    CaliperMetadataDB db;
    Aggregator aggregator(parsed("select count() group by none"));
    try {
        read_files(0, db, [](Metadata&, const EntryList&) { throw std::runtime_error("from a record"); });
    } catch (const std::exception& error) {
        cout << error.what() << "\n";
    }
    read_files(0, db, aggregator);
    try {
        aggregator.flush(db, [](Metadata&, const EntryList&) { throw std::runtime_error("from a group"); });
    } catch (const std::exception& error) {
        cout << error.what() << "\n";
    }
    aggregator.flush(db, [&](Metadata& own, const EntryList& group) {
        aggregator.add(own, group);
        print(own, group);
    });
}

static void peak_memory()
{
    whole();
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word;)
        if (word == "VmHWM:" && status >> word)
            std::cerr << word;
}

template <typename Profile> static void print_profile()
{
    CaliperMetadataDB db;
    const Profile profile(db, words[0].c_str(), words[1].c_str());
    read_files(2, db, profile);
    const auto result = profile.result();
    for (const auto& region : std::get<0>(result))
        cout << region.first << "=" << region.second << " ";
    cout << std::get<1>(result) << " " << std::get<2>(result) << "\n";
}

static void profiles()
{
    print_profile<FlatExclusiveRegionProfile>();
    print_profile<FlatInclusiveRegionProfile>();
    print_profile<NestedExclusiveRegionProfile>();
    print_profile<NestedInclusiveRegionProfile>();
}

static void describe()
{
    const QuerySpec spec = parsed(words[0]);
    for (const auto& computed : spec.preprocess_ops)
        cout << "let " << computed.target << " " << computed.op.op.name << " " << computed.op.args.back() << " " << computed.cond.op << "\n";
    for (const auto& operation : spec.aggregate.list)
        cout << "aggregate " << operation.op.id << " " << Aggregator::get_aggregation_attribute_name(operation) << "\n";
    for (const auto& condition : spec.filter.list)
        cout << "where " << condition.attr_name << " " << condition.op << " " << condition.value << "\n";
    for (const auto* clause : { &spec.select, &spec.groupby })
        cout << "names " << clause->selection << " " << clause->use_path << " " << clause->list.size() << "\n";
    for (const auto* pairs : { &spec.aliases, &spec.units, &spec.format.kwargs })
        for (const auto& pair : *pairs)
            cout << pair.first << ": " << pair.second << "\n";
}

static const QuerySpec::FunctionSignature& named(const QuerySpec::FunctionSignature* functions, const std::string& name)
{
    while (functions->name && name != functions->name)
        ++functions;
    return *functions;
}

// by-hand CONDITIONS FACTOR FILE
static void by_hand()
{
    QuerySpec spec;
    spec.filter = { QuerySpec::FilterSelection::List, RecordSelector::parse(words[0]), false };
    spec.groupby.selection = QuerySpec::AttributeSelection::None;
    spec.aggregate.selection = QuerySpec::AggregationSelection::List;
    spec.aggregate.list.emplace_back(named(Aggregator::aggregation_defs(), "scale"), std::vector<std::string> { "time.duration", words[1] });
    spec.aliases["scale#time.duration"] = "a \"name\", where \\";
    spec.format = { QuerySpec::FormatSpec::User, named(FormatProcessor::formatter_defs(), "json"), { { "quote-all", "true" } } };
    CaliperMetadataDB db;
    QueryProcessor query(spec, console());
    read_files(2, db, query);
    query.flush(db);
}

static void build_database()
{
    CaliperMetadataDB db;
    db.add_attribute_aliases({ { "litres", "Volume" } });
    const Attribute tank = db.create_attribute("tank", CALI_TYPE_STRING, CALI_ATTR_NESTED);
    const Attribute litres = db.create_attribute("litres", CALI_TYPE_INT, CALI_ATTR_ASVALUE);
    const Attribute site = db.create_attribute("site", CALI_TYPE_STRING, CALI_ATTR_GLOBAL);
    const Attribute keys[] = { tank, litres, tank };
    const Variant values[] = { Variant("north"), Variant(1), Variant("sump") };
    const Entry branch(db.make_tree_entry(3, keys, values)), amount(litres, Variant(70));
    print(db, { branch, amount });
    cout << litres.get(db.get_attribute("attribute.alias")) << " " << (db.create_attribute("tank", CALI_TYPE_INT) == tank) << "\n";

    IdMap ids;
    db.merge_node(900, Attribute::NAME_ATTR_ID, 5, std::string("depth"), ids);
    db.merge_node(901, 900, branch.node()->id(), std::string("1.5"), ids);
    print(db, { db.merge_entry(901, ids), db.merge_entry(900, "2.5", ids) });
    cout << !db.merge_node(902, 903, CALI_INV_ID, Variant(1), ids) << db.merge_entry(904, ids).empty() << "\n";

    unsigned char packed[2 * Entry::MAX_PACKED_SIZE];
    std::size_t read = 0;
    const std::size_t first = amount.pack(packed), length = first + branch.pack(packed + first);
    const Entry one = Entry::unpack(db, packed, &read), other = Entry::unpack(db, packed + read, &read);
    cout << (one == amount) << (other == branch) << (read == length) << "\n";

    for (const char* name : { "quarry", "quarry", "harbour" })
        db.set_global(site, Variant(name));
    print(db, db.get_globals());

    OutputStream out;
    out.set_filename("logs/%site%/%litres%.txt", db, { db.get_globals()[0].get(site).node()->parent(), amount });
    *out.stream() << "first\n";
    out.set_mode(OutputStream::Append);
    out.set_filename("logs/quarry/70.txt");
    *out.stream() << "second\n";
    out.set_filename("logs/quarry/70.txt/inner");
    out.stream();
    cout << (out.type() == OutputStream::None) << "\n";
}

// A database whose nodes are the program's own.
struct Orchard : Metadata {
    mutable Node text { 3, 9, Variant(CALI_TYPE_STRING) }, flags { 40, 10, Variant(int(CALI_ATTR_NESTED)) }, tree { 41, 8, Variant("tree") };
    mutable Node pear { 42, 41, Variant("pear") }, twig { 43, 41, Variant("twig") }, stray { 44, 77, Variant("stray") };

    Node* node(cali_id_t id) const override { return id == 41 ? &tree : nullptr; }
    Attribute get_attribute(cali_id_t id) const override { return Attribute::make_attribute(node(id)); }
    Attribute get_attribute(const std::string&) const override { return Attribute(); }
    std::vector<Attribute> get_all_attributes() const override { return { get_attribute(41) }; }
    std::vector<Entry> get_globals() override { return {}; }
    Attribute create_attribute(const std::string&, cali_attr_type, int, int, const Attribute*, const Variant*) override { return Attribute(); }
    Node* make_tree_entry(std::size_t, const Node*[], Node*) override { return nullptr; }
};

static void own_nodes()
{
    Orchard db;
    db.text.append(&db.flags);
    db.flags.append(&db.tree);
    db.pear.append(&db.twig);
    QueryProcessor query(parsed("select path,count() group by path format expand"), console());
    for (Node* tip : { &db.twig, &db.stray, db.pear.find_child_node(41, Variant("twig")), &db.pear })
        query(db, { tip });
    query.flush(db);
}

static void log_lines()
{
    Log::init();
    Log(0).stream() << "always " << 1 << std::endl;
    Log(2).stream() << "at two" << std::endl;
    Log::add_prefix("mine: ");
    Log::set_verbosity(1);
    Log().perror(ENOENT, "open: ");
    cout << Log::verbosity() << Log::is_initialized() << cali_is_initialized() << "\n";
}

int main(int argc, char** argv)
{
    const std::map<std::string, void (*)()> scenarios = {
        { "whole", whole },           { "steps", steps },       { "databases", databases }, { "threads", threads },
        { "flush-each", flush_each }, { "walk", walk },         { "copy", copy },           { "throwing", throwing },
        { "memory", peak_memory },    { "profiles", profiles }, { "describe", describe },   { "by-hand", by_hand },
        { "build", build_database },  { "own-nodes", own_nodes }, { "log", log_lines },     { "interleave", interleave },
    };
    words.assign(argv + 2, argv + argc);
    scenarios.at(argv[1])();
    std::cerr << reader.error_msg();
    return reader.error();
}
