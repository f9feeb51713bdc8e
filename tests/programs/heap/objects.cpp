// Holds known amounts of memory through each kind of operator new.
#include <caliper/cali.h>

#include <new>
#include <vector>

struct alignas(256) Aligned {
    char bytes[1024];
};

static std::vector<char> until_exit;
static void* volatile block;

extern "C" {
[[gnu::noinline]] void plain() { block = new char[3000000]; }
[[gnu::noinline]] void aligned() { block = new Aligned; }
[[gnu::noinline]] void without_exceptions() { block = new (std::nothrow) double; }
[[gnu::noinline]] void in_vector() { until_exit.resize(40000000); }

[[gnu::noinline]] void deleted()
{
    delete static_cast<long*>(block = new long);
    delete[] static_cast<Aligned*>(block = new Aligned[10]);
}

[[gnu::noinline]] bool refused(std::size_t size)
try {
    block = ::operator new(size);
    return false;
} catch (const std::bad_alloc&) {
    return true;
}
}

int main()
{
    cali_init();
    deleted(), plain(), aligned(), without_exceptions();
    const bool is_refused = refused(std::size_t(1) << 60);
    in_vector();
    return !is_refused;
}
