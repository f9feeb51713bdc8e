/* A channel that a program starts, stops and flushes. */
#ifndef CALI_CHANNELCONTROLLER_H
#define CALI_CHANNELCONTROLLER_H

#include "Caliper.h"
#include "cali_impl_manager.h"

namespace cali {

typedef std::map<std::string, std::string> info_map_t;

/* The channel is created at the first start. Copies share it, and the last one deletes it, after writing it if that
   has never been done and CALI_CHANNEL_FLUSH_ON_EXIT is not false. One thread uses a controller at a time. */
class ChannelController
{
public:
    /* `flags` are of cali_channel_opt. */
    ChannelController(const char* name, int flags, const config_map_t& settings) : m_shared(std::make_shared<Shared>())
    {
        m_shared->name = name ? name : "";
        m_shared->flags = flags;
        m_shared->settings = settings;
    }

    ChannelController(const ChannelController&) = default;
    ChannelController& operator=(const ChannelController&) = default;
    virtual ~ChannelController() {}

    std::string name() const { return m_shared->name; }
    config_map_t copy_config() const { return m_shared->settings; }
    bool is_instantiated() const { return m_shared->exists(); }
    bool is_active() const { return is_instantiated() && m_shared->channel.is_active(); }
    Channel channel() { return is_instantiated() ? m_shared->channel : Channel(); }
    ChannelBody* channel_body() { return channel().body(); }

    void start()
    {
        if (create())
            cali_activate_channel(channel().id());
    }

    void stop()
    {
        if (is_instantiated())
            cali_deactivate_channel(channel().id());
    }

    /* Writes the output, and goes on measuring. */
    virtual void flush()
    {
        if (is_instantiated())
            m_shared->recipe ? cali_impl_recipe_flush(m_shared->recipe.get()) : cali_channel_flush(channel().id(), 0);
    }

protected:
    /* The channel's settings and its globals. Change them before it is created. */
    config_map_t& config() { return m_shared->settings; }
    info_map_t& metadata() { return m_shared->globals; }

    virtual void on_create(Caliper*, Channel&) {}

    Channel create()
    {
        Shared& own = *m_shared;
        if (own.exists())
            return own.channel;
        own.channel = Channel(own.recipe ? cali_impl_recipe_create(own.recipe.get())
                                         : impl::create_channel(own.name.c_str(), own.flags | CALI_CHANNEL_LEAVE_INACTIVE, own.settings));
        if (own.exists()) {
            Caliper caliper;
            on_create(&caliper, own.channel);
            for (const auto& global : own.globals)
                cali_impl_channel_describe(own.channel.id(), global.first.c_str(), global.second.c_str());
        }
        return channel();
    }

private:
    friend class ConfigManager;

    struct Shared {
        std::string name;
        int flags = 0;
        config_map_t settings;
        info_map_t globals;
        std::shared_ptr<cali_impl_recipe> recipe; /* If there is one, it makes and owns the channel. */
        Channel channel;

        bool exists() const { return channel && cali_impl_channel_from(channel.id()) == channel.id(); }

        ~Shared()
        {
            if (!recipe && exists())
                cali_impl_channel_close(channel.id());
        }
    };

    std::shared_ptr<Shared> m_shared;
};

} // namespace cali

#endif
