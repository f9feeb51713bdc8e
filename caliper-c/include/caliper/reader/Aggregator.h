/* The third step of a query: its operators and GROUP BY. */
#ifndef CALI_AGGREGATOR_H
#define CALI_AGGREGATOR_H

#include "ImplQuery.h"

namespace cali {

namespace impl {
struct AcrossRanks;
}

/* Copies share the groups, so one can be passed as a SnapshotProcessFn. Any thread may use it. */
class Aggregator
{
public:
    Aggregator(const QuerySpec& spec) : m_stage(std::make_shared<impl::Stage>(impl::Spelling(spec).text, CALI_IMPL_AGGREGATE_STEP)) {}

    void add(CaliperMetadataAccessInterface& db, const EntryList& record) { m_stage->act(CALI_IMPL_ADD, db, record); }
    void operator()(CaliperMetadataAccessInterface& db, const EntryList& record) { m_stage->act(CALI_IMPL_ADD, db, record); }

    /* Passes on a record for each group, whose nodes and attributes are made in `db`. The groups stay. */
    void flush(CaliperMetadataAccessInterface& db, SnapshotProcessFn next)
    {
        EntryList entries, record;
        std::vector<cali_impl_row> rows;
        m_stage->act(CALI_IMPL_GROUPS, db, EntryList(), [&](const cali_impl_result& result) {
            rows.assign(result.rows, result.rows + result.row_count);
            entries.assign(result.entries, result.entries + (rows.empty() ? 0 : rows.back().end));
        });
        impl::Copier copier(db);
        std::size_t position = 0;
        for (const cali_impl_row& row : rows) {
            for (record.clear(); position < row.end; ++position)
                record.push_back(copier.entry(entries[position]));
            next(db, record);
        }
    }

    static const QuerySpec::FunctionSignature* aggregation_defs() { return impl::functions(CALI_IMPL_AGGREGATIONS); }

    /* Such as "sum#x". It is empty for an operator that is not valid. */
    static std::string get_aggregation_attribute_name(const QuerySpec::AggregationOp& operation)
    {
        const std::string call = impl::Spelling::call(operation, CALI_IMPL_AGGREGATIONS);
        std::vector<std::string> name;
        cali_impl_result_name(call.data(), call.size(), impl::collect, &name);
        return impl::first(name);
    }

private:
    friend struct impl::AcrossRanks;

    std::shared_ptr<impl::Stage> m_stage;
};

} // namespace cali

#endif
