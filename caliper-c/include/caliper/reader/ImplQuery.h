/* What the classes that run a query share. Programs do not use these themselves. */
#ifndef CALI_IMPLQUERY_H
#define CALI_IMPLQUERY_H

#include "../common/OutputStream.h"
#include "QuerySpec.h"
#include "RecordProcessor.h"

#include <unordered_map>

namespace cali {
namespace impl {

inline const FunctionSignature* functions(std::size_t kind)
{
    return static_cast<const FunctionSignature*>(cali_impl_functions(kind));
}

/* Spells a QuerySpec in CalQL, so that the library checks it like any other query. */
class Spelling
{
public:
    explicit Spelling(const QuerySpec& spec)
    {
        for (const QuerySpec::PreprocessSpec& computed : spec.preprocess_ops)
            add("let", as_word(computed.target) + "=" + call(computed.op, CALI_IMPL_COMPUTATIONS) + condition(" if ", computed.cond));
        for (const QuerySpec::Condition& test : listed(spec.filter))
            text += condition(" where ", test);
        for (const QuerySpec::AggregationOp& operation : listed(spec.aggregate))
            add("aggregate", call(operation, CALI_IMPL_AGGREGATIONS));
        if (takes_all(spec.aggregate))
            add("aggregate", "count()");
        add_keys(spec.groupby, spec.aggregate.selection != spec.aggregate.None);
        add_columns(spec);
        for (const QuerySpec::SortSpec& key : listed(spec.sort))
            if (key.order != QuerySpec::SortSpec::None)
                add("order by", as_word(key.attribute) + (key.order == QuerySpec::SortSpec::Descending ? " desc" : " asc"));
        if (spec.limit != std::string::npos)
            add("limit", std::to_string(spec.limit));
        if (spec.format.opt == QuerySpec::FormatSpec::User)
            add_format(spec.format);
    }

    static std::string call(const QuerySpec::AggregationOp& operation, std::size_t kind)
    {
        std::string arguments;
        for (const std::string& argument : operation.args)
            arguments += (arguments.empty() ? "" : ",") + as_word(argument);
        return name(operation.op, kind) + "(" + arguments + ")";
    }

    std::string text;

private:
    template <typename Item> static bool takes_all(const QuerySpec::SelectionList<Item>& clause)
    {
        return clause.selection == clause.Default || clause.selection == clause.All;
    }

    template <typename Item> static std::vector<Item> listed(const QuerySpec::SelectionList<Item>& clause)
    {
        return clause.selection == clause.List ? clause.list : std::vector<Item>();
    }

    /* One that the program has given no name is known by its number. */
    static std::string name(const FunctionSignature& function, std::size_t kind)
    {
        const FunctionSignature* known = function.name ? &function : functions(kind);
        while (known->name && known->id != function.id)
            ++known;
        return as_word(known->name ? known->name : std::to_string(function.id));
    }

    static std::string condition(const char* keyword, const QuerySpec::Condition& test)
    {
        typedef QuerySpec::Condition Test;
        static const char* const signs[] = { "=", "!=", "<", ">", "<=", ">=" };
        if (test.op <= Test::None || test.op > Test::GreaterOrEqual)
            return "";
        const std::string start = keyword + std::string(test.op == Test::NotExist ? "not " : "") + as_word(test.attr_name);
        return test.op < Test::Equal ? start : start + signs[test.op - Test::Equal] + as_word(test.value);
    }

    void add(const char* keyword, const std::string& item) { text.append(" ").append(keyword).append(" ").append(item); }

    void add_keys(const QuerySpec::AttributeSelection& keys, bool aggregates)
    {
        if (takes_all(keys))
            return;
        if (keys.use_path || (aggregates && listed(keys).empty()))
            add("group by", keys.use_path ? "path" : "none");
        for (const std::string& key : listed(keys))
            add("group by", as_word(key));
    }

    void add_columns(const QuerySpec& spec)
    {
        const bool is_list = spec.select.selection == spec.select.List, is_all = spec.select.selection == spec.select.All;
        std::vector<std::string> names = is_list || is_all ? spec.select.list : std::vector<std::string>();
        if (spec.select.use_path)
            names.insert(names.begin(), "path");
        for (const auto* labels : { &spec.aliases, &spec.units })
            for (const auto& label : *labels)
                if (!is_list && std::find(names.begin(), names.end(), label.first) == names.end())
                    names.push_back(label.first);
        if (is_all || (!is_list && !names.empty()))
            add("select", "*");
        for (const std::string& column : names) {
            add("select", as_word(column));
            if (spec.aliases.count(column))
                add("as", as_word(spec.aliases.at(column)));
            if (spec.units.count(column))
                add("unit", as_word(spec.units.at(column)));
        }
    }

