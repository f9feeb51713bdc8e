/* A value in the context tree. With its ancestors it stands for a whole branch, such as a path of regions. */
#ifndef CALI_NODE_H
#define CALI_NODE_H

#include "../cali_impl_tree.h"
#include "Variant.h"
#include "lockfree-tree.hpp"

namespace cali {

namespace impl {
struct Nodes;
}

/* Each branch starts at a root whose id and attribute are CALI_INV_ID. The library makes nodes with this layout too. */
class Node
{
public:
    Node(cali_id_t id, cali_id_t attribute, const Variant& value) : m_number(id), m_key(attribute), m_value(value) {}
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;

    cali_id_t id() const { return m_number; }
    cali_id_t attribute() const { return m_key; }
    Variant data() const { return m_value; }
    bool equals(cali_id_t key, const Variant& value) const { return key == m_key && value == m_value; }

    Node* parent() const { return m_links.parent; }
    Node* next_sibling() const { return m_links.next; }
    void append(Node* child) { Tree(this, &Node::m_links).append(child); }

    Node* first_child() const
    {
        if (m_tree[0] == OF_RUNTIME)
            cali_impl_make_all_nodes();
        return m_links.head.load();
    }

    Node* find_child_node(cali_id_t key, const Variant& value)
    {
        for (Node* child = first_child(); child; child = child->next_sibling())
            if (child->equals(key, value))
                return child;
        return nullptr;
    }

private:
    friend struct impl::Nodes;

    typedef util::LockfreeIntrusiveTree<Node> Tree;
    enum : uint32_t { OF_PROGRAM, OF_RUNTIME };

    cali_id_t m_number, m_key;
    Variant m_value;
    Tree::Node m_links;
    mutable std::atomic<const Node*> m_key_node { nullptr };
    uint32_t m_tree[2] = { OF_PROGRAM, 0 }; /* which it is in, and its place there */
};

namespace impl {

/* Attributes and entries have one word, which is the id of an attribute of the runtime, or a node's address with a tag. */
struct Nodes {
    enum : uint64_t { NODE = 1, OUTER_NODE = 2 };

    static constexpr uint64_t tag(uint64_t word) { return word >> 62; }
    static uint64_t word(const Node* node, uint64_t tag = NODE) { return node ? tag << 62 | reinterpret_cast<uintptr_t>(node) >> 2 : CALI_INV_ID; }
    static Node* at(uint64_t word) { return reinterpret_cast<Node*>(static_cast<uintptr_t>(word << 2)); }

    static bool is_of_runtime(const Node* node) { return node->m_tree[0] == Node::OF_RUNTIME; }
    static bool is_of_program(const Node* node) { return node->m_tree[0] == Node::OF_PROGRAM; }
    static bool is_root(const Node* node) { return !node || node->m_key == CALI_INV_ID; }

    /* The node that defines a node's attribute, unless that is a fixed one. One that the program has made has to be told. */
    static const Node* key(const Node* node) { return node->m_key_node.load(); }
    static void set_key(const Node* node, const Node* key) { node->m_key_node.store(key); }

    /* The innermost node of a branch that has this attribute. */
    static Node* find(Node* tip, cali_id_t attribute)
    {
        while (!is_root(tip) && tip->m_key != attribute)
            tip = tip->parent();
        return is_root(tip) ? nullptr : tip;
    }

    /* Outermost first, without the root. */
    static std::vector<const Node*> branch(const Node* tip)
    {
        std::vector<const Node*> inward;
        for (; !is_root(tip); tip = tip->parent())
            inward.push_back(tip);
        return std::vector<const Node*>(inward.rbegin(), inward.rend());
    }
};

} // namespace impl
} // namespace cali

#endif
