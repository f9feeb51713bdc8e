/* The runtime for C++: attributes, values, snapshots and channels. */
#ifndef CALI_CALIPER_H
#define CALI_CALIPER_H

#include "SnapshotRecord.h"
#include "cali_impl.h"
#include "common/RuntimeConfig.h"

#include <functional>
#include <memory>

namespace cali {

/* Never defined. A pointer to one stands for a channel's id. */
struct ChannelBody;

/* A handle of a channel. cali::create_channel makes one. */
class Channel
{
public:
    constexpr Channel() : m_id(CALI_INV_ID) {}
    explicit constexpr Channel(cali_id_t id) : m_id(id) {}

    /* Each release of Caliper has its own way of passing a channel, and all are accepted. */
    Channel(const Channel* channel) : m_id(channel ? channel->m_id : CALI_INV_ID) {}
    Channel(ChannelBody* channel) : m_id(reinterpret_cast<uintptr_t>(channel) - 1) {}
    ChannelBody* body() const { return reinterpret_cast<ChannelBody*>(static_cast<uintptr_t>(m_id + 1)); }

    operator bool() const { return m_id != CALI_INV_ID; }
    cali_id_t id() const { return m_id; }
    bool is_active() const { return *this && cali_channel_is_active(m_id); }

    std::string name() const
    {
        std::vector<std::string> name;
        cali_impl_channel_name(m_id, impl::collect, &name);
        return impl::first(name);
    }

    friend bool operator==(const Channel& a, const Channel& b) { return a.m_id == b.m_id; }
    friend bool operator!=(const Channel& a, const Channel& b) { return a.m_id != b.m_id; }

private:
    cali_id_t m_id;
};

/* It holds nothing, so make one wherever it is needed. The first starts the library. */
class Caliper
{
public:
    Caliper()
    {
        if (!is_initialized())
            cali_init();
    }

    static Caliper instance() { return Caliper(); }
    static bool is_initialized() { return cali_is_initialized() != 0; }
    operator bool() const { return true; }

    /* If the name is taken, this gives the attribute that has it. */
    Attribute create_attribute(const std::string& name, cali_attr_type type, int properties = CALI_ATTR_DEFAULT,
                               int count = 0, const Attribute* keys = nullptr, const Variant* values = nullptr)
    {
        Lists metadata;
        for (int position = 0; position < count; ++position)
            metadata.add(Entry(keys[position], values[position]));
        return Attribute(cali_create_attribute_with_metadata(name.c_str(), type, properties, metadata.count(),
                                                             metadata.ids.data(), metadata.values.data()));
    }

    Attribute get_attribute(const std::string& name) const { return Attribute(cali_find_attribute(name.c_str())); }
    Attribute get_attribute(cali_id_t id) const { return cali_attribute_name(id) ? Attribute(id) : Attribute(); }

    std::vector<Attribute> get_all_attributes() const
    {
        std::vector<Attribute> all;
        for (cali_id_t id = CALI_INV_ID; (id = cali_impl_attribute_after(id)) != CALI_INV_ID;)
            all.emplace_back(id);
        return all;
    }

    /* The thread's or the process's blackboard, as the attribute's scope says. */

    void begin(const Attribute& key, const Variant& value) { cali_impl_begin_value(CALI_INV_ID, key.id(), value.c_variant()); }
    void set(const Attribute& key, const Variant& value) { cali_impl_set_value(CALI_INV_ID, key.id(), value.c_variant()); }
    void end(const Attribute& key) { cali_end(key.id()); }
    void end_with_value_check(const Attribute& key, const Variant& value) { cali_impl_end_value(key.id(), value.c_variant()); }
    Entry get(const Attribute& key) { return Entry(key, cali_get(key.id())); }

    /* A get and then a set. */
    Variant exchange(const Attribute& key, const Variant& value)
    {
        const Variant earlier = cali_get(key.id());
        set(key, value);
        return earlier;
    }

    /* An entry for each global value, and for each that the channel has. */
    std::vector<Entry> get_globals(Channel channel = Channel())
    {
        std::vector<Entry> globals;
        cali_impl_visit_globals(channel.id(), add_entry, &globals);
        return globals;
    }

    /* A channel's own blackboard. A global there is in that channel's output alone. */

    void begin(Channel channel, const Attribute& key, const Variant& value)
    {
        if (channel)
            cali_impl_begin_value(channel.id(), key.id(), value.c_variant());
    }

    void set(Channel channel, const Attribute& key, const Variant& value)
    {
        if (channel)
            cali_impl_set_value(channel.id(), key.id(), value.c_variant());
    }

