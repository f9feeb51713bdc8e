/* The nodes, attributes and globals of the streams that a program reads. */
#ifndef CALI_CALIPERMETADATADB_H
#define CALI_CALIPERMETADATADB_H

#include "ImplStage.h"
#include "RecordProcessor.h"

#include <unordered_map>

namespace cali {

/* From the ids of a stream to those of a database. One that it lacks is the same in both. */
using IdMap = std::map<cali_id_t, cali_id_t>;

/* Equal nodes are stored once. They and the strings of its entries last as long as it does. Any thread may use it. */
class CaliperMetadataDB : public CaliperMetadataAccessInterface
{
public:
    CaliperMetadataDB() : m_db(cali_impl_db_new(), cali_impl_db_delete)
    {
        for (const char* name : { "attribute.alias", "attribute.unit" })
            CaliperMetadataDB::create_attribute(name, CALI_TYPE_STRING, CALI_ATTR_SKIP_EVENTS);
    }

    Node* node(cali_id_t id) const override { return cali_impl_db_node(m_db.get(), id); }
    Attribute get_attribute(cali_id_t id) const override { return Attribute::make_attribute(cali_impl_db_node(m_db.get(), id)); }

    /* If streams define a name in different ways, this is the first. */
    Attribute get_attribute(const std::string& name) const override
    {
        return Attribute::make_attribute(cali_impl_db_attribute(m_db.get(), name.data(), name.size()));
    }

    /* In the order of their names. */
    std::vector<Attribute> get_all_attributes() const override
    {
        std::map<std::string, Node*> by_name;
        for (std::size_t position = 0; Node* found = cali_impl_db_attribute_at(m_db.get(), position); ++position)
            if (found->id() != Attribute::TYPE_ATTR_ID && found->id() != Attribute::PROP_ATTR_ID)
                by_name.emplace(found->data().to_string(), found);
        std::vector<Attribute> all;
        for (const auto& named : by_name)
            all.push_back(Attribute::make_attribute(named.second));
        return all;
    }

    Attribute create_attribute(const std::string& name, cali_attr_type type, int properties = CALI_ATTR_DEFAULT, int count = 0,
                               const Attribute* keys = nullptr, const Variant* values = nullptr) override
    {
        const std::lock_guard<std::mutex> lock(m_mutex);
        if (get_attribute(name) || type <= CALI_TYPE_INV || type > CALI_MAXTYPE)
            return get_attribute(name);
        Node* tip = child(nullptr, Attribute::TYPE_ATTR_ID, Variant(type));
        for (int position = 0; position < count; ++position)
            tip = child(tip, keys[position].id(), values[position]);
        if (m_units.count(name))
            tip = child(tip, get_attribute("attribute.unit").id(), Variant(m_units[name]));
        if (m_aliases.count(name))
            tip = child(tip, get_attribute("attribute.alias").id(), Variant(m_aliases[name]));
        return Attribute::make_attribute(child(child(tip, Attribute::PROP_ATTR_ID, Variant(properties)), Attribute::NAME_ATTR_ID, Variant(name)));
    }

    /* Attributes that are created from now on get these as metadata. */
    void add_attribute_aliases(const std::map<std::string, std::string>& by_name) { update(m_aliases, by_name); }
    void add_attribute_units(const std::map<std::string, std::string>& by_name) { update(m_units, by_name); }

    Node* make_tree_entry(std::size_t count, const Node* nodes[], Node* parent = nullptr) override
    {
        for (std::size_t position = 0; position < count; ++position)
            parent = child(parent, nodes[position]->attribute(), nodes[position]->data());
        return parent;
    }

    /* It passes over the attributes that are stored as values. */
    Node* make_tree_entry(std::size_t count, const Attribute keys[], const Variant values[], Node* parent = nullptr)
    {
        for (std::size_t position = 0; position < count; ++position)
            parent = keys[position].store_as_value() ? parent : child(parent, keys[position].id(), values[position]);
        return parent;
    }

    /* For a program that takes a stream apart itself. A node that is not valid gets a message, and is null. */

    Node* merge_node(cali_id_t id, cali_id_t attribute, cali_id_t parent, const Variant& value, IdMap& ids)
    {
        Node* merged = id == CALI_INV_ID ? nullptr : cali_impl_db_child(m_db.get(), own(parent, ids), own(attribute, ids), value.c_variant());
        if (!merged)
            Log(0).stream() << "Node " << id << " is left out: it needs an id, a value, and a known attribute and parent" << std::endl;
        else if (merged->id() != own(id, ids))
            ids[id] = merged->id();
        return merged;
    }

    Node* merge_node(cali_id_t id, cali_id_t attribute, cali_id_t parent, const std::string& text, IdMap& ids)
    {
        return merge_node(id, attribute, parent, parsed(get_attribute(own(attribute, ids)), text), ids);
    }

    Entry merge_entry(cali_id_t tip, const IdMap& ids) { return node(own(tip, ids)); }

