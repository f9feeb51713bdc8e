/* The key of a value. cali::Caliper creates and finds them. */
#ifndef CALI_ATTRIBUTE_H
#define CALI_ATTRIBUTE_H

#include "../cali_impl.h"
#include "Variant.h"

namespace cali {

class Attribute
{
public:
    constexpr Attribute() : m_id(CALI_INV_ID) {}
    explicit constexpr Attribute(cali_id_t id) : m_id(id) {}

    operator bool() const { return m_id != CALI_INV_ID; }
    cali_id_t id() const { return m_id; }
    const char* name_c_str() const { return cali_attribute_name(m_id); }
    std::string name() const { return name_c_str() ? name_c_str() : ""; }
    cali_attr_type type() const { return cali_attribute_type(m_id); }
    int properties() const { return cali_attribute_properties(m_id); }

    /* The value that its metadata gives to `key`. */
    Variant get(const Attribute& key) const { return cali_impl_attribute_metadata(m_id, key.m_id); }

    bool store_as_value() const { return has(CALI_ATTR_ASVALUE); }
    bool skip_events() const { return has(CALI_ATTR_SKIP_EVENTS); }
    bool is_hidden() const { return has(CALI_ATTR_HIDDEN); }
    bool is_nested() const { return has(CALI_ATTR_NESTED); }
    bool is_global() const { return has(CALI_ATTR_GLOBAL); }
    int level() const { return (properties() & CALI_ATTR_LEVEL_MASK) / CALI_ATTR_LEVEL_1; }

    friend bool operator==(const Attribute& a, const Attribute& b) { return a.m_id == b.m_id; }
    friend bool operator!=(const Attribute& a, const Attribute& b) { return a.m_id != b.m_id; }
    friend bool operator<(const Attribute& a, const Attribute& b) { return a.m_id < b.m_id; }

    friend std::ostream& operator<<(std::ostream& out, const Attribute& attribute)
    {
        return out << attribute.name() << " (" << cali_type2string(attribute.type()) << ")";
    }

private:
    bool has(int flag) const { return (properties() & flag) != 0; }

    cali_id_t m_id;
};

} // namespace cali

#endif
