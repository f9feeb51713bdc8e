/* Messages that go where the library's own do: see CALI_LOG_VERBOSITY and CALI_LOG_LOGFILE. */
#ifndef CALI_LOG_H
#define CALI_LOG_H

#include "../cali_impl_tree.h"

#include <fstream>
#include <iostream>
#include <mutex>
#include <system_error>

namespace cali {

namespace impl {

/* Hands whole lines to the library. Like std::cerr, it is shared by all threads and lasts until the process ends. */
class LogLines : public std::streambuf
{
public:
    std::ostream shown { this }, hidden { nullptr };

    static LogLines& get()
    {
        static LogLines* const lines = new LogLines;
        return *lines;
    }

    void add_prefix(const std::string& more)
    {
        const std::lock_guard<std::mutex> lock(m_mutex);
        m_prefix += more;
    }

private:
    std::streamsize xsputn(const char* text, std::streamsize length) override
    {
        const std::lock_guard<std::mutex> lock(m_mutex);
        for (std::streamsize place = 0; place < length; ++place)
            text[place] == '\n' ? end_line() : m_line.push_back(text[place]);
        return length;
    }

    int_type overflow(int_type character) override
    {
        const char byte = traits_type::to_char_type(character);
        xsputn(&byte, character != traits_type::eof());
        return traits_type::not_eof(character);
    }

    int sync() override
    {
        const std::lock_guard<std::mutex> lock(m_mutex);
        if (!m_line.empty())
            end_line();
        return 0;
    }

    void end_line()
    {
        m_line.insert(0, m_prefix);
        cali_impl_log(m_line.data(), m_line.size());
        m_line.clear();
    }

    std::mutex m_mutex;
    std::string m_prefix, m_line;
};

} // namespace impl

/* Log(1).stream() << "text" << std::endl prints a line if the verbosity is at least 1. */
class Log
{
public:
    Log(int level = 1) : m_least_verbosity(level) {}
    Log(const Log&) = default;
    Log& operator=(const Log&) = default;

    /* Ends a line that has no end. */
    ~Log() { stream().flush(); }

    std::ostream& stream() { return m_least_verbosity <= verbosity() ? impl::LogLines::get().shown : impl::LogLines::get().hidden; }

    /* Begins a line with the text, and what a value of errno means. */
    std::ostream& perror(int number, const char* text = "") { return stream() << text << std::generic_category().message(number); }

    static int verbosity() { return cali_impl_log_verbosity(); }
    static void set_verbosity(int level) { cali_impl_log_set_verbosity(level); }

    /* For all later lines of this class. */
    static void add_prefix(const std::string& prefix) { impl::LogLines::get().add_prefix(prefix); }

    /* Reads the two settings without starting the runtime, which reads them too. The log is never closed. */
    static void init() { cali_impl_log_init(); }
    static bool is_initialized() { return cali_impl_log_is_initialized(); }
    static void fini() { impl::LogLines::get().shown.flush(); }

private:
    int m_least_verbosity;
};

} // namespace cali

#endif
