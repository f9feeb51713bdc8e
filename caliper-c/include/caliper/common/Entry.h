/* One attribute with one value. */
#ifndef CALI_ENTRY_H
#define CALI_ENTRY_H

#include "../caliper-config.h"
#include "Attribute.h"

namespace cali {

class Entry
{
public:
    constexpr Entry() {}
    Entry(const Attribute& attribute, const Variant& value) : m_attribute(value ? attribute : Attribute()), m_value(value) {}

    bool empty() const { return !m_attribute; }
    cali_id_t attribute() const { return m_attribute.id(); }
    Variant value() const { return m_value; }

    /* Whether records hold the value themselves, or refer to it in the context tree. */
    bool is_immediate() const { return !empty() && m_attribute.store_as_value(); }
    bool is_reference() const { return !empty() && !is_immediate(); }

    /* 1 and the entry itself if it is that attribute's, and else 0 and an empty one. */
    int count(cali_id_t id) const { return !empty() && id == attribute(); }
    int count(const Attribute& wanted) const { return count(wanted.id()); }
    Entry get(const Attribute& wanted) const { return count(wanted) ? *this : Entry(); }

    /* The value if it is that attribute's, and else an empty one. */
    Variant value(cali_id_t id) const { return id == attribute() ? m_value : Variant(); }
    Variant value(const Attribute& wanted) const { return value(wanted.id()); }

    friend bool operator==(const Entry& a, const Entry& b) { return a.m_attribute == b.m_attribute && a.m_value == b.m_value; }
    friend bool operator!=(const Entry& a, const Entry& b) { return !(a == b); }

private:
    Attribute m_attribute;
    Variant m_value;
};

} // namespace cali

#endif