    Entry merge_entry(cali_id_t attribute, const std::string& text, const IdMap& ids)
    {
        const Attribute key = get_attribute(own(attribute, ids));
        return immediate(key, parsed(key, text));
    }

    EntryList merge_snapshot(std::size_t branches, const cali_id_t tips[], std::size_t count, const cali_id_t attributes[],
                             const Variant values[], const IdMap& ids) const
    {
        EntryList record;
        for (std::size_t position = 0; position < branches; ++position)
            record.emplace_back(node(own(tips[position], ids)));
        for (std::size_t position = 0; position < count; ++position)
            record.push_back(immediate(get_attribute(own(attributes[position], ids)), values[position]));
        return record;
    }

    void merge_global(cali_id_t tip, const IdMap& ids) { add_global(merge_entry(tip, ids)); }
    void merge_global(cali_id_t attribute, const std::string& text, const IdMap& ids) { add_global(merge_entry(attribute, text, ids)); }

    /* A record of another database as one of this. */
    EntryList merge_snapshot(const CaliperMetadataAccessInterface& source, const std::vector<Entry>& record)
    {
        EntryList merged(record.size());
        const int count = impl::with_keys(source, record, [&] { return cali_impl_db_merge(m_db.get(), record.data(), record.size(), merged.data()); });
        merged.resize(static_cast<std::size_t>(count));
        return merged;
    }

    /* The globals of all streams so far. */
    std::vector<Entry> get_globals() override
    {
        const std::lock_guard<std::mutex> lock(m_mutex);
        return m_globals;
    }

    /* Replaces a global that is stored as a value, and adds to the values of another. The attribute must be a global one. */
    void set_global(const Attribute& key, const Variant& value)
    {
        if (!key.is_global() || !value)
            return;
        const std::lock_guard<std::mutex> lock(m_mutex);
        Entry* place = nullptr;
        for (Entry& global : m_globals) {
            for (Node* link = global.is_reference() ? global.node() : nullptr; link; link = link->parent())
                if (link->equals(key.id(), value))
                    return;
            const bool fits = key.store_as_value() ? global.attribute() == key.id() : global.is_reference() && key.is_autocombineable();
            place = !place && fits ? &global : place;
        }
        const Entry added = key.store_as_value() ? immediate(key, value) : Entry(child(place ? place->node() : nullptr, key.id(), value));
        place ? void(*place = added) : m_globals.push_back(added);
    }

    /* Each replaces all globals, and returns the new ones. */
    std::vector<Entry> import_globals(CaliperMetadataAccessInterface& source) { return import_globals(source, source.get_globals()); }

    std::vector<Entry> import_globals(CaliperMetadataAccessInterface& source, const std::vector<Entry>& globals)
    {
        const EntryList merged = merge_snapshot(source, globals);
        const std::lock_guard<std::mutex> lock(m_mutex);
        m_global_tips.clear();
        return m_globals = merged;
    }

    std::ostream& print_statistics(std::ostream& out)
    {
        std::size_t sizes[2] = { 0, 0 };
        cali_impl_db_sizes(m_db.get(), sizes);
        return out << "CaliperMetadataDB: stored " << sizes[0] << " nodes, " << sizes[1] << " strings." << std::endl;
    }

private:
    friend class CaliReader;

    static cali_id_t own(cali_id_t id, const IdMap& ids) { return ids.count(id) ? ids.at(id) : id; }

    static Variant parsed(const Attribute& key, const std::string& text)
    {
        const bool is_bytes = key.type() == CALI_TYPE_STRING || key.type() == CALI_TYPE_USR;
        return is_bytes ? Variant(key.type(), text.data(), text.size()) : Variant::from_string(key.type(), text.c_str());
    }

    Entry immediate(const Attribute& key, const Variant& value) const { return Entry(key, cali_impl_db_keep(m_db.get(), value.c_variant())); }

    /* The parent stays the tip if the value cannot be added. */
    Node* child(Node* parent, cali_id_t attribute, const Variant& value)
    {
        Node* added = cali_impl_db_child(m_db.get(), parent ? parent->id() : CALI_INV_ID, attribute, value.c_variant());
        return added ? added : parent;
    }

    void update(std::map<std::string, std::string>& labels, const std::map<std::string, std::string>& more)
    {
        const std::lock_guard<std::mutex> lock(m_mutex);
        for (const auto& label : more)
            labels[label.first] = label.second;
    }

    void add_global(const Entry& global)
    {
        if (!global.is_reference())
            return set_global(get_attribute(global.attribute()), global.value());
        const std::lock_guard<std::mutex> lock(m_mutex);
        if (m_global_tips.insert(global.node()).second)
            m_globals.push_back(global);
    }

    std::unique_ptr<cali_impl_db, void (*)(cali_impl_db*)> m_db;
    std::mutex m_mutex;
    EntryList m_globals;
    std::set<const Node*> m_global_tips;
    std::map<std::string, std::string> m_aliases, m_units;
};

} // namespace cali

#endif
