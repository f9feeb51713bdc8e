/* Reads a .cali stream, and passes on its nodes and records. */
#ifndef CALI_CALIREADER_H
#define CALI_CALIREADER_H

#include "CaliperMetadataDB.h"

#include <cerrno>

namespace cali {

/* It reads past damaged lines. The functions run on the calling thread, and may do anything, or throw. */
class CaliReader
{
public:
    /* Whether any read so far has met a problem. The message is of the latest such read. */
    bool error() const { return !m_message.empty(); }
    std::string error_msg() const { return m_message; }

    /* The database gets the nodes and the globals. Either function may be empty. */
    void read(std::istream& in, CaliperMetadataDB& db, NodeProcessFn on_node, SnapshotProcessFn on_record)
    {
        read(in, "", db, on_node, on_record);
    }

    /* An empty name is standard input. */
    void read(const std::string& path, CaliperMetadataDB& db, NodeProcessFn on_node, SnapshotProcessFn on_record)
    {
        if (path.empty())
            return read(std::cin, "", db, on_node, on_record);
        std::ifstream file(path.c_str(), std::ios::binary);
        const int cause = errno;
        if (file)
            return read(file, path + ": ", db, on_node, on_record);
        m_message = "Cannot open file " + path + ": " + std::generic_category().message(cause);
    }

private:
    void read(std::istream& in, const std::string& source, CaliperMetadataDB& db, const NodeProcessFn& on_node, const SnapshotProcessFn& on_record)
    {
        const std::unique_ptr<cali_impl_reader, void (*)(cali_impl_reader*)> reader(cali_impl_reader_new(), cali_impl_reader_delete);
        const bool was_unreadable = in.fail() && !in.eof();
        std::vector<char> block(1 << 16);
        /* A stream that throws at its end does so only when its records have been read. */
        const std::ios::iostate throws = in.exceptions();
        in.exceptions(throws & std::ios::badbit);
        cali_impl_result result = {};
        EntryList record;
        for (bool wants_more = true; wants_more;) {
            const std::streamsize length = in ? in.read(block.data(), static_cast<std::streamsize>(block.size())).gcount() : 0;
            wants_more = cali_impl_reader_feed(reader.get(), db.m_db.get(), block.data(), static_cast<std::size_t>(length), &result);
            const Entry* first = result.entries;
            for (const cali_impl_row* row = result.rows; row != result.rows + result.row_count; first = result.entries + row++->end) {
                if (row->kind == CALI_IMPL_SNAPSHOT_ROW && on_record) {
                    record.assign(first, result.entries + row->end);
                    on_record(db, record);
                } else if (row->kind == CALI_IMPL_NODE_ROW && on_node) {
                    on_node(db, first->node());
                } else if (row->kind == CALI_IMPL_GLOBALS_ROW) {
                    std::for_each(first, result.entries + row->end, [&](const Entry& global) { db.add_global(global); });
                }
            }
        }
        if (in.bad() || was_unreadable)
            m_message = source + "the input cannot be read";
        else if (result.length > 0)
            m_message = source + std::string(result.text, result.length);
        in.exceptions(throws);
    }

    std::string m_message;
};

} // namespace cali

#endif
