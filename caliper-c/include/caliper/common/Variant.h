/* cali_variant_t for C++. A string or blob is not copied: the variant points to its bytes. */
#ifndef CALI_VARIANT_H
#define CALI_VARIANT_H

#include "../cali_impl_tree.h"
#include "cali_variant.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <string>
#include <type_traits>

namespace cali {

class Variant
{
public:
    constexpr Variant() : m_value { CALI_TYPE_INV, { 0 } } {}
    Variant(const cali_variant_t& value) : m_value(value) {}
    Variant(cali_attr_type type, const void* data, std::size_t size) : m_value(cali_make_variant(type, data, size)) {}

    explicit Variant(bool value) : m_value(cali_make_variant_from_bool(value)) {}
    explicit Variant(int value) : Variant(CALI_TYPE_INT, static_cast<uint64_t>(value)) {}
    explicit Variant(long value) : Variant(CALI_TYPE_INT, static_cast<uint64_t>(value)) {}
    explicit Variant(long long value) : Variant(CALI_TYPE_INT, static_cast<uint64_t>(value)) {}
    explicit Variant(double value) : m_value(cali_make_variant_from_double(value)) {}
    explicit Variant(const char* value) : m_value(cali_make_variant_from_string(value)) {}
    explicit Variant(const std::string& value) : Variant(CALI_TYPE_STRING, value.data(), value.size()) {}
    explicit Variant(cali_attr_type value) : m_value(cali_make_variant_from_type(value)) {}

    template <typename Unsigned, typename std::enable_if<std::is_unsigned<Unsigned>::value, int>::type = 0>
    explicit Variant(Unsigned value) : Variant(CALI_TYPE_UINT, static_cast<uint64_t>(value))
    {}

    bool empty() const { return type() == CALI_TYPE_INV; }
    operator bool() const { return type() != CALI_TYPE_INV; }
    cali_attr_type type() const { return static_cast<cali_attr_type>(m_value.type_and_size & CALI_VARIANT_TYPE_MASK); }
    bool has_unmanaged_data() const { return type() == CALI_TYPE_STRING || type() == CALI_TYPE_USR; }
    cali_variant_t c_variant() const { return m_value; }
    const void* data() const { return cali_variant_get_data(&m_value); }
    std::size_t size() const { return cali_variant_get_size(m_value); }
    void* get_ptr() const { return cali_variant_get_ptr(m_value); }

    /* A conversion that is not possible gives 0, or CALI_INV_ID, and sets `*ok` to false. */
    int to_int(bool* ok = nullptr) const { return cali_variant_to_int(m_value, ok); }
    int64_t to_int64(bool* ok = nullptr) const { return cali_variant_to_int64(m_value, ok); }
    uint64_t to_uint(bool* ok = nullptr) const { return cali_variant_to_uint(m_value, ok); }
    bool to_bool(bool* ok = nullptr) const { return cali_variant_to_bool(m_value, ok); }
    double to_double(bool* ok = nullptr) const { return cali_variant_to_double(m_value, ok); }
    cali_attr_type to_attr_type(bool* ok = nullptr) const { return cali_variant_to_type(m_value, ok); }

    cali_id_t to_id(bool* ok = nullptr) const
    {
        bool own = false;
        const uint64_t id = to_uint(ok ? ok : &own);
        return (ok ? *ok : own) ? id : CALI_INV_ID;
    }

    std::string to_string() const
    {
        const char* bytes = static_cast<const char*>(data());
        std::string text;
        switch (type()) {
        case CALI_TYPE_INV: break;
        case CALI_TYPE_INT: return std::to_string(to_int64());
        case CALI_TYPE_UINT: return std::to_string(to_uint());
        case CALI_TYPE_DOUBLE: return std::to_string(to_double());
        case CALI_TYPE_BOOL: return to_bool() ? "true" : "false";
        case CALI_TYPE_TYPE: return cali_type2string(to_attr_type());
        case CALI_TYPE_ADDR:
        case CALI_TYPE_PTR: return hexadecimal(m_value.value.v_uint, 1);
        case CALI_TYPE_STRING: return text.assign(bytes, size() > 0 && !bytes[size() - 1] ? size() - 1 : size());
        case CALI_TYPE_USR:
            for (std::size_t place = 0; place < size(); ++place)
                text += hexadecimal(static_cast<unsigned char>(bytes[place]), 2) + ":";
        }
        return text;
    }

