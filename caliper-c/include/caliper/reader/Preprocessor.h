/* The first step of a query: LET. */
#ifndef CALI_PREPROCESSOR_H
#define CALI_PREPROCESSOR_H

#include "ImplQuery.h"

namespace cali {

/* Copies share the step. Any thread may use it. */
class Preprocessor
{
public:
    Preprocessor(const QuerySpec& spec)
    {
        if (!spec.preprocess_ops.empty())
            m_stage = std::make_shared<impl::Stage>(impl::Spelling(spec).text, CALI_IMPL_LET_STEP);
    }

    /* The record with the computed values after it, in place of those that it had. Their attributes are made in `db`. */
    EntryList process(CaliperMetadataAccessInterface& db, const EntryList& record)
    {
        if (!m_stage)
            return record;
        EntryList extended;
        m_stage->act(CALI_IMPL_COMPUTE, db, record, [&](const cali_impl_result& result) {
            const std::size_t count = result.row_count ? result.rows->end : 0;
            extended.reserve(record.size() + count);
            extended.assign(record.begin(), record.end());
            extended.insert(extended.end(), result.entries, result.entries + count);
        });
        impl::Copier copier(db);
        for (auto value = extended.begin() + static_cast<std::ptrdiff_t>(record.size()); value != extended.end(); ++value) {
            const cali_id_t key = (*value = copier.entry(*value)).attribute();
            const auto is_replaced = [key](const Entry& old) { return old.is_immediate() && old.attribute() == key; };
            value = extended.erase(std::remove_if(extended.begin(), value, is_replaced), value);
        }
        return extended;
    }

    void operator()(CaliperMetadataAccessInterface& db, const EntryList& record, SnapshotProcessFn next) { next(db, process(db, record)); }

    static const QuerySpec::FunctionSignature* preprocess_defs() { return impl::functions(CALI_IMPL_COMPUTATIONS); }

private:
    std::shared_ptr<impl::Stage> m_stage;
};

} // namespace cali

#endif