    void add_format(const QuerySpec::FormatSpec& format)
    {
        std::string arguments;
        for (const auto& argument : format.kwargs)
            arguments += (arguments.empty() ? "" : ",") + as_word(argument.first) + "=" + as_word(argument.second);
        add("format", name(format.formatter, CALI_IMPL_FORMATS) + "(" + arguments + ")");
    }
};

/* A stage that prints. */
class Printer
{
public:
    Printer(const std::string& query, cali_impl_step step, OutputStream& out) : m_stage(query, step), m_out(out) {}

    /* Returns the number of lines, if asked to count them. */
    std::size_t print(cali_impl_action action, const CaliperMetadataAccessInterface& db, const EntryList& record, bool counts = false)
    {
        std::size_t lines = 0;
        m_stage.act(action, db, record, [&](const cali_impl_result& result) {
            if (result.length > 0)
                m_out.stream()->write(result.text, static_cast<std::streamsize>(result.length));
            if (action == CALI_IMPL_PRINT)
                m_out.stream()->flush();
            lines = counts ? static_cast<std::size_t>(std::count(result.text, result.text + result.length, '\n')) : 0;
        });
        return lines;
    }

    /* Some formats list all attributes, also those that no record has. */
    void finish(CaliperMetadataAccessInterface& db)
    {
        std::vector<Attribute> attributes = db.get_all_attributes();
        std::sort(attributes.begin(), attributes.end());
        EntryList definitions;
        for (const Attribute& attribute : attributes)
            definitions.push_back(attribute.node());
        m_stage.act(CALI_IMPL_DEFINE, db, definitions);
        print(CALI_IMPL_PRINT, db, db.get_globals());
    }

private:
    Stage m_stage;
    OutputStream m_out;
};

/* Makes the entries that a stage gives entries of another database, which then has all that they refer to. */
class Copier
{
public:
    explicit Copier(CaliperMetadataAccessInterface& db) : m_db(db) {}

    Entry entry(const Entry& given)
    {
        if (given.is_reference())
            return branch(given.node());
        const Attribute key = attribute(given.node());
        const Node* keeper = given.value().has_unmanaged_data() ? child(nullptr, key, given.value()) : nullptr;
        return Entry(key, keeper ? keeper->data() : given.value());
    }

private:
    Node* child(Node* parent, const Attribute& key, const Variant& value)
    {
        const Node wanted(CALI_INV_ID, key.id(), value);
        const Node* list[] = { &wanted };
        return m_db.make_tree_entry(1, list, parent);
    }

    Node* branch(const Node* tip)
    {
        std::vector<const Node*> missing;
        for (; !Nodes::is_root(tip) && !m_nodes.count(tip); tip = tip->parent())
            missing.push_back(tip);
        Node* copy = Nodes::is_root(tip) ? nullptr : m_nodes[tip];
        for (; !missing.empty(); missing.pop_back())
            m_nodes[missing.back()] = copy = child(copy, key_of(missing.back()), missing.back()->data());
        return copy;
    }

    static bool has_key(const Node* node) { return node->attribute() > Attribute::PROP_ATTR_ID; }
    Attribute key_of(const Node* node) { return has_key(node) ? attribute(Nodes::key(node)) : m_db.get_attribute(node->attribute()); }

    Attribute attribute(const Node* definition)
    {
        const Attribute source = Attribute::make_attribute(const_cast<Node*>(definition));
        const Attribute existing = m_db.get_attribute(source.name());
        if (existing)
            return existing;
        std::vector<Attribute> keys;
        std::vector<Variant> values;
        for (const Node* described : Nodes::branch(definition->parent()))
            if (has_key(described)) {
                keys.push_back(key_of(described));
                values.push_back(described->data());
            }
        return m_db.create_attribute(source.name(), source.type(), source.properties(), static_cast<int>(keys.size()), keys.data(), values.data());
    }

    CaliperMetadataAccessInterface& m_db;
    std::unordered_map<const Node*, Node*> m_nodes;
};

} // namespace impl
} // namespace cali

#endif
