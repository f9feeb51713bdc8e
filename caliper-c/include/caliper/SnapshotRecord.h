/* Entries to add to a snapshot. */
#ifndef CALI_SNAPSHOTRECORD_H
#define CALI_SNAPSHOTRECORD_H

#include "common/Entry.h"

namespace cali {

/* It does not copy the entries. */
class SnapshotView
{
public:
    SnapshotView() {}
    SnapshotView(std::size_t count, const Entry* entries) : m_entries(entries), m_count(count) {}
    SnapshotView(const Entry& entry) : SnapshotView(1, &entry) {}

    const Entry* begin() const { return m_entries; }
    const Entry* end() const { return m_entries + m_count; }
    const Entry* data() const { return m_entries; }
    std::size_t size() const { return m_count; }
    bool empty() const { return m_count == 0; }
    const Entry& operator[](std::size_t position) const { return m_entries[position]; }

private:
    const Entry* m_entries = nullptr;
    std::size_t m_count = 0;
};

} // namespace cali

#endif
