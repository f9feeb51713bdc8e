/* The text of a setting, as a value. */
#ifndef CALI_STRINGCONVERTER_H
#define CALI_STRINGCONVERTER_H

#include "../cali_impl_events.h"

#include <cerrno>
#include <climits>
#include <cstdlib>

namespace cali {

/* A conversion that is not possible gives 0 or false, and sets `*ok` to false. A number may have text after it. */
class StringConverter
{
public:
    StringConverter() {}
    StringConverter(const std::string& text) : m_text(text) {}

    std::string to_string(bool* ok = nullptr) const { return checked(m_text, true, ok); }
    int64_t to_int64(bool* ok = nullptr) const { return number<int64_t>([](const char* text, char** end) { return std::strtoll(text, end, 10); }, ok); }
    double to_double(bool* ok = nullptr) const { return number<double>([](const char* text, char** end) { return std::strtod(text, end); }, ok); }

    uint64_t to_uint(bool* ok = nullptr, int base = 10) const
    {
        return number<uint64_t>([base](const char* text, char** end) { return std::strtoull(text, end, base); }, ok);
    }

    int to_int(bool* ok = nullptr) const
    {
        bool is_number = false;
        const int64_t wide = to_int64(&is_number);
        return checked(static_cast<int>(wide), is_number && wide >= INT_MIN && wide <= INT_MAX, ok);
    }

    cali_id_t to_id() const
    {
        bool is_number = false;
        const cali_id_t id = to_uint(&is_number);
        return is_number ? id : CALI_INV_ID;
    }

    /* The words of the library's own switches, or a number. */
    bool to_bool(bool* ok = nullptr) const
    {
        const int flag = cali_impl_parse_flag(m_text.c_str());
        return flag < 0 ? to_uint(ok) != 0 : checked(flag != 0, true, ok);
    }

    /* The items without the space around them. Quotes keep a separator in an item. */
    std::vector<std::string> to_stringlist(const char* separators = ",", bool* ok = nullptr) const
    {
        std::vector<std::string> items;
        const bool is_whole = cali_impl_split_list(m_text.c_str(), separators, impl::collect, &items);
        return checked(items, is_whole, ok);
    }

private:
    template <typename Value> static Value checked(Value value, bool is_valid, bool* ok)
    {
        if (ok)
            *ok = is_valid;
        return is_valid ? value : Value();
    }

    template <typename Number, typename Parse> Number number(Parse parse, bool* ok) const
    {
        char* end = nullptr;
        errno = 0;
        const Number parsed = parse(m_text.c_str(), &end);
        return checked(parsed, end != m_text.c_str() && errno == 0, ok);
    }

    std::string m_text;
};

} // namespace cali

#endif
