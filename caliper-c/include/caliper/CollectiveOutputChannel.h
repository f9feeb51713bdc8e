/* A report that the ranks of a communicator make together. */
#ifndef CALI_COLLECTIVEOUTPUTCHANNEL_H
#define CALI_COLLECTIVEOUTPUTCHANNEL_H

#include "ConfigManager.h"
#include "common/OutputStream.h"

#include <mpi.h>

#include <ostream>

namespace cali {

namespace impl {

/* In a program that makes such channels, every rank learns of that as it starts, also one that makes none. The ways of
   making one are templates, so that including this header is not enough. */
template <typename Unused> struct NamesCommunicators {
    static const int told;
};

template <typename Unused> const int NamesCommunicators<Unused>::told = cali_impl_names_communicators();

} // namespace impl

/* Each flush is a collective operation: every rank of the communicator has to make it. */
class CollectiveOutputChannel
{
public:
    /* Null unless the controller makes a report across ranks, as event-trace does not. */
    template <typename Unused = void> static std::shared_ptr<CollectiveOutputChannel> from(const std::shared_ptr<ChannelController>& controller)
    {
        (void) &impl::NamesCommunicators<Unused>::told;
        return wrap(controller);
    }

    virtual ~CollectiveOutputChannel() {}

    virtual void start()
    {
        m_controller->start();
        cali_impl_leave_world(m_controller->channel().id(), nullptr);
    }

    virtual void stop() { m_controller->stop(); }

    /* Writes the report where the config says. */
    virtual void collective_flush(MPI_Comm comm)
    {
        OutputStream unset;
        collective_flush(unset, comm);
    }

    /* Writes it to the stream of the communicator's rank 0. */
    std::ostream& collective_flush(std::ostream& out, MPI_Comm comm)
    {
        OutputStream given;
        given.set_stream(&out);
        collective_flush(given, comm);
        return out;
    }

    /* The same. With a stream that has no destination, it goes where the config says. */
    virtual void collective_flush(OutputStream& out, MPI_Comm comm)
    {
        std::vector<std::string> report;
        flush(comm, out.type() == OutputStream::None ? nullptr : impl::collect, &report);
        if (!impl::first(report).empty())
            *out.stream() << impl::first(report) << std::flush;
    }

protected:
    /* For a channel of the program's own, which overrides start, stop and the flush to an OutputStream. */
    CollectiveOutputChannel() = default;

private:
    friend class MpiChannelManager;

    static std::shared_ptr<CollectiveOutputChannel> wrap(const std::shared_ptr<ChannelController>& controller)
    {
        cali_configset_t settings = impl::create_configset(controller ? controller->copy_config() : config_map_t());
        const bool meets_ranks = cali_impl_meets_ranks(settings);
        cali_delete_configset(settings);
        return std::shared_ptr<CollectiveOutputChannel>(meets_ranks ? new CollectiveOutputChannel(controller) : nullptr);
    }

    explicit CollectiveOutputChannel(const std::shared_ptr<ChannelController>& controller) : m_controller(controller) {}

    void flush(MPI_Comm comm, cali_impl_sink sink, void* context)
    {
        if (!m_controller->is_instantiated()) {
            start();
            stop();
        }
        cali_impl_leave_world(m_controller->channel().id(), nullptr);
        cali_impl_flush_among(m_controller->channel().id(), (uintptr_t) comm, sink, context);
    }

    std::shared_ptr<ChannelController> m_controller;
};

/* The channel for the first recipe of a config string, or else what is wrong. */
template <typename Unused = void>
std::pair<std::shared_ptr<CollectiveOutputChannel>, std::string> make_collective_output_channel(const char* config)
{
    ConfigManager manager;
    const ConfigManager::ChannelList controllers = manager.parse(config);
    if (controllers.empty())
        return { nullptr, manager.error() ? manager.error_msg() : "The config string names no recipe" };
    const std::shared_ptr<CollectiveOutputChannel> channel = CollectiveOutputChannel::from<Unused>(controllers.front());
    return { channel, channel ? "" : controllers.front()->name() + " makes no report across ranks" };
}

} // namespace cali

#endif
