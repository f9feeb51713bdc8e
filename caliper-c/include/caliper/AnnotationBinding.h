/* The base of a service that passes regions on to another tool. */
#ifndef CALI_ANNOTATIONBINDING_H
#define CALI_ANNOTATIONBINDING_H

#include "CaliperService.h"
#include "common/Log.h"

namespace cali {

/* It hears of the attributes with CALI_ATTR_NESTED. With the tag "tool", these settings choose otherwise:
   CALI_TOOL_BINDING_TRIGGER_ATTRIBUTES, CALI_TOOL_BINDING_INCLUDE_REGIONS and CALI_TOOL_BINDING_EXCLUDE_REGIONS. */
class AnnotationBinding
{
public:
    virtual ~AnnotationBinding() {}
    virtual const char* service_tag() const = 0;

    /* A ServiceRegisterFn. The binding lasts until the channel's finish. */
    template <typename Binding> static void make_binding(Caliper* caliper, Channel* channel)
    {
        static_cast<AnnotationBinding*>(new Binding())->connect(caliper, channel->events());
    }

protected:
    virtual void initialize(Caliper*, Channel*) {}
    virtual void finalize(Caliper*, Channel*) {}

    /* Once for each attribute that it hears of, before that one's first begin. */
    virtual void on_mark_attribute(Caliper*, const Attribute&) {}
    virtual void on_begin(Caliper*, const Attribute&, const Variant&) {}
    virtual void on_end(Caliper*, const Attribute&, const Variant&) {}

    /* The same three as Caliper 2.12 has them. Override either kind. */
    virtual void on_mark_attribute(Caliper* caliper, Channel*, const Attribute& key) { on_mark_attribute(caliper, key); }
    virtual void on_begin(Caliper* caliper, Channel*, const Attribute& key, const Variant& value) { on_begin(caliper, key, value); }
    virtual void on_end(Caliper* caliper, Channel*, const Attribute& key, const Variant& value) { on_end(caliper, key, value); }

private:
    void connect(Caliper* caliper, Channel::Events& events)
    {
        Channel* const channel = &events.channel;
        const std::string group = service_tag() + std::string("_binding");
        RuntimeConfig config = channel->config();
        const auto filter = [&](const char* key) {
            return cali_impl_filter_new(impl::setting_name(group, key).c_str(), config.get(group.c_str(), key).to_string().c_str());
        };
        m_included = filter("include_regions");
        m_excluded = filter("exclude_regions");
        m_triggers = config.get(group.c_str(), "trigger_attributes").to_stringlist(",:");
        initialize(caliper, channel);

        events.create_attr_evt.connect([this, channel](Caliper* own, const Attribute& key) { hears_of(own, channel, key); });
        for (const Attribute& key : caliper->get_all_attributes())
            hears_of(caliper, channel, key);
        events.pre_begin_evt.connect([this, channel](Caliper* own, ChannelBody*, const Attribute& key, const Variant& value) {
            if (hears_of(own, channel, key) && passes(value))
                on_begin(own, channel, key, value);
        });
        events.pre_end_evt.connect([this, channel](Caliper* own, ChannelBody*, const Attribute& key, const Variant& value) {
            if (hears_of(own, channel, key) && passes(value))
                on_end(own, channel, key, value);
        });
        events.finish_evt.connect([this, &events](Caliper* own, Channel* finished) {
            finalize(own, finished);
            if (!events.is_still_in_callback)
                delete this;
        });
        Log(1).stream() << channel->name() << ": Registered " << service_tag() << " binding" << std::endl;
    }

    /* It takes no lock, which the child of a fork could find taken. */
    bool hears_of(Caliper* caliper, Channel* channel, const Attribute& key)
    {
        std::atomic<unsigned char>& verdict = m_verdicts.at(key.id());
        if (verdict == UNKNOWN) {
            const bool is_heard = !key.skip_events() && (m_triggers.empty() ? key.is_nested() : is_trigger(caliper, key));
            if (verdict.exchange(is_heard ? HEARD : PASSED_OVER) == UNKNOWN && is_heard)
                on_mark_attribute(caliper, channel, key);
        }
        return verdict == HEARD;
    }

    bool is_trigger(Caliper* caliper, const Attribute& key) const
    {
        return std::any_of(m_triggers.begin(), m_triggers.end(), [&](const std::string& name) {
            return cali_impl_attribute_includes(caliper->get_attribute(name).id(), key.id());
        });
    }

    bool passes(const Variant& value) const
    {
        if (!m_included && !m_excluded)
            return true;
        const std::string name = value.to_string();
        const auto matches = [&](const cali_impl_filter* list) { return cali_impl_filter_matches(list, name.data(), name.size()); };
        return (!m_included || matches(m_included)) && !(m_excluded && matches(m_excluded));
    }

    enum : unsigned char { UNKNOWN, HEARD, PASSED_OVER };

    /* By the ids of attributes. Each table is twice as long as the one before. */
    struct Verdicts {
        explicit Verdicts(std::size_t length) : own(length) {}
        ~Verdicts() { delete later.load(); }

        std::atomic<unsigned char>& at(cali_id_t id)
        {
            if (id < own.size())
                return own[id];
            if (!later) {
                Verdicts *none = nullptr, *made = new Verdicts(2 * own.size());
                if (!later.compare_exchange_strong(none, made))
                    delete made;
            }
            return later.load()->at(id - own.size());
        }

        std::vector<std::atomic<unsigned char>> own;
        std::atomic<Verdicts*> later { nullptr };
    };

    const cali_impl_filter *m_included = nullptr, *m_excluded = nullptr;
    std::vector<std::string> m_triggers;
    Verdicts m_verdicts { 256 };
};

} // namespace cali

#endif
