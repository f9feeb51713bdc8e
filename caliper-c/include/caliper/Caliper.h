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

namespace impl {
template <typename Unused> struct ChannelEvents;
}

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

    /* The program's callbacks. ChannelEvents.h lists them. */
    typedef impl::ChannelEvents<void> Events;
    template <typename Own = Events> Own& events() const { return Own::of(*this); }

    /* A copy of the settings that it was given, from wherever they came. */
    RuntimeConfig config() const
    {
        std::vector<std::string> texts;
        cali_impl_channel_settings(m_id, impl::collect, &texts);
        RuntimeConfig settings;
        settings.import(impl::paired(texts));
        settings.allow_read_env(false);
        return settings;
    }

    friend bool operator==(const Channel& a, const Channel& b) { return a.m_id == b.m_id; }
    friend bool operator!=(const Channel& a, const Channel& b) { return a.m_id != b.m_id; }

private:
    cali_id_t m_id;
};

/* Gets the records of a flush. */
typedef std::function<void(CaliperMetadataAccessInterface&, const std::vector<Entry>&)> SnapshotFlushFn;

/* It holds nothing, so make one wherever it is needed. The first starts the library. */
class Caliper : public CaliperMetadataAccessInterface
{
public:
    CALI_IMPL_V2 Caliper()
    {
        if (!is_initialized())
            cali_init();
    }

    CALI_IMPL_V2 static Caliper instance() { return Caliper(); }
    static bool is_initialized() { return static_cast<bool>(cali_is_initialized()); }

    /* Any call is safe in a signal handler, except the one that starts the library. This is false until that has been. */
    static Caliper sigsafe_instance() { return Caliper(nullptr); }
    bool is_signal() const { return false; }
    operator bool() const { return cali_impl_has_runtime(); }

    /* Deletes all channels, after writing those that the end of the program would write. */
    void finalize()
    {
        for (Channel channel : get_all_channels())
            cali_impl_channel_close(channel.id());
    }

    /* Ends the run now. Later calls are harmless. */
    static void release() { cali_impl_finish(0); }

    /* CaliperService.h has it. */
    template <typename Service> static void add_services(const Service* list);

    /* If the name is taken, this gives the attribute that has it. */
    CALI_IMPL_V2 Attribute create_attribute(const std::string& name, cali_attr_type type, int properties = CALI_ATTR_DEFAULT,
                               int count = 0, const Attribute* keys = nullptr, const Variant* values = nullptr) final
    {
        Lists metadata;
        for (int position = 0; position < count; ++position)
            metadata.add(Entry(keys[position], values[position]));
        return Attribute(cali_create_attribute_with_metadata(name.c_str(), type, properties, metadata.count(),
                                                             metadata.ids.data(), metadata.values.data()));
    }

    Attribute get_attribute(const std::string& name) const final { return Attribute(cali_find_attribute(name.c_str())); }
    Attribute get_attribute(cali_id_t id) const final { return Attribute(cali_attribute_name(id) ? id : CALI_INV_ID); }

    std::vector<Attribute> get_all_attributes() const final
    {
        std::vector<Attribute> all;
        for (cali_id_t id = CALI_INV_ID; (id = cali_impl_attribute_after(id)) != CALI_INV_ID;)
            all.emplace_back(id);
        return all;
    }

    /* The context tree. Strings are copied. */

    Node* node(cali_id_t id) const final { return cali_impl_node(id); }

    Node* make_tree_entry(const Attribute& key, const Variant& value, Node* parent = nullptr)
    {
        return cali_impl_child_node(parent, key.id(), value.c_variant());
    }

    Node* make_tree_entry(const Attribute& key, std::size_t count, const Variant values[], Node* parent = nullptr)
    {
        for (std::size_t position = 0; position < count; ++position)
            parent = make_tree_entry(key, values[position], parent);
        return parent;
    }

    Node* make_tree_entry(std::size_t count, const Node* nodes[], Node* parent = nullptr) final
    {
        for (std::size_t position = 0; position < count; ++position)
            parent = make_tree_entry(Attribute(nodes[position]->attribute()), nodes[position]->data(), parent);
        return parent;
    }

