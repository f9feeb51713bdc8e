/* Writes records as a .cali stream. */
#ifndef CALI_CALIWRITER_H
#define CALI_CALIWRITER_H

#include "ImplQuery.h"

namespace cali {

/* Copies share the stream. Any thread may use it. */
class CaliWriter
{
public:
    /* This one writes nothing. */
    CaliWriter() = default;
    CaliWriter(OutputStream& out) : m_shared(std::make_shared<Shared>(out)) {}

    /* The lines so far, with those of nodes. */
    std::size_t num_written() const { return m_shared ? m_shared->lines.load() : 0; }

    /* Each first writes the nodes that the stream lacks. */
    void write_snapshot(const CaliperMetadataAccessInterface& db, const std::vector<Entry>& record) { write(CALI_IMPL_ADD, db, record); }

    /* LLNL Caliper's reader would refuse a line without any. */
    void write_globals(const CaliperMetadataAccessInterface& db, const std::vector<Entry>& record)
    {
        if (!record.empty())
            write(CALI_IMPL_PRINT, db, record);
    }

private:
    struct Shared {
        explicit Shared(OutputStream& out) : printer("format cali", CALI_IMPL_FORMAT_STEP, out) {}

        impl::Printer printer;
        std::atomic<std::size_t> lines { 0 };
    };

    void write(cali_impl_action action, const CaliperMetadataAccessInterface& db, const EntryList& record)
    {
        if (m_shared)
            m_shared->lines += m_shared->printer.print(action, db, record, true);
    }

    std::shared_ptr<Shared> m_shared;
};

} // namespace cali

#endif
