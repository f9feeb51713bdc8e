/* A tree whose links are members of the program's own type. It only grows, and any thread may add to it or read it. */
#ifndef CALI_LOCKFREE_TREE_HPP
#define CALI_LOCKFREE_TREE_HPP

#include <atomic>

namespace cali {
namespace util {

/* A view of one element. */
template <typename T> class LockfreeIntrusiveTree
{
public:
    /* The links, of which a T has one set for each tree that it is in. */
    struct Node {
        T* parent = nullptr;
        T* next = nullptr;
        std::atomic<T*> head { nullptr };
    };

    LockfreeIntrusiveTree(T* element, Node T::*links) : m_element(element), m_links(links) {}

    T* parent() const { return (m_element->*m_links).parent; }
    T* next_sibling() const { return (m_element->*m_links).next; }

    /* That which was appended last. */
    T* first_child() const { return (m_element->*m_links).head.load(); }

    void append(T* child)
    {
        Node& added = child->*m_links;
        added.parent = m_element;
        do
            added.next = first_child();
        while (!(m_element->*m_links).head.compare_exchange_strong(added.next, child));
    }

private:
    T* m_element;
    Node T::*m_links;
};

} // namespace util
} // namespace cali

#endif
