/* The second step of a query: WHERE. */
#ifndef CALI_RECORDSELECTOR_H
#define CALI_RECORDSELECTOR_H

#include "CalQLParser.h"

#include <sstream>

namespace cali {

/* Copies share the step. Any thread may use it. */
class RecordSelector
{
public:
    RecordSelector(const QuerySpec& spec)
    {
        if (!spec.filter.list.empty())
            m_stage = std::make_shared<impl::Stage>(impl::Spelling(spec).text, CALI_IMPL_WHERE_STEP);
    }

    RecordSelector(const QuerySpec::Condition& condition) : RecordSelector(only(condition)) {}

    /* Whether the record meets all conditions. */
    bool pass(const CaliperMetadataAccessInterface& db, const EntryList& record) const
    {
        return !m_stage || m_stage->act(CALI_IMPL_TEST, db, record) != 0;
    }

    void operator()(CaliperMetadataAccessInterface& db, const EntryList& record, SnapshotProcessFn next) const
    {
        if (pass(db, record))
            next(db, record);
    }

    /* From a list such as "region=solve,-mpi.function,count>5", where a minus means NOT. A bad one gets a message. */
    static std::vector<QuerySpec::Condition> parse(const std::string& list)
    {
        std::vector<QuerySpec::Condition> conditions;
        std::istringstream items(list);
        for (std::string item; std::getline(items, item, ',');) {
            const std::size_t start = item.compare(0, 1, "-") == 0, sign = std::min(item.find_first_of("<>="), item.size());
            const std::size_t value = std::min(item.find_first_not_of("<>=", sign), item.size());
            const std::string compared = item.substr(sign, value - sign) + (value < item.size() ? impl::as_word(item.substr(value)) : "");
            const CalQLParser parser(((start ? "where not " : "where ") + impl::as_word(item.substr(start, sign - start)) + compared).c_str());
            if (sign > start && !parser.error())
                conditions.push_back(parser.spec().filter.list.at(0));
            else if (!item.empty())
                Log(0).stream() << '"' << item << "\" is not a condition, and is left out" << std::endl;
        }
        return conditions;
    }

private:
    static QuerySpec only(const QuerySpec::Condition& condition)
    {
        QuerySpec spec;
        spec.filter = { spec.filter.List, { condition }, false };
        return spec;
    }

    std::shared_ptr<impl::Stage> m_stage;
};

} // namespace cali

#endif
