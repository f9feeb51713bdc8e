/* The last step of a query: SELECT, ORDER BY, LIMIT and FORMAT. */
#ifndef CALI_FORMATPROCESSOR_H
#define CALI_FORMATPROCESSOR_H

#include "ImplQuery.h"

namespace cali {

/* Copies share the step, so one can be passed as a SnapshotProcessFn. Any thread may use it. */
class FormatProcessor
{
public:
    FormatProcessor(const QuerySpec& spec, OutputStream& out)
        : m_printer(std::make_shared<impl::Printer>(impl::Spelling(spec).text, CALI_IMPL_FORMAT_STEP, out))
    {}

    /* Prints the record at once, unless the format or the order needs the others. */
    void process_record(CaliperMetadataAccessInterface& db, const EntryList& record) { m_printer->print(CALI_IMPL_ADD, db, record); }
    void operator()(CaliperMetadataAccessInterface& db, const EntryList& record) { m_printer->print(CALI_IMPL_ADD, db, record); }

    /* Prints the rest, with the database's globals. */
    void flush(CaliperMetadataAccessInterface& db) { m_printer->finish(db); }

    static const QuerySpec::FunctionSignature* formatter_defs() { return impl::functions(CALI_IMPL_FORMATS); }

private:
    std::shared_ptr<impl::Printer> m_printer;
};

} // namespace cali

#endif