    void end(Channel channel, const Attribute& key) { cali_impl_channel_end(channel.id(), key.id()); }
    Entry get(Channel channel, const Attribute& key) { return Entry(key, cali_channel_get(channel.id(), key.id())); }

    /* Blocks of memory as in cali_datatracker.h, with values that describe them, for one channel or for all. */

    void memory_region_begin(Channel channel, const void* start, const char* label, std::size_t element_size, std::size_t rank,
                             const std::size_t dimensions[], std::size_t count = 0, const Attribute* keys = nullptr,
                             const Variant* values = nullptr)
    {
        Lists details;
        for (std::size_t position = 0; position < count; ++position)
            details.add(Entry(keys[position], values[position]));
        cali_impl_track(channel.id(), reinterpret_cast<uintptr_t>(start), label, element_size, dimensions, rank, details.count(),
                        details.ids.data(), details.values.data());
    }

    void memory_region_begin(const void* start, const char* label, std::size_t element_size, std::size_t rank,
                             const std::size_t dimensions[], std::size_t count = 0, const Attribute* keys = nullptr,
                             const Variant* values = nullptr)
    {
        memory_region_begin(Channel(), start, label, element_size, rank, dimensions, count, keys, values);
    }

    void memory_region_end(Channel channel, const void* start) { cali_impl_untrack(channel.id(), reinterpret_cast<uintptr_t>(start)); }
    void memory_region_end(const void* start) { memory_region_end(Channel(), start); }

    /* Channels */

    /* It is not active yet. */
    Channel create_channel(const char* name, const RuntimeConfig& config)
    {
        const int flags = CALI_CHANNEL_LEAVE_INACTIVE | (config.allow_read_env() ? CALI_CHANNEL_ALLOW_READ_ENV : 0);
        return Channel(impl::create_channel(name, flags, config.m_settings));
    }

    Channel get_channel(cali_id_t id) { return Channel(cali_impl_channel_from(id) == id ? id : CALI_INV_ID); }

    std::vector<Channel> get_all_channels()
    {
        std::vector<Channel> all;
        for (cali_id_t id = 0; (id = cali_impl_channel_from(id)) != CALI_INV_ID; ++id)
            all.emplace_back(id);
        return all;
    }

    void activate_channel(Channel channel) { cali_activate_channel(channel.id()); }
    void deactivate_channel(Channel channel) { cali_deactivate_channel(channel.id()); }
    void delete_channel(Channel channel) { cali_delete_channel(channel.id()); }
    void clear(Channel channel) { cali_impl_channel_clear(channel.id()); }

    /* Takes a snapshot with these extra values. */
    void push_snapshot(Channel channel, SnapshotView extra)
    {
        const Lists lists(extra);
        cali_channel_push_snapshot(channel.id(), 0, lists.count(), lists.ids.data(), lists.values.data());
    }

    /* The same in every active channel that has the async_event service. */
    void async_event(SnapshotView extra)
    {
        const Lists lists(extra);
        cali_impl_push_async(lists.count(), lists.ids.data(), lists.values.data());
    }

    /* Takes a snapshot for the caller: an entry for each value, innermost first. */
    void pull_snapshot(Channel channel, SnapshotView extra, SnapshotBuilder& snapshot)
    {
        std::vector<Entry> entries(extra.begin(), extra.end());
        cali_impl_visit_snapshot(channel.id(), add_entry, &entries);
        snapshot.append(entries.size(), entries.data());
    }

    void make_record(std::size_t count, const Attribute keys[], const Variant values[], SnapshotBuilder& record)
    {
        for (std::size_t position = 0; position < count; ++position)
            record.append(keys[position], values[position]);
    }

    /* Writes the channel's output. The extra values can fill the %attribute% fields of its file name. */
    void flush_and_write(Channel channel, SnapshotView extra = SnapshotView())
    {
        for (const Entry& entry : extra)
            begin(channel, Attribute(entry.attribute()), entry.value());
        cali_channel_flush(channel.id(), 0);
        for (const Entry& entry : extra)
            end(channel, Attribute(entry.attribute()));
    }

private:
    struct Lists {
        std::vector<cali_id_t> ids;
        std::vector<cali_variant_t> values;

        explicit Lists(SnapshotView entries = SnapshotView())
        {
            for (const Entry& entry : entries)
                add(entry);
        }

        void add(const Entry& entry)
        {
            ids.push_back(entry.attribute());
            values.push_back(entry.value().c_variant());
        }

        int count() const { return static_cast<int>(ids.size()); }
    };

    static int add_entry(void* entries, cali_id_t id, cali_variant_t value) noexcept
    {
        static_cast<std::vector<Entry>*>(entries)->emplace_back(Attribute(id), value);
        return 1;
    }
};

} // namespace cali

#endif