    /* Appends the values that are stored as such, and then one branch under `parent` with the others. */
    void make_record(std::size_t count, const Attribute keys[], const Variant values[], SnapshotBuilder& record, Node* parent = nullptr)
    {
        for (std::size_t position = 0; position < count; ++position)
            if (keys[position].store_as_value())
                record.append(keys[position], values[position]);
            else
                parent = make_tree_entry(keys[position], values[position], parent);
        if (!impl::Nodes::is_root(parent))
            record.append(Entry(parent));
    }

    /* The thread's or the process's blackboard, as the attribute's scope says. */

    void begin(const Attribute& key, const Variant& value)
    {
        cali_impl_caliper_begin(key.id(), value.c_variant(), CALI_INV_ID);
        CALI_IMPL_KEEP_FRAME;
    }

    void set(const Attribute& key, const Variant& value)
    {
        cali_impl_caliper_set(key.id(), value.c_variant(), CALI_INV_ID);
        CALI_IMPL_KEEP_FRAME;
    }

    void end(const Attribute& key)
    {
        cali_impl_caliper_end(key.id(), CALI_INV_ID);
        CALI_IMPL_KEEP_FRAME;
    }

    void end_with_value_check(const Attribute& key, const Variant& value)
    {
        cali_impl_end_value(key.id(), value.c_variant());
        CALI_IMPL_KEEP_FRAME;
    }

    CALI_IMPL_V2 Entry get(const Attribute& key) { return look_up(Channel(), key, CALI_IMPL_OF_ATTRIBUTE); }

    /* The whole branch that has the attribute's values, or its value if that is stored as such. */
    Entry get_blackboard_entry(const Attribute& key) { return look_up(Channel(), key, CALI_IMPL_OF_BRANCH); }

    /* The thread's innermost region, or else the process's. */
    Entry get_path_node() { return look_up(Channel(), Attribute(), CALI_IMPL_OF_PATH); }

    /* Appends the thread's and the process's blackboard, with an entry for each branch. */
    void pull_context(SnapshotBuilder& record)
    {
        const std::vector<Entry> context = Records(Channel(), CALI_IMPL_COPY_CONTEXT).next();
        record.append(context.size(), context.data());
    }

    /* A get and then a set. */
    Variant exchange(const Attribute& key, const Variant& value)
    {
        const Variant earlier = cali_get(key.id());
        set(key, value);
        return earlier;
    }

    /* An entry for each global value, and for each that the channel has. */
    CALI_IMPL_V2 std::vector<Entry> get_globals(Channel channel) { return with_outer(Records(channel, CALI_IMPL_COPY_GLOBALS).next()); }
    std::vector<Entry> get_globals() final { return get_globals(Channel()); }

    /* A channel's own blackboard. A global there is in that channel's output alone. */

    void begin(Channel channel, const Attribute& key, const Variant& value)
    {
        if (channel)
            cali_impl_caliper_begin(key.id(), value.c_variant(), channel.id());
        CALI_IMPL_KEEP_FRAME;
    }

    void set(Channel channel, const Attribute& key, const Variant& value)
    {
        if (channel)
            cali_impl_caliper_set(key.id(), value.c_variant(), channel.id());
        CALI_IMPL_KEEP_FRAME;
    }

    void end(Channel channel, const Attribute& key)
    {
        channel ? cali_impl_caliper_end(key.id(), channel.id()) : cali_impl_channel_end(CALI_INV_ID, key.id());
        CALI_IMPL_KEEP_FRAME;
    }

    CALI_IMPL_V2 Entry get(Channel channel, const Attribute& key) { return channel ? look_up(channel, key, CALI_IMPL_OF_ATTRIBUTE) : Entry(); }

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

    void memory_region_end(Channel channel, const void* start)
    {
        cali_impl_untrack(channel.id(), reinterpret_cast<uintptr_t>(start));
        CALI_IMPL_KEEP_FRAME;
    }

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
    CALI_IMPL_V2 void push_snapshot(Channel channel, SnapshotView extra)
    {
        const Lists lists(extra);
        cali_channel_push_snapshot(channel.id(), 0, lists.count(), lists.ids.data(), lists.values.data());
    }

