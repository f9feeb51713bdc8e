/* Channels whose reports are for the ranks of one communicator. */
#ifndef CALI_MPICHANNELMANAGER_H
#define CALI_MPICHANNELMANAGER_H

#include "CollectiveOutputChannel.h"

namespace cali {

/* Copies share the channels. The communicator has to stay valid. With MPI_COMM_NULL, nothing is measured. */
class MpiChannelManager
{
public:
    template <typename Unused = void>
    explicit MpiChannelManager(MPI_Comm comm)
        : m_comm(comm), m_controllers(std::make_shared<ConfigManager::ChannelList>())
    {
        (void) &impl::NamesCommunicators<Unused>::told;
    }

    void add(const std::shared_ptr<ChannelController>& controller)
    {
        if (controller && m_comm != MPI_COMM_NULL)
            m_controllers->push_back(controller);
    }

    void add(const ConfigManager& manager)
    {
        for (const auto& controller : manager.get_all_channels())
            add(controller);
    }

    void start()
    {
        for (const auto& controller : *m_controllers) {
            controller->start();
            leaves_world(*controller);
        }
    }

    void stop()
    {
        for (const auto& controller : *m_controllers)
            controller->stop();
    }

    /* Unless the communicator has all ranks, each of its ranks has to call this. Traces are written by each rank. */
    void collective_flush()
    {
        for (const auto& controller : *m_controllers) {
            const std::shared_ptr<CollectiveOutputChannel> collective = CollectiveOutputChannel::wrap(controller);
            if (collective && !controller->is_instantiated()) {
                controller->start();
                controller->stop();
            }
            collective && leaves_world(*controller) ? collective->collective_flush(m_comm) : controller->flush();
        }
    }

private:
    bool leaves_world(ChannelController& controller) const
    {
        const uintptr_t handle = (uintptr_t) m_comm;
        return controller.is_instantiated() && cali_impl_leave_world(controller.channel().id(), &handle);
    }

    MPI_Comm m_comm;
    std::shared_ptr<ConfigManager::ChannelList> m_controllers;
};

} // namespace cali

#endif
