/* Runs a whole query over records, and prints the result. */
#ifndef CALI_QUERYPROCESSOR_H
#define CALI_QUERYPROCESSOR_H

#include "ImplQuery.h"

namespace cali {

/* Copies share the query, so one can be passed as a SnapshotProcessFn. Any thread may use it. */
class QueryProcessor
{
public:
    QueryProcessor(const QuerySpec& spec, OutputStream& out)
        : m_printer(std::make_shared<impl::Printer>(impl::Spelling(spec).text, CALI_IMPL_ALL_STEPS, out))
    {}

    /* Prints the record at once, unless the query or its format needs the others. */
    void process_record(CaliperMetadataAccessInterface& db, const EntryList& record) { m_printer->print(CALI_IMPL_ADD, db, record); }
    void operator()(CaliperMetadataAccessInterface& db, const EntryList& record) { m_printer->print(CALI_IMPL_ADD, db, record); }

    /* Prints the rest, with the database's globals. The groups of an aggregation stay for the next flush. */
    void flush(CaliperMetadataAccessInterface& db) { m_printer->finish(db); }

private:
    std::shared_ptr<impl::Printer> m_printer;
};

} // namespace cali

#endif
