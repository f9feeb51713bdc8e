/* Channel::events(): the program's own callbacks on a channel. */
#include "Caliper.h"

#ifndef CALI_CHANNELEVENTS_H
#define CALI_CHANNELEVENTS_H

#include "cali_impl_events.h"
#include "callback.hpp"

#include <exception>

namespace cali {
namespace impl {

/* No exception may reach the library. */
template <typename Act> void catching(cali_id_t channel, Act act) noexcept
{
#if defined(__cpp_exceptions) || defined(__EXCEPTIONS)
    try {
        act();
    } catch (const std::exception& exception) {
        cali_impl_callback_warning(channel, "an exception has left a callback, and is ignored: ", exception.what());
    } catch (...) {
        cali_impl_callback_warning(channel, "an exception has left a callback, and is ignored", "");
    }
#else
    (void)channel;
    act();
#endif
}

/* Until Caliper 2.12, each callback had a Channel* as its second argument. */
template <typename Function> struct WithChannel {
    Function function;
    Channel* channel;

    template <typename... Rest> void operator()(Caliper* caliper, Rest&&... rest) { call(caliper, std::forward<Rest>(rest)...); }
    template <typename... Rest> void call(Caliper* caliper, ChannelBody*, Rest&&... rest) { function(caliper, channel, rest...); }
    template <typename First, typename... Rest> void call(Caliper* caliper, First&& first, Rest&&... rest) { function(caliper, channel, first, rest...); }
};

template <typename... Arguments> class Event : public util::callback<void(Caliper*, Arguments...)>
{
public:
    Event(Channel& channel, unsigned kind) : m_channel(&channel), m_kind(kind) {}

    template <typename Function> void connect(Function function)
    {
        util::callback<void(Caliper*, Arguments...)>::connect(adapted(std::move(function), 0));
        if (m_kind != CALI_IMPL_OF_PROGRAM)
            cali_impl_channel_connect(m_channel->id(), m_kind);
    }

private:
    template <typename> friend struct ChannelEvents;
    typedef std::function<void(Caliper*, Arguments...)> Stored;

    template <typename Function>
    auto adapted(Function function, int) -> decltype(void(function(std::declval<Caliper*>(), std::declval<Arguments>()...)), Stored())
    {
        return Stored(std::move(function));
    }

    template <typename Function> Stored adapted(Function function, long) { return WithChannel<Function> { std::move(function), m_channel }; }

    void run(Arguments... arguments)
    {
        Caliper caliper;
        this->for_each([&](const Stored& function) { catching(m_channel->id(), [&] { function(&caliper, arguments...); }); });
    }

    Channel* m_channel;
    unsigned m_kind;
};

/* The info or the record of a call, with room for more. */
class CallEntries
{
public:
    CallEntries(const cali_impl_call* call, bool is_record, std::size_t more = 0)
        : count(cali_impl_call_entries(call, is_record, m_near, NEAR)), capacity(count + more)
    {
        if (capacity > NEAR) {
            m_far.resize(capacity);
            cali_impl_call_entries(call, is_record, first = m_far.data(), capacity);
        }
    }

