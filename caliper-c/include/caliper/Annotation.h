/* Regions and values for C++. */
#ifndef CALI_ANNOTATION_H
#define CALI_ANNOTATION_H

#include "cali_impl.h"
#include "common/Variant.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <utility>

namespace cali {

namespace impl {

/* A region that ends with this object. With a null name it never began. */
template <unsigned Kind> class Scope
{
public:
    explicit Scope(const char* name) : m_scope(cali_impl_begin_scope(Kind, name, name ? strlen(name) : 0)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    ~Scope()
    {
        cali_impl_end_scope(m_scope);
        CALI_IMPL_KEEP_FRAME;
    }

private:
    unsigned m_scope;
};

} // namespace impl

/* A function's region, which ends with this object. */
class Function : impl::Scope<CALI_IMPL_FUNCTION>
{
public:
    Function(const char* name) : Scope(name) {}
};

/* A region that ends with this object. */
class ScopeAnnotation : impl::Scope<CALI_IMPL_ANNOTATION>
{
public:
    explicit ScopeAnnotation(const char* name) : Scope(name) {}
};

/* A loop. It ends at end(), or else with this object. A copy can mark iterations, and never ends the loop. */
class Loop
{
public:
    /* An iteration, which ends with this object. */
    class Iteration
    {
    public:
        Iteration(cali_id_t attribute, int number) : m_attribute(attribute) { cali_begin_int(attribute, number); }
        Iteration(Iteration&& other) noexcept : m_attribute(other.m_attribute) { other.m_attribute = CALI_INV_ID; }

        ~Iteration()
        {
            if (m_attribute != CALI_INV_ID)
                cali_end(m_attribute);
            CALI_IMPL_KEEP_FRAME;
        }

    private:
        cali_id_t m_attribute;
    };

    Loop(const char* name) : m_iteration(cali_impl_begin_loop(name)), m_is_open(name != nullptr) {}
    Loop(const Loop& other) : m_iteration(other.m_iteration), m_is_open(false) {}
    Loop(Loop&& other) noexcept : m_iteration(other.m_iteration), m_is_open(other.m_is_open) { other.m_is_open = false; }
    Loop& operator=(const Loop&) = delete;
    ~Loop() { end(); }

    Iteration iteration(int number) const { return Iteration(m_iteration, number); }

    void end()
    {
        if (m_is_open)
            cali_impl_end_innermost(CALI_IMPL_LOOP);
        CALI_IMPL_KEEP_FRAME;
        m_is_open = false;
    }

private:
    cali_id_t m_iteration;
    bool m_is_open;
};

/* The values of one attribute, which is created with the type of the first. Threads may share one. */
class Annotation
{
public:
    typedef std::map<const char*, Variant> MetadataListType;
    class Guard;
    typedef Guard AutoScope;

    /* `properties` are of cali_attr_properties. */
    Annotation(const char* name, int properties = 0) : m_name(name ? name : "", name ? strlen(name) : 0), m_properties(properties) {}

    /* The bytes of strings in `metadata` must last until the first value. */
    Annotation(const char* name, const MetadataListType& metadata, int properties = 0) : Annotation(name, properties)
    {
        for (const auto& entry : metadata) {
            m_keys.push_back(cali_create_attribute(entry.first, entry.second.type(), CALI_ATTR_DEFAULT));
            m_values.push_back(entry.second.c_variant());
        }
    }

    Annotation(const Annotation& other) { *this = other; }

    Annotation& operator=(const Annotation& other)
    {
        m_name = other.m_name;
        m_properties = other.m_properties;
        m_keys = other.m_keys;
        m_values = other.m_values;
        m_id = other.m_id.load();
        return *this;
    }

    /* Adds a value inside the present one. Without an argument, it is true. */
    Annotation& begin(const Variant& value = Variant(true))
    {
        cali_impl_begin_value(CALI_INV_ID, id_for(value.type()), value.c_variant());
        CALI_IMPL_KEEP_FRAME;
        return *this;
    }

    Annotation& begin(const char* text)
    {
        if (!text)
            return begin(Variant());
        cali_impl_begin_string(id_for(CALI_TYPE_STRING), text, strlen(text));
        CALI_IMPL_KEEP_FRAME;
        return *this;
    }

    /* Replaces the innermost value. */
    Annotation& set(const Variant& value)
    {
        cali_impl_set_value(CALI_INV_ID, id_for(value.type()), value.c_variant());
        CALI_IMPL_KEEP_FRAME;
        return *this;
    }

    /* The same, from anything that makes a Variant. */
    template <typename First, typename... Rest> Annotation& begin(const First& first, const Rest&... rest)
    {
        return begin(Variant(first, rest...));
    }

    template <typename First, typename... Rest> Annotation& set(const First& first, const Rest&... rest)
    {
        return set(Variant(first, rest...));
    }

    /* Removes the innermost value. Does nothing if the attribute has never had one. */
    void end()
    {
        const cali_id_t id = m_id.load(std::memory_order_acquire);
        const cali_id_t found = id != CALI_INV_ID ? id : cali_find_attribute(m_name.c_str());
        if (found != CALI_INV_ID)
            cali_end(found);
        CALI_IMPL_KEEP_FRAME;
    }

private:
    cali_id_t id_for(cali_attr_type type)
    {
        cali_id_t id = m_id.load(std::memory_order_acquire);
        if (id != CALI_INV_ID)
            return id;
        id = cali_impl_find_attribute(m_name.data(), m_name.size());
        if (id == CALI_INV_ID)
            id = cali_create_attribute_with_metadata(m_name.c_str(), type, m_properties, static_cast<int>(m_keys.size()),
                                                     m_keys.data(), m_values.data());
        m_id.store(id, std::memory_order_release);
        return id;
    }

    std::string m_name;
    int m_properties = 0;
    std::vector<cali_id_t> m_keys;
    std::vector<cali_variant_t> m_values;
    std::atomic<cali_id_t> m_id { CALI_INV_ID };
};

/* Ends an annotation's value when it goes out of scope. The annotation itself may be a temporary. */
class Annotation::Guard
{
public:
    Guard(Annotation& annotation) : m_id(annotation.m_id.load(std::memory_order_acquire))
    {
        if (m_id == CALI_INV_ID)
            m_name = annotation.m_name;
    }

    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

    ~Guard()
    {
        m_id != CALI_INV_ID ? cali_end(m_id) : Annotation(m_name.c_str()).end();
        CALI_IMPL_KEEP_FRAME;
    }

private:
    cali_id_t m_id;
    std::string m_name;
};

} // namespace cali

#endif
