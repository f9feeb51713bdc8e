/* Lists of entries. */
#ifndef CALI_SNAPSHOTRECORD_H
#define CALI_SNAPSHOTRECORD_H

#include "common/Entry.h"

#include <algorithm>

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

    /* The attribute's first entry, or an empty one. */
    Entry get(const Attribute& wanted) const
    {
        const Entry* found = std::find_if(begin(), end(), [&](const Entry& entry) { return entry.count(wanted) > 0; });
        return found == end() ? Entry() : *found;
    }

    Entry get_immediate_entry(const Attribute& wanted) const { return wanted.store_as_value() ? get(wanted) : Entry(); }

private:
    const Entry* m_entries = nullptr;
    std::size_t m_count = 0;
};

/* Fills the caller's array, and counts the entries that find no room. */
class SnapshotBuilder
{
public:
    SnapshotBuilder() {}
    SnapshotBuilder(std::size_t capacity, Entry* entries) : m_entries(entries), m_capacity(capacity) {}

    std::size_t capacity() const { return m_capacity; }
    std::size_t size() const { return m_offered - skipped(); }
    std::size_t skipped() const { return m_offered > m_capacity ? m_offered - m_capacity : 0; }
    SnapshotView view() const { return SnapshotView(size(), m_entries); }

    void append(SnapshotView entries)
    {
        for (const Entry& entry : entries)
            if (m_offered++ < m_capacity)
                m_entries[m_offered - 1] = entry;
    }

    void append(const Entry& entry) { append(SnapshotView(entry)); }
    void append(std::size_t count, const Entry* entries) { append(SnapshotView(count, entries)); }
    void append(const Attribute& attribute, const Variant& value) { append(Entry(attribute, value)); }

private:
    Entry* m_entries = nullptr;
    std::size_t m_capacity = 0, m_offered = 0;
};

/* A builder together with its array. */
template <std::size_t Capacity> class FixedSizeSnapshotRecord
{
public:
    FixedSizeSnapshotRecord() { reset(); }
    FixedSizeSnapshotRecord(const FixedSizeSnapshotRecord&) = delete;
    FixedSizeSnapshotRecord& operator=(const FixedSizeSnapshotRecord&) = delete;

    SnapshotBuilder& builder() { return m_builder; }
    SnapshotView view() const { return m_builder.view(); }
    void reset() { m_builder = SnapshotBuilder(Capacity, m_entries); }

private:
    Entry m_entries[Capacity];
    SnapshotBuilder m_builder;
};

} // namespace cali

#endif