    operator SnapshotView() const { return SnapshotView(count, first); }

private:
    enum { NEAR = 96 };
    Entry m_near[NEAR];
    std::vector<Entry> m_far;

public:
    Entry* first = m_near;
    const std::size_t count, capacity;
};

/* It is a template so that only programs which use it compile it. */
template <typename Unused> struct ChannelEvents {
    typedef Event<const Attribute&> attribute_cbvec;
    typedef Event<Channel*> caliper_cbvec;
    typedef Event<ChannelBody*, const Attribute&, const Variant&> update_cbvec;
    typedef Event<ChannelBody*, SnapshotView> event_cbvec;
    typedef Event<SnapshotView, SnapshotBuilder&> snapshot_cbvec;
    typedef Event<SnapshotView, SnapshotView> process_snapshot_cbvec;
    typedef Event<std::vector<Entry>&> edit_snapshot_cbvec;
    typedef Event<SnapshotView, SnapshotFlushFn> flush_cbvec;
    typedef Event<ChannelBody*, const void*, const char*, size_t, size_t, const size_t*, size_t, const Attribute*, const Variant*>
        track_mem_cbvec;
    typedef Event<ChannelBody*, const void*> untrack_mem_cbvec;

    /* The pointers that callbacks get are to this, so they stay valid. */
    Channel channel;

    /* For each new attribute, before its first mark. The library never calls subscribe_attribute. */
    attribute_cbvec create_attr_evt { channel, CALI_IMPL_CREATE_ATTRIBUTE }, subscribe_attribute { channel, CALI_IMPL_OF_PROGRAM };

    /* Marks, while the channel is active, unless the attribute has CALI_ATTR_SKIP_EVENTS. The pre_ ones follow the
       snapshots of the library's own services, and see the blackboard as it was. */
    update_cbvec pre_begin_evt { channel, CALI_IMPL_PRE_BEGIN }, post_begin_evt { channel, CALI_IMPL_POST_BEGIN };
    update_cbvec pre_set_evt { channel, CALI_IMPL_PRE_SET }, pre_end_evt { channel, CALI_IMPL_PRE_END };
    event_cbvec async_event { channel, CALI_IMPL_ASYNC_EVENT };

    /* On a thread, at its first call to the library and at its end. */
    caliper_cbvec create_thread_evt { channel, CALI_IMPL_CREATE_THREAD }, release_thread_evt { channel, CALI_IMPL_RELEASE_THREAD };

    /* When all services have been registered; and when the channel is deleted, or the program begins to exit. */
    caliper_cbvec post_init_evt { channel, CALI_IMPL_POST_INIT };
    caliper_cbvec pre_finish_evt { channel, CALI_IMPL_PRE_FINISH }, finish_evt { channel, CALI_IMPL_FINISH };

    /* For finish_evt, which waits a second for other threads: whether one may still be using what it would free. */
    bool is_still_in_callback = false;

    /* With what has triggered a snapshot: the first appends up to 64 entries to it, and the second sees it whole. */
    snapshot_cbvec snapshot { channel, CALI_IMPL_TAKE_SNAPSHOT };
    process_snapshot_cbvec process_snapshot { channel, CALI_IMPL_PROCESS_SNAPSHOT };

    /* Whenever the channel's records are read: flush_evt gives more, and postprocess_snapshot edits each. */
    event_cbvec pre_flush_evt { channel, CALI_IMPL_PRE_FLUSH }, post_flush_evt { channel, CALI_IMPL_POST_FLUSH };
    flush_cbvec flush_evt { channel, CALI_IMPL_FLUSH };
    edit_snapshot_cbvec postprocess_snapshot { channel, CALI_IMPL_POSTPROCESS };

    /* When the channel is written, for output of one's own. Caliper::flush gives the records. */
    event_cbvec write_output_evt { channel, CALI_IMPL_WRITE_OUTPUT };
    caliper_cbvec clear_evt { channel, CALI_IMPL_CLEAR };

    /* The blocks that the program names, as in cali_datatracker.h. */
    track_mem_cbvec track_mem_evt { channel, CALI_IMPL_TRACK_MEMORY };
    untrack_mem_cbvec untrack_mem_evt { channel, CALI_IMPL_UNTRACK_MEMORY };

    ChannelEvents(const ChannelEvents&) = delete;
    ChannelEvents& operator=(const ChannelEvents&) = delete;

    /* They are never freed. The list lets a leak checker reach them, since it does not read the library's heap. */
    static ChannelEvents& of(Channel channel)
    {
        static std::atomic<ChannelEvents*> latest { nullptr };
        void* found = cali_impl_channel_events(channel.id(), nullptr, nullptr);
        if (!found) {
            ChannelEvents* made = new ChannelEvents(channel);
            made->m_earlier = latest.exchange(made);
            found = cali_impl_channel_events(channel.id(), made, dispatch);
            found = found ? found : made;
        }
        return *static_cast<ChannelEvents*>(found);
    }

private:
    explicit ChannelEvents(Channel own) : channel(own) {}

    static void dispatch(void* events, const cali_impl_call* call) noexcept
    {
        ChannelEvents& own = *static_cast<ChannelEvents*>(events);
        const Attribute attribute(call->attribute);
        const Variant value(call->value);
        Channel* const channel = &own.channel;
        ChannelBody* const body = channel->body();
        switch (call->kind) {
        case CALI_IMPL_CREATE_ATTRIBUTE: return own.create_attr_evt.run(attribute);
        case CALI_IMPL_PRE_BEGIN: return own.pre_begin_evt.run(body, attribute, value);
        case CALI_IMPL_POST_BEGIN: return own.post_begin_evt.run(body, attribute, value);
        case CALI_IMPL_PRE_SET: return own.pre_set_evt.run(body, attribute, value);
        case CALI_IMPL_PRE_END: return own.pre_end_evt.run(body, attribute, value);
        case CALI_IMPL_CREATE_THREAD: return own.create_thread_evt.run(channel);
        case CALI_IMPL_RELEASE_THREAD: return own.release_thread_evt.run(channel);
        case CALI_IMPL_POST_INIT: return own.post_init_evt.run(channel);
        case CALI_IMPL_PRE_FINISH: return own.pre_finish_evt.run(channel);
        case CALI_IMPL_FINISH: own.is_still_in_callback = value.to_bool(); return own.finish_evt.run(channel);
        case CALI_IMPL_CLEAR: return own.clear_evt.run(channel);
        case CALI_IMPL_UNTRACK_MEMORY: return own.untrack_mem_evt.run(body, call->block->start);
        default: return catching(channel->id(), [&] { own.dispatch_records(call); });
        }
    }

    /* It is apart so that marks do not need its room on the stack. */
#ifdef __GNUC__
    __attribute__((__noinline__))
#endif
    void dispatch_records(const cali_impl_call* call)
    {
        const CallEntries given(call, false);
        const SnapshotView info = given;
        ChannelBody* const body = channel.body();
        switch (call->kind) {
        case CALI_IMPL_ASYNC_EVENT: return async_event.run(body, info);
        case CALI_IMPL_PRE_FLUSH: return pre_flush_evt.run(body, info);
        case CALI_IMPL_POST_FLUSH: return post_flush_evt.run(body, info);
        case CALI_IMPL_WRITE_OUTPUT: return write_output_evt.run(body, info);
        case CALI_IMPL_TRACK_MEMORY: return track(*call->block);
        case CALI_IMPL_FLUSH:
            return flush_evt.run(info, SnapshotFlushFn([call](CaliperMetadataAccessInterface& db, const std::vector<Entry>& record) {
                add_result(call, db, record);
            }));
        }
        const CallEntries record(call, true, call->kind == CALI_IMPL_TAKE_SNAPSHOT ? 64 : 0);
        if (call->kind == CALI_IMPL_PROCESS_SNAPSHOT) {
            process_snapshot.run(info, SnapshotView(record));
        } else if (call->kind == CALI_IMPL_TAKE_SNAPSHOT) {
            SnapshotBuilder builder(record.capacity, record.first);
            builder.append(record);
            snapshot.run(info, builder);
            const std::size_t earlier = std::min(record.count, builder.size());
            cali_impl_call_add_result(call, record.first + earlier, builder.size() - earlier);
            if (builder.skipped() > 0)
                cali_impl_callback_warning(channel.id(), "values are missing, because the callbacks have added more than 64 to a snapshot", "");
        } else if (call->kind == CALI_IMPL_POSTPROCESS) {
            std::vector<Entry> edited(record.first, record.first + record.count);
            postprocess_snapshot.run(edited);
            cali_impl_call_add_result(call, edited.data(), edited.size());
        }
    }

    void track(const cali_impl_block& block)
    {
        const std::vector<Attribute> attributes(block.attributes, block.attributes + block.count);
        const std::vector<Variant> values(block.values, block.values + block.count);
        track_mem_evt.run(channel.body(), block.start, block.label, block.element_size, block.rank, block.dimensions, block.count,
                          attributes.data(), values.data());
    }

    /* The entries of a CaliperMetadataDB are made again in the runtime's tree. */
    static void add_result(const cali_impl_call* call, CaliperMetadataAccessInterface& db, std::vector<Entry> record)
    {
        Caliper caliper;
        const auto own = [&](cali_id_t id) {
            const Attribute other = db.get_attribute(id);
            return caliper.create_attribute(other.name(), other.type(), other.properties());
        };
        for (Entry& entry : record) {
            if (entry.empty() || Nodes::is_of_runtime(entry.node()))
                continue;
            Node* tip = nullptr;
            for (const Node* node : Nodes::branch(entry.is_reference() ? entry.node() : nullptr))
                tip = caliper.make_tree_entry(own(node->attribute()), node->data(), tip);
            entry = tip ? Entry(tip) : Entry(own(entry.attribute()), entry.value());
        }
        cali_impl_call_add_result(call, record.data(), record.size());
    }

    ChannelEvents* m_earlier = nullptr;
};

} // namespace impl
} // namespace cali

#endif
