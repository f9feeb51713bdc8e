/* The key of a value. cali::Caliper and cali::CaliperMetadataDB create and find them. */
#ifndef CALI_ATTRIBUTE_H
#define CALI_ATTRIBUTE_H

#include "Node.h"

namespace cali {

namespace impl {

/* Before C++17, only a template can define its constants in a header. */
template <typename Unused> struct FixedAttributes {
    static constexpr cali_id_t NAME_ATTR_ID = 8, TYPE_ATTR_ID = 9, PROP_ATTR_ID = 10;
};

#if __cplusplus < 201703L
template <typename Unused> constexpr cali_id_t FixedAttributes<Unused>::NAME_ATTR_ID;
template <typename Unused> constexpr cali_id_t FixedAttributes<Unused>::TYPE_ATTR_ID;
template <typename Unused> constexpr cali_id_t FixedAttributes<Unused>::PROP_ATTR_ID;
#endif

} // namespace impl

/* An attribute is the node that has its name. That node's ancestors have its type, properties and metadata. */
class Attribute : public impl::FixedAttributes<void>
{
public:
    constexpr Attribute() : m_word(CALI_INV_ID) {}

    /* One of the runtime. */
    explicit constexpr Attribute(cali_id_t id) : m_word(impl::Nodes::tag(id) ? CALI_INV_ID : id) {}

    static bool is_attribute(const Node* node) { return node ? node->attribute() == NAME_ATTR_ID : false; }

    /* An empty one unless the node defines an attribute. */
    static Attribute make_attribute(Node* node)
    {
        Attribute made;
        if (is_attribute(node))
            made.m_word = impl::Nodes::is_of_runtime(node) && node->id() <= UINT32_MAX ? node->id() : impl::Nodes::word(node);
        return made;
    }

    operator bool() const { return m_word != CALI_INV_ID; }
    CALI_IMPL_V2 cali_id_t id() const { return held() ? held()->id() : m_word; }
    Node* node() const { return held() || !*this ? held() : cali_impl_node(m_word); }

    CALI_IMPL_V2 const char* name_c_str() const
    {
        return held() ? static_cast<const char*>(held()->data().data()) : *this ? cali_attribute_name(m_word) : nullptr;
    }

    CALI_IMPL_V2 std::string name() const { return held() ? held()->data().to_string() : name_c_str() ? name_c_str() : ""; }
    CALI_IMPL_V2 cali_attr_type type() const { return is_of_runtime() ? cali_attribute_type(m_word) : described(TYPE_ATTR_ID).to_attr_type(); }

    CALI_IMPL_V2 int properties() const
    {
        return is_of_runtime() ? cali_attribute_properties(m_word) : static_cast<int>(described(PROP_ATTR_ID).c_variant().value.v_int);
    }

    /* The value that its metadata gives to `key`. */
    CALI_IMPL_V2 Variant get(const Attribute& key) const
    {
        return is_of_runtime() ? Variant(cali_impl_attribute_metadata(m_word, key.id())) : described(key.id());
    }

    CALI_IMPL_V2 bool store_as_value() const { return has(CALI_ATTR_ASVALUE); }
    bool is_autocombineable() const { return !has(CALI_ATTR_ASVALUE | CALI_ATTR_NOMERGE); }
    CALI_IMPL_V2 bool skip_events() const { return has(CALI_ATTR_SKIP_EVENTS); }
    CALI_IMPL_V2 bool is_hidden() const { return has(CALI_ATTR_HIDDEN); }
    CALI_IMPL_V2 bool is_nested() const { return has(CALI_ATTR_NESTED); }
    CALI_IMPL_V2 bool is_global() const { return has(CALI_ATTR_GLOBAL); }
    CALI_IMPL_V2 int level() const { return (properties() & CALI_ATTR_LEVEL_MASK) / CALI_ATTR_LEVEL_1; }

    friend bool operator==(const Attribute& a, const Attribute& b) { return a.m_word == b.m_word; }
    friend bool operator!=(const Attribute& a, const Attribute& b) { return a.m_word != b.m_word; }
    CALI_IMPL_V2 friend bool operator<(const Attribute& a, const Attribute& b) { return b.id() > a.id(); }

    /* One of a database is shown as JSON. */
    CALI_IMPL_V2 friend std::ostream& operator<<(std::ostream& out, const Attribute& attribute)
    {
        if (!attribute.held())
            return out << attribute.name() << " (" << cali_type2string(attribute.type()) << ")";
        char flags[256] = "";
        cali_prop2string(attribute.properties(), flags, sizeof flags);
        const std::string fields[][2] = { { "name", attribute.name() }, { "type", cali_type2string(attribute.type()) }, { "properties", flags } };
        out << "{ \"id\" : " << attribute.id();
        for (const auto& field : fields)
            out << ", \"" << field[0] << "\" : \"" << field[1] << '"';
        return out << " }";
    }

private:
    friend class Entry;

    bool is_of_runtime() const { return impl::Nodes::tag(m_word) == 0; }
    Node* held() const { return impl::Nodes::tag(m_word) == impl::Nodes::NODE ? impl::Nodes::at(m_word) : nullptr; }
    CALI_IMPL_V2 bool has(int flags) const { return (properties() & flags) != 0; }

    Variant described(cali_id_t key) const
    {
        const Node* found = impl::Nodes::find(held(), key);
        return found ? found->data() : Variant();
    }

    uint64_t m_word;
};

} // namespace cali

#endif
