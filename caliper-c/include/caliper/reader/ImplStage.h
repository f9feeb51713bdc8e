/* What the reader classes are made of. Programs do not use these themselves.

   The library never calls the program while it works: it leaves its results in an object, and this side reads them. */
#ifndef CALI_IMPLSTAGE_H
#define CALI_IMPLSTAGE_H

#include "../common/Entry.h"
#include "../common/Log.h"

#include <memory>
#include <mutex>
#include <set>

extern "C" {

enum cali_impl_row_kind { CALI_IMPL_SNAPSHOT_ROW, CALI_IMPL_GLOBALS_ROW, CALI_IMPL_NODE_ROW };

/* A row has the entries from the previous one's end to its own. */
struct cali_impl_row {
    cali_impl_row_kind kind;
    size_t end;
};

/* It is valid until the next call with the object that has filled it. */
struct cali_impl_result {
    const char* text;
    size_t length;
    const cali::Entry* entries;
    const cali_impl_row* rows;
    size_t row_count;
};

/* What a function returns for entries with nodes of the program's own, until those know their attributes' nodes. */
enum { CALI_IMPL_NEEDS_KEYS = -1 };

/* A tree. Any thread may use it. What is not there, or cannot be added, is null. */
struct cali_impl_db;
cali_impl_db* cali_impl_db_new(void);
void cali_impl_db_delete(cali_impl_db* db);
cali::Node* cali_impl_db_node(cali_impl_db* db, cali_id_t id);
cali::Node* cali_impl_db_attribute(cali_impl_db* db, const char* name, size_t length);
cali::Node* cali_impl_db_attribute_at(cali_impl_db* db, size_t position); /* the first that has its name */
cali::Node* cali_impl_db_child(cali_impl_db* db, cali_id_t parent, cali_id_t attribute, cali_variant_t value);
cali_variant_t cali_impl_db_keep(cali_impl_db* db, cali_variant_t value); /* with a string that lasts as long as the tree */
int cali_impl_db_merge(cali_impl_db* db, const cali::Entry* given, size_t count, cali::Entry* merged); /* Returns how many. */
void cali_impl_db_sizes(cali_impl_db* db, size_t nodes_and_strings[2]);

/* One stream. No bytes mean its end. The last call returns false, and its text says what was wrong. */
struct cali_impl_reader;
cali_impl_reader* cali_impl_reader_new(void);
void cali_impl_reader_delete(cali_impl_reader* reader);
bool cali_impl_reader_feed(cali_impl_reader* reader, cali_impl_db* db, const char* bytes, size_t length, cali_impl_result* result);

enum cali_impl_step { CALI_IMPL_ALL_STEPS, CALI_IMPL_LET_STEP, CALI_IMPL_WHERE_STEP, CALI_IMPL_AGGREGATE_STEP, CALI_IMPL_FORMAT_STEP };

enum cali_impl_action {
    CALI_IMPL_ADD,     /* Takes in the record, and gives the text that can be printed already. */
    CALI_IMPL_TEST,    /* Returns whether it passes. */
    CALI_IMPL_COMPUTE, /* Gives a row with its values of LET. */
    CALI_IMPL_DEFINE,  /* Only learns its attributes. */
    CALI_IMPL_PRINT,   /* Takes it as the globals, and gives the rest of the text. */
    CALI_IMPL_GROUPS,  /* Gives a row for each group. */
    CALI_IMPL_EXPORT   /* Gives the groups as bytes, for another process to import. */
};

/* A query, or one of its steps. One that is not valid gets a warning, and is null. */
struct cali_impl_stage;
cali_impl_stage* cali_impl_stage_new(const char* query, size_t length, cali_impl_step step);
void cali_impl_stage_delete(cali_impl_stage* stage);
int cali_impl_stage_act(cali_impl_stage* stage, cali_impl_action action, const cali::Entry* record, size_t count, cali_impl_result* result);
void cali_impl_stage_import(cali_impl_stage* stage, const char* groups, size_t length);

struct cali_impl_regions;
cali_impl_regions* cali_impl_regions_new(const char* metric, const char* attribute);
void cali_impl_regions_delete(cali_impl_regions* regions);
int cali_impl_regions_add(cali_impl_regions* regions, const cali::Entry* record, size_t count);
void cali_impl_regions_result(cali_impl_regions* regions, bool is_inclusive, bool is_nested,
                              void (*visit)(void* context, const char* name, size_t length, double sum), void* context, double totals[2]);

enum { CALI_IMPL_AGGREGATIONS, CALI_IMPL_COMPUTATIONS, CALI_IMPL_FORMATS };

const void* cali_impl_functions(size_t kind); /* an array of QuerySpec::FunctionSignature, up to one with no name */
void cali_impl_parse_query(const char* text, size_t length, cali_impl_sink sink, void* context); /* keyword, count, fields, ... */
void cali_impl_result_name(const char* call, size_t length, cali_impl_sink sink, void* context);
}

