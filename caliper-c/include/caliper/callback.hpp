/* A list of functions that are called together. */
#ifndef CALI_CALLBACK_HPP
#define CALI_CALLBACK_HPP

#include <atomic>
#include <functional>
#include <utility>

namespace cali {
namespace util {

/* A function can be connected while other threads call the list. */
template <typename Signature> class callback
{
public:
    callback() = default;
    callback(const callback& other) { *this = other; }
    ~callback() { clear(); }

    callback& operator=(const callback& other)
    {
        if (this != &other) {
            clear();
            other.for_each([this](const std::function<Signature>& function) { this->connect(function); });
        }
        return *this;
    }

    void connect(std::function<Signature> function)
    {
        Link *const added = new Link { std::move(function), { nullptr } }, *found = nullptr;
        for (std::atomic<Link*>* end = &m_first; !end->compare_exchange_strong(found, added); found = nullptr)
            end = &found->next;
    }

    bool empty() const { return !m_first.load(); }

    /* Calls them in the order in which they were connected. */
    template <typename... Arguments> void operator()(Arguments&&... arguments)
    {
        for (Link* link = m_first; link; link = link->next)
            link->function(arguments...);
    }

    /* Folds their results into `total`. */
    template <typename Combine, typename Total, typename... Arguments>
    Total accumulate(Combine combine, Total total, Arguments&&... arguments)
    {
        for (Link* link = m_first; link; link = link->next)
            total = combine(total, link->function(arguments...));
        return total;
    }

protected:
    template <typename Visit> void for_each(Visit visit) const
    {
        for (const Link* link = m_first; link; link = link->next)
            visit(link->function);
    }

private:
    struct Link {
        std::function<Signature> function;
        std::atomic<Link*> next;
    };

    void clear()
    {
        for (Link *link = m_first.exchange(nullptr), *next; link; link = next) {
            next = link->next;
            delete link;
        }
    }

    std::atomic<Link*> m_first { nullptr };
};

} // namespace util
} // namespace cali

#endif
