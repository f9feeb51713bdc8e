/* Where a report goes: a file, a standard stream, or a stream of the program's. */
#ifndef CALI_OUTPUTSTREAM_H
#define CALI_OUTPUTSTREAM_H

#include "../reader/ImplStage.h"

#include <cerrno>
#include <sys/stat.h>

namespace cali {

/* Copies share the stream. A file is opened when it is first needed, and closed with the last copy. */
class OutputStream
{
public:
    enum StreamType { None, StdOut, StdErr, File, User };
    enum Mode { Truncate, Append };

    OutputStream() : m_shared(std::make_shared<Shared>()) {}
    OutputStream(const OutputStream&) = default;
    OutputStream& operator=(const OutputStream&) = default;

    /* Whether stream() has been called since the destination was set. */
    operator bool() const { return m_shared->is_in_use; }
    StreamType type() const { return m_shared->type; }

    /* A file's folders are created. If it cannot be opened, there is a message, and the type becomes None. */
    std::ostream* stream()
    {
        Shared& own = *m_shared;
        const std::lock_guard<std::mutex> lock(own.mutex);
        if (!own.is_in_use && own.type == File)
            open();
        own.is_in_use = true;
        return own.type == StdOut ? &std::cout : own.type == StdErr ? &std::cerr : own.given ? own.given : &own.file;
    }

    void set_stream(StreamType type) { redirect(type, "", nullptr); }
    void set_stream(std::ostream* stream) { redirect(User, "", stream); }
    void set_filename(const char* path) { redirect(File, path ? path : "", nullptr); }
    void set_mode(Mode mode) { m_shared->mode = mode; }

    /* The record fills the %attribute% fields of the pattern. "stdout" and "stderr" are those streams. */
    void set_filename(const char* pattern, const CaliperMetadataAccessInterface& db, const std::vector<Entry>& record)
    {
        std::string path = pattern ? pattern : "";
        if (path == "stdout" || path == "stderr")
            return set_stream(path == "stdout" ? StdOut : StdErr);
        if (path.find('%') != std::string::npos) {
            const std::string line = impl::Stage("format format(format=" + impl::as_word(path) + ")", CALI_IMPL_FORMAT_STEP).text(CALI_IMPL_ADD, db, record);
            path = line.empty() ? path : line.substr(0, line.size() - 1);
        }
        redirect(File, path, nullptr);
    }

private:
    struct Shared {
        std::mutex mutex;
        StreamType type = None;
        Mode mode = Truncate;
        bool is_in_use = false;
        std::string path;
        std::ofstream file;
        std::ostream* given = nullptr;

        void close()
        {
            if (!file.is_open())
                return;
            file.close();
            if (file.fail())
                Log(0).stream() << "Not all of " << path << " could be written" << std::endl;
        }

        ~Shared() { close(); }
    };

    void redirect(StreamType type, const std::string& path, std::ostream* given)
    {
        Shared& own = *m_shared;
        const std::lock_guard<std::mutex> lock(own.mutex);
        own.close();
        own.type = type;
        own.path = path;
        own.given = given;
        own.is_in_use = false;
    }

    void open()
    {
        Shared& own = *m_shared;
        for (std::size_t slash = 0; (slash = own.path.find('/', slash + 1)) != std::string::npos;)
            ::mkdir(own.path.substr(0, slash).c_str(), 0777);
        own.file.open(own.path.c_str(), std::ios::out | (own.mode == Append ? std::ios::app : std::ios::trunc));
        if (!own.file.is_open()) {
            const int cause = errno;
            Log(0).perror(cause, ("Cannot write " + own.path + ": ").c_str()) << std::endl;
            own.type = None;
        }
    }

    std::shared_ptr<Shared> m_shared;
};

} // namespace cali

#endif
