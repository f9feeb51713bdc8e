/* Turns the text of a query into a QuerySpec. */
#ifndef CALI_CALQLPARSER_H
#define CALI_CALQLPARSER_H

#include "ImplQuery.h"

#include <iterator>

namespace cali {

class CalQLParser
{
public:
    CalQLParser(const char* text) { parse(text ? text : ""); }

    /* Reads the stream to its end. */
    CalQLParser(std::istream& in) { parse(std::string(std::istreambuf_iterator<char>(in), {})); }

    bool error() const { return !m_message.empty(); }
    std::string error_msg() const { return m_message; }

    /* The byte at which the error is, or -1. */
    std::istream::pos_type error_pos() const { return m_offset; }

    /* After an error, that of an empty query. */
    QuerySpec spec() const { return m_spec; }

private:
    typedef std::vector<std::string>::const_iterator Field;

    template <typename Item> static void add(QuerySpec::SelectionList<Item>& clause, const Item& item)
    {
        clause.selection = clause.List;
        clause.list.push_back(item);
    }

    static void add_name(QuerySpec::AttributeSelection& clause, const std::string& name)
    {
        clause.selection = clause.List;
        name == "path" ? void(clause.use_path = true) : clause.list.push_back(name);
    }

    static const QuerySpec::FunctionSignature& function(std::size_t kind, const std::string& name)
    {
        const QuerySpec::FunctionSignature* found = impl::functions(kind);
        while (found->name && name != found->name)
            ++found;
        return *found;
    }

    static QuerySpec::AggregationOp call(std::size_t kind, Field name, Field end) { return { function(kind, *name), { name + 1, end } }; }
    static QuerySpec::Condition condition(Field fields) { return { QuerySpec::Condition::Op(std::stoi(fields[0])), fields[1], fields[2] }; }

    void parse(const std::string& text)
    {
        m_spec.aggregate.selection = m_spec.aggregate.None;
        m_spec.filter.selection = m_spec.filter.None;
        m_spec.sort.selection = m_spec.sort.None;
        std::vector<std::string> rows;
        cali_impl_parse_query(text.data(), text.size(), impl::collect, &rows);
        for (Field row = rows.begin(), end; row != rows.end(); row = end)
            take(*row, row + 2, end = row + 2 + std::stol(row[1]));
    }

    void take(const std::string& keyword, Field fields, Field end)
    {
        if (keyword == "let")
            m_spec.preprocess_ops.push_back({ fields[3], call(CALI_IMPL_COMPUTATIONS, fields + 4, end), condition(fields) });
        else if (keyword == "where")
            add(m_spec.filter, condition(fields));
        else if (keyword == "aggregate")
            add(m_spec.aggregate, call(CALI_IMPL_AGGREGATIONS, fields, end));
        else if (keyword == "group" || keyword == "select")
            add_name(keyword == "group" ? m_spec.groupby : m_spec.select, *fields);
        else if (keyword == "all")
            m_spec.select.selection = m_spec.select.All;
        else if (keyword == "as" || keyword == "unit")
            (keyword == "as" ? m_spec.aliases : m_spec.units)[fields[0]] = fields[1];
        else if (keyword == "asc" || keyword == "desc")
            add(m_spec.sort, QuerySpec::SortSpec(*fields, keyword == "asc" ? QuerySpec::SortSpec::Ascending : QuerySpec::SortSpec::Descending));
        else if (keyword == "limit")
            m_spec.limit = std::stoull(*fields);
        else if (keyword == "format")
            m_spec.format = { QuerySpec::FormatSpec::User, function(CALI_IMPL_FORMATS, *fields), {} };
        else if (keyword == "argument")
            m_spec.format.kwargs[fields[0]] = fields[1];
        else {
            m_offset = std::stol(fields[0]);
            m_message = fields[1];
        }
    }

    QuerySpec m_spec;
    std::string m_message;
    std::streamoff m_offset = -1;
};

} // namespace cali

#endif
