/* The nodes and attributes that records refer to. Caliper has those of the process, and CaliperMetadataDB those of files. */

/* It includes this file in turn, once its class is complete. */
#include "Entry.h"

#ifndef CALI_CALIPERMETADATAACCESSINTERFACE_H
#define CALI_CALIPERMETADATAACCESSINTERFACE_H

#include <algorithm>

namespace cali {

class CaliperMetadataAccessInterface
{
public:
    CaliperMetadataAccessInterface() = default;
    CaliperMetadataAccessInterface(const CaliperMetadataAccessInterface&) = default;
    CaliperMetadataAccessInterface& operator=(const CaliperMetadataAccessInterface&) = default;
    virtual ~CaliperMetadataAccessInterface() = default;

    /* What is not there is null or empty. */
    virtual Node* node(cali_id_t id) const = 0;
    virtual Attribute get_attribute(cali_id_t id) const = 0;
    virtual Attribute get_attribute(const std::string& name) const = 0;
    virtual std::vector<Attribute> get_all_attributes() const = 0;
    virtual std::vector<Entry> get_globals() = 0;

    /* If the name is taken, this gives the attribute that has it. */
    virtual Attribute create_attribute(const std::string& name, cali_attr_type type, int properties = CALI_ATTR_DEFAULT, int count = 0,
                                       const Attribute* keys = nullptr, const Variant* values = nullptr) = 0;

    /* The branch under `parent` that has the attributes and values of these nodes, outermost first. */
    virtual Node* make_tree_entry(std::size_t count, const Node* nodes[], Node* parent = nullptr) = 0;

    /* Those whose metadata has this key. */
    std::vector<Attribute> find_attributes_with(const Attribute& key) const
    {
        return all_but([&key](const Attribute& attribute) { return !attribute.get(key); });
    }

    /* Those that have any of these properties. */
    std::vector<Attribute> find_attributes_with_prop(int properties) const
    {
        return all_but([properties](const Attribute& attribute) { return (attribute.properties() & properties) == 0; });
    }

private:
    template <typename Test> std::vector<Attribute> all_but(Test is_unwanted) const
    {
        std::vector<Attribute> kept = get_all_attributes();
        kept.erase(std::remove_if(kept.begin(), kept.end(), is_unwanted), kept.end());
        return kept;
    }
};

/* The branch of an entry up to its innermost region, or an empty entry. */
inline Entry get_path_entry(const CaliperMetadataAccessInterface& db, const Entry& entry)
{
    Node* tip = entry.is_reference() ? entry.node() : nullptr;
    while (tip && !db.get_attribute(tip->attribute()).is_nested())
        tip = tip->parent();
    return tip;
}

Entry Entry::unpack(const CaliperMetadataAccessInterface& db, const unsigned char* buffer, std::size_t* read)
{
    cali_id_t id = 0;
    std::size_t length = 0;
    do
        id |= cali_id_t(buffer[length] & 0x7F) << 7 * length;
    while (buffer[length++] > 0x7F && length < 10);
    Node* const found = db.node(id);
    const Attribute attribute = Attribute::make_attribute(found);
    const Entry entry = attribute ? Entry(attribute, Variant::unpack(buffer + length, &length)) : Entry(found);
    if (read)
        *read += length;
    return entry;
}

} // namespace cali

#endif