    /* The value that `text` spells, or an empty variant. */
    static Variant from_string(cali_attr_type type, const char* text)
    {
        char* end = nullptr;
        Variant parsed;
        switch (type) {
        case CALI_TYPE_STRING: return Variant(text);
        case CALI_TYPE_TYPE: return Variant(cali_string2type(text));
        case CALI_TYPE_BOOL:
            parsed = Variant(!std::strcmp(text, "true") || !std::strcmp(text, "1"));
            return parsed.to_bool() || !std::strcmp(text, "false") || !std::strcmp(text, "0") ? parsed : Variant();
        case CALI_TYPE_INT: parsed = Variant(std::strtoll(text, &end, 10)); break;
        case CALI_TYPE_UINT: parsed = Variant(std::strtoull(text, &end, 10)); break;
        case CALI_TYPE_ADDR: parsed = Variant(CALI_TYPE_ADDR, std::strtoull(text, &end, 16)); break;
        case CALI_TYPE_DOUBLE: parsed = Variant(std::strtod(text, &end)); break;
        default: break;
        }
        return end == text ? Variant() : parsed;
    }

    /* The same value, with the bytes of a string or blob moved to `place`, which has room for size(). */
    Variant copy(void* place) const
    {
        return has_unmanaged_data() ? Variant(type(), std::memcpy(place, data(), size()), size()) : *this;
    }

    std::size_t pack(unsigned char* buffer) const { return cali_variant_pack(m_value, buffer); }

    static Variant unpack(const unsigned char* buffer, std::size_t* read, bool* ok = nullptr)
    {
        return cali_variant_unpack(buffer, read, ok);
    }

    /* Arithmetic keeps this variant's type. An empty one takes the other's value. */
    Variant& operator+=(const Variant& other)
    {
        if (empty())
            return *this = other;
        if (type() == CALI_TYPE_DOUBLE)
            m_value.value.v_double += other.to_double();
        else if (type() == CALI_TYPE_INT || type() == CALI_TYPE_UINT)
            m_value.value.v_uint += type() == CALI_TYPE_INT ? static_cast<uint64_t>(other.to_int64()) : other.to_uint();
        return *this;
    }

    Variant& min(const Variant& other) { return *this = empty() || (other && other.is_less(*this)) ? other : *this; }
    Variant& max(const Variant& other) { return *this = empty() || (other && is_less(other)) ? other : *this; }

    /* A number's quotient in its own type. Anything else, and an integer over 0, gives an empty variant. */
    Variant div(unsigned count) const
    {
        if (type() == CALI_TYPE_DOUBLE)
            return Variant(to_double() / count);
        const bool is_whole = count > 0 && (type() == CALI_TYPE_INT || type() == CALI_TYPE_UINT);
        return !is_whole ? Variant() : type() == CALI_TYPE_INT ? Variant(to_int64() / int64_t(count)) : Variant(to_uint() / count);
    }

    /* Takes one more value into three statistics, which start anew while `least` is empty. */
    static void update_minmaxsum(const Variant& value, Variant& least, Variant& greatest, Variant& sum)
    {
        if (!least)
            greatest = sum = Variant();
        least.min(value);
        greatest.max(value);
        sum += value;
    }

    /* As a .cali file spells it. */
    std::ostream& write_cali(std::ostream& out) const
    {
        std::vector<std::string> spelled;
        cali_impl_spell_value(m_value, impl::collect, &spelled);
        return out << impl::first(spelled);
    }

    friend bool operator==(const Variant& a, const Variant& b) { return cali_variant_eq(a.m_value, b.m_value); }
    friend bool operator!=(const Variant& a, const Variant& b) { return !(a == b); }
    friend bool operator<(const Variant& a, const Variant& b) { return cali_variant_compare(a.m_value, b.m_value) < 0; }
    friend bool operator>(const Variant& a, const Variant& b) { return b < a; }
    friend std::ostream& operator<<(std::ostream& out, const Variant& value) { return out << value.to_string(); }

private:
    constexpr Variant(cali_attr_type type, uint64_t bits) : m_value { static_cast<uint64_t>(type), { bits } } {}

    bool is_less(const Variant& other) const
    {
        return type() == other.type() ? *this < other : to_double() < other.to_double();
    }

    static std::string hexadecimal(unsigned long long number, int digits)
    {
        char text[24];
        std::snprintf(text, sizeof text, "%0*llx", digits, number);
        return text;
    }

    cali_variant_t m_value;
};

} // namespace cali

#endif