namespace cali {
namespace impl {

/* As a word of CalQL, whatever it has. */
inline std::string as_word(const std::string& text)
{
    std::string word = "\"";
    for (const char character : text)
        word.append(character == '"' || character == '\\', '\\').push_back(character);
    return word + '"';
}

/* Tells the nodes that the program has made itself where their attributes are defined. */
inline void look_up_keys(const CaliperMetadataAccessInterface& db, const std::vector<Entry>& record)
{
    std::set<const Node*> seen;
    std::vector<const Node*> waiting;
    for (const Entry& entry : record)
        waiting.push_back(entry.node());
    while (!waiting.empty()) {
        const Node* node = waiting.back();
        waiting.pop_back();
        if (Nodes::is_root(node) || !Nodes::is_of_program(node) || !seen.insert(node).second)
            continue;
        const bool is_fixed = node->attribute() >= Attribute::NAME_ATTR_ID && node->attribute() <= Attribute::PROP_ATTR_ID;
        Nodes::set_key(node, is_fixed ? nullptr : db.get_attribute(node->attribute()).node());
        waiting.insert(waiting.end(), { node->parent(), Nodes::key(node) });
    }
}

/* Makes a call that takes a record. If that has an attribute which nothing defines, there is a message, and the result is 0. */
template <typename Call> int with_keys(const CaliperMetadataAccessInterface& db, const std::vector<Entry>& record, Call call)
{
    int answer = call();
    if (answer != CALI_IMPL_NEEDS_KEYS)
        return answer;
    look_up_keys(db, record);
    if ((answer = call()) == CALI_IMPL_NEEDS_KEYS)
        Log(0).stream() << "A record is left out, because its metadata lacks one of its attributes" << std::endl;
    return std::max(answer, 0);
}

/* Any thread may use it. */
class Stage
{
public:
    Stage(const std::string& query, cali_impl_step step) : m_stage(cali_impl_stage_new(query.data(), query.size(), step), cali_impl_stage_delete) {}

    /* `use` gets the result while no other thread can change it. */
    template <typename Use> int act(cali_impl_action action, const CaliperMetadataAccessInterface& db, const std::vector<Entry>& record, Use use)
    {
        const std::lock_guard<std::mutex> lock(m_mutex);
        cali_impl_result result = {};
        const int answer = with_keys(db, record, [&] {
            return m_stage ? cali_impl_stage_act(m_stage.get(), action, record.data(), record.size(), &result) : 0;
        });
        use(result);
        return answer;
    }

    int act(cali_impl_action action, const CaliperMetadataAccessInterface& db, const std::vector<Entry>& record)
    {
        return act(action, db, record, [](const cali_impl_result&) {});
    }

    std::string text(cali_impl_action action, const CaliperMetadataAccessInterface& db, const std::vector<Entry>& record)
    {
        std::string given;
        act(action, db, record, [&](const cali_impl_result& result) { given.append(result.text, result.text + result.length); });
        return given;
    }

    void import_groups(const std::string& groups)
    {
        const std::lock_guard<std::mutex> lock(m_mutex);
        if (m_stage)
            cali_impl_stage_import(m_stage.get(), groups.data(), groups.size());
    }

private:
    std::unique_ptr<cali_impl_stage, void (*)(cali_impl_stage*)> m_stage;
    std::mutex m_mutex;
};

} // namespace impl
} // namespace cali

#endif