    /* The same without one entry of the blackboard, which an extra entry usually goes on from. */
    void push_snapshot_replace(Channel channel, SnapshotView extra, const Entry& replaced)
    {
        cali_impl_push_replacing(channel.id(), extra.data(), extra.size(), &replaced);
        CALI_IMPL_KEEP_FRAME;
    }

    /* The same as push_snapshot in every active channel that has the async_event service. */
    CALI_IMPL_V2 void async_event(SnapshotView extra)
    {
        const Lists lists(extra);
        cali_impl_push_async(lists.count(), lists.ids.data(), lists.values.data());
    }

    /* Takes a snapshot for the caller: an entry for each value, innermost first, or for each branch if room is short. */
    CALI_IMPL_V2 void pull_snapshot(Channel channel, SnapshotView extra, SnapshotBuilder& snapshot)
    {
        snapshot.append(extra);
        const std::vector<Entry> branches = Records(channel, CALI_IMPL_COPY_SNAPSHOT).next(), values = with_outer(branches);
        const std::vector<Entry>& fitting = snapshot.size() + values.size() <= snapshot.capacity() ? values : branches;
        snapshot.append(fitting.size(), fitting.data());
    }

    /* Gives the records in the channel's buffers to a function, and leaves them there. It may do anything, and throw. */
    void flush(Channel channel, SnapshotView, SnapshotFlushFn process)
    {
        Records records(channel, CALI_IMPL_COPY_BUFFERED);
        for (std::vector<Entry> record; records.next(record);)
            process(*this, record);
    }

    /* Writes the channel's output. The extra values can fill the %attribute% fields of its file name. */
    CALI_IMPL_V2 void flush_and_write(Channel channel, SnapshotView extra = SnapshotView())
    {
        const Lists lists(extra);
        for (std::size_t position = 0; position < lists.ids.size(); ++position)
            begin(channel, Attribute(lists.ids[position]), lists.values[position]);
        cali_channel_flush(channel.id(), 0);
        for (std::size_t position = lists.ids.size(); position > 0; --position)
            end(channel, Attribute(lists.ids[position - 1]));
    }

private:
    explicit Caliper(std::nullptr_t) {}

    struct Lists {
        std::vector<cali_id_t> ids;
        std::vector<cali_variant_t> values;

        CALI_IMPL_V2 explicit Lists(SnapshotView entries = SnapshotView())
        {
            for (const Entry& entry : entries)
                add(entry);
        }

        CALI_IMPL_V2 void add(const Entry& entry)
        {
            if (entry.is_immediate())
                return add(entry.attribute(), entry.value());
            for (const Node* node : impl::Nodes::branch(entry.branch()))
                add(node->attribute(), node->data());
        }

        void add(cali_id_t id, const Variant& value)
        {
            ids.push_back(id);
            values.push_back(value.c_variant());
        }

        int count() const { return static_cast<int>(ids.size()); }
    };

    class Records
    {
    public:
        Records(Channel channel, int which) : m_copy(cali_impl_records_new(channel.id(), which), cali_impl_records_delete) {}

        bool next(std::vector<Entry>& record)
        {
            const Entry* entries = nullptr;
            std::size_t count = 0;
            const bool has_more = cali_impl_records_next(m_copy.get(), &entries, &count);
            record.assign(entries, entries + count);
            return has_more;
        }

        std::vector<Entry> next()
        {
            std::vector<Entry> record;
            next(record);
            return record;
        }

    private:
        std::unique_ptr<cali_impl_records, void (*)(cali_impl_records*)> m_copy;
    };

    static Entry look_up(Channel channel, const Attribute& key, int which)
    {
        Entry found;
        cali_impl_blackboard_entry(channel.id(), key.id(), which, &found);
        return found;
    }

    static std::vector<Entry> with_outer(const std::vector<Entry>& record)
    {
        std::vector<Entry> values;
        for (const Entry& entry : record) {
            values.push_back(entry);
            for (Node* node = entry.branch(); node && !impl::Nodes::is_root(node = node->parent());)
                values.push_back(Entry::outer(node));
        }
        return values;
    }
};

} // namespace cali

#include "ChannelEvents.h"

#endif
