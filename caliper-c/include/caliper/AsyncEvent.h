/* Events that need not nest in regions, and can end on another thread than they began on. */
#ifndef CALI_ASYNC_EVENT_H
#define CALI_ASYNC_EVENT_H

#include "cali_impl.h"

#include <chrono>
#include <memory>

namespace cali {

/* The option async_events and event traces record these. */
class TimedAsyncEvent
{
public:
    constexpr TimedAsyncEvent() : m_event { nullptr, 0, 0 } {}

    static TimedAsyncEvent begin(const char* name)
    {
        TimedAsyncEvent begun;
        cali_impl_async_begin(name, &begun.m_event);
        return begun;
    }

    /* Does nothing if it never began. */
    void end()
    {
        cali_impl_async_end(&m_event);
        CALI_IMPL_KEEP_FRAME;
    }

private:
    cali_impl_async m_event;
};

} // namespace cali

#endif
