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
    typedef Entry* iterator;
    typedef const Entry* const_iterator;

    SnapshotView() = default;
    SnapshotView(std::size_t count, const Entry* entries) : m_entries(entries), m_entry_count(count) {}
    SnapshotView(const Entry& entry) : SnapshotView(1, &entry) {}

    const Entry* begin() const { return m_entries; }
    const Entry* end() const { return m_entries + m_entry_count; }
    const Entry* data() const { return m_entries; }
    std::size_t size() const { return m_entry_count; }
    bool empty() const { return m_entry_count == 0; }
    const Entry& operator[](std::size_t position) const { return m_entries[position]; }

    /* The attribute's innermost value in the first entry that has one, or an empty entry. */
    CALI_IMPL_V2 Entry get(const Attribute& wanted) const
    {
        Entry found;
        for (std::size_t position = 0; position < m_entry_count && found.empty(); ++position)
            found = m_entries[position].get(wanted);
        return found;
    }

    /* The same without a look into branches. */
    CALI_IMPL_V2 Entry get_immediate_entry(const Attribute& wanted) const
    {
        const Entry* found = std::find_if(begin(), end(), [&](const Entry& entry) { return entry.is_immediate() && entry.count(wanted); });
        return found == end() ? Entry() : *found;
    }

private:
    const Entry* m_entries = nullptr;
    std::size_t m_entry_count = 0;
};

/* Fills the caller's array, and counts the entries that find no room. */
class SnapshotBuilder
{
public:
    SnapshotBuilder() = default;
    SnapshotBuilder(std::size_t capacity, Entry* entries) : m_entries(entries), m_room(capacity) {}

    std::size_t capacity() const { return m_room; }
    std::size_t size() const { return std::min(m_offered, m_room); }
    std::size_t skipped() const { return m_offered - size(); }
    SnapshotView view() const { return { size(), m_entries }; }

    void append(SnapshotView entries)
    {
        for (const Entry& entry : entries)
            if (m_offered++ < m_room)
                m_entries[m_offered - 1] = entry;
    }

    void append(const Entry& entry) { append(1, &entry); }
    void append(std::size_t count, const Entry* entries) { append(SnapshotView(count, entries)); }

    void append(const Attribute& attribute, const Variant& value)
    {
        const Entry immediate(attribute, value);
        append(immediate);
    }

    /* Takes out the first entry that equals this one. There is room again then, so `skipped` starts anew. */
    void remove(const Entry& unwanted)
    {
        Entry *const last = m_entries + size(), *const found = std::find(m_entries, last, unwanted);
        if (found != last)
            m_offered = static_cast<std::size_t>(std::copy(found + 1, last, found) - m_entries);
    }

private:
    /* Programs that were built with earlier headers have this layout. */
    Entry* m_entries = nullptr;
    std::size_t m_room = 0, m_offered = 0;
};

/* A builder together with its array. */
template <std::size_t Capacity> class FixedSizeSnapshotRecord
{
public:
    FixedSizeSnapshotRecord() { reset(); }
    FixedSizeSnapshotRecord(const FixedSizeSnapshotRecord&) = delete;
    FixedSizeSnapshotRecord& operator=(const FixedSizeSnapshotRecord&) = delete;

    SnapshotBuilder& builder() { return m_filling; }
    SnapshotView view() const { return { m_filling.size(), m_array }; }
    void reset() { m_filling = { Capacity, m_array }; }

private:
    Entry m_array[Capacity];
    SnapshotBuilder m_filling;
};

} // namespace cali

#endif
