/* A part of a record: one attribute with its value (immediate), or a branch of the context tree (reference). */
#ifndef CALI_ENTRY_H
#define CALI_ENTRY_H

#include "../caliper-config.h"
#include "Attribute.h"

namespace cali {

class CaliperMetadataAccessInterface;

namespace impl {

template <typename Unused> struct EntryLimits {
    static constexpr std::size_t MAX_PACKED_SIZE = 30;
};

#if __cplusplus < 201703L
template <typename Unused> constexpr std::size_t EntryLimits<Unused>::MAX_PACKED_SIZE;
#endif

} // namespace impl

/* The library reads and makes entries with this layout. */
class Entry : public impl::EntryLimits<void>
{
public:
    constexpr Entry() {}
    Entry(Node* tip) : m_word(Nodes::word(tip)), m_shown(tip ? tip->data() : Variant()) {}
    Entry(const Attribute& attribute, const Variant& value) : m_word(value ? attribute.m_word : CALI_INV_ID), m_shown(value) {}

    bool empty() const { return m_word == CALI_INV_ID; }
    CALI_IMPL_V2 bool is_immediate() const { return held() ? Attribute::is_attribute(held()) : !empty(); }
    CALI_IMPL_V2 bool is_reference() const { return held() && !Attribute::is_attribute(held()); }

    /* Of a branch, the innermost. */
    CALI_IMPL_V2 cali_id_t attribute() const { return !held() ? m_word : is_immediate() ? held()->id() : held()->attribute(); }
    Variant value() const { return m_shown; }

    /* The tip of the branch, or the node of the immediate value's attribute. */
    Node* node() const
    {
        Node* found = held() || empty() ? held() : cali_impl_node(m_word);
        while (is_outer() && found->parent())
            found = found->parent();
        return found;
    }

    /* How many values it has of an attribute. */
    CALI_IMPL_V2 int count(cali_id_t id = CALI_INV_ID) const
    {
        int found = is_immediate() && attribute() == id;
        for (const Node* link = branch(); link; link = link->parent())
            found += link->attribute() == id;
        return found;
    }

    CALI_IMPL_V2 int count(const Attribute& wanted) const { return wanted ? count(wanted.id()) : 0; }

    /* The attribute's innermost value, or an empty one. As an entry, it has the branch up to there. */
    CALI_IMPL_V2 Entry get(const Attribute& wanted) const { return innermost(wanted.id()); }
    CALI_IMPL_V2 Variant value(cali_id_t id) const { return innermost(id).m_shown; }
    CALI_IMPL_V2 Variant value(const Attribute& wanted) const { return innermost(wanted.id()).m_shown; }

    /* Writes at most MAX_PACKED_SIZE bytes, and returns how many. They have a string's address, and not its text. */
    std::size_t pack(unsigned char* buffer) const
    {
        cali_id_t rest = empty() ? CALI_INV_ID : node()->id();
        std::size_t length = 0;
        for (; rest > 0x7F; rest >>= 7)
            buffer[length++] = static_cast<unsigned char>(rest | 0x80);
        buffer[length++] = static_cast<unsigned char>(rest);
        return length + (is_immediate() ? m_shown.pack(buffer + length) : 0);
    }

    /* Adds the number of bytes that it has read to `*read`. CaliperMetadataAccessInterface.h defines it. */
    static inline Entry unpack(const CaliperMetadataAccessInterface& db, const unsigned char* buffer, std::size_t* read);

    CALI_IMPL_V2 friend bool operator==(const Entry& a, const Entry& b)
    {
        if (a.is_reference() && b.is_reference())
            return a.held()->id() == b.held()->id();
        return a.attribute() == b.attribute() && a.m_shown == b.m_shown;
    }

    CALI_IMPL_V2 friend bool operator!=(const Entry& a, const Entry& b) { return !(a == b); }

private:
    friend class Caliper;
    typedef impl::Nodes Nodes;

    /* Where Caliper lists an entry for each value, those after a branch's tip are outer entries. They show their attribute
       and value. Their branch is empty, so that a walk over all branches meets each value once. */
    static Entry outer(Node* node)
    {
        Entry entry(node);
        entry.m_word = Nodes::word(node, Nodes::OUTER_NODE);
        return entry;
    }

    bool is_outer() const { return Nodes::tag(m_word) == Nodes::OUTER_NODE; }
    Node* held() const { return Nodes::tag(m_word) == Nodes::NODE || is_outer() ? Nodes::at(m_word) : nullptr; }
    Node* branch() const { return is_reference() && !is_outer() ? held() : nullptr; }
    Entry innermost(cali_id_t id) const { return is_immediate() && attribute() == id ? *this : Entry(Nodes::find(branch(), id)); }

    uint64_t m_word = CALI_INV_ID;
    Variant m_shown;
};

} // namespace cali

#include "CaliperMetadataAccessInterface.h"

#endif
