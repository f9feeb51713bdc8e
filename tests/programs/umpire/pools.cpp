// An allocator of Umpire, and a pool that draws from it. The region "whole" ends after Umpire's destructor.
// With an argument, it has that region and does only this:
//
//   briefly    nothing                                wrapped   allocates through two wrappers
//   sampled    works before and after an allocation   replaced  destroys allocators, and makes others
//
// With $AT_EXIT, its first mark comes after Umpire's destructor.
#include <caliper/cali.h>
#include <umpire/ResourceManager.hpp>
#include <umpire/strategy/NamedAllocationStrategy.hpp>
#include <umpire/strategy/QuickPool.hpp>

#include <cstdlib>
#include <ctime>

using Wrapper = umpire::strategy::NamedAllocationStrategy;

static cali::Function* const first = std::getenv("AT_EXIT") ? nullptr : new cali::Function("whole");

static struct Last {
    ~Last()
    {
        if (first)
            delete first;
        else
            cali::Function { "last" };
    }
} last;

static void work()
{
    for (const clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;) {}
}

// Older releases of Umpire cannot.
template <typename Manager> auto destroy(Manager& manager, const char* name) -> decltype(manager.destroyAllocator(name))
{
    manager.destroyAllocator(name);
}

template <typename... Any> void destroy(Any&&...) { std::exit(77); }

static void follow(const std::string& scenario, umpire::ResourceManager& manager, umpire::Allocator host)
{
    if (scenario == "briefly")
        return;
    CALI_CXX_MARK_SCOPE(scenario.c_str());
    if (scenario == "wrapped") {
        umpire::Allocator outer = manager.makeAllocator<Wrapper>("outer", manager.makeAllocator<Wrapper>("inner", host));
        for (int block = 0; block < 10; ++block)
            outer.allocate(1000);
    } else if (scenario == "sampled") {
        work();
        host.allocate(1000000);
        work();
    } else {
        const char* const names[] = { "early", "late", "early" };
        for (int round = 0; round < 3; ++round) {
            umpire::Allocator brief = manager.makeAllocator<Wrapper>(names[round], host);
            void* block = brief.allocate(300 - 100 * round);
            cali::Function { std::to_string(round).c_str() };
            brief.deallocate(block);
            destroy(manager, names[round]);
        }
    }
}

int main(int argc, char** argv)
{
    auto& manager = umpire::ResourceManager::getInstance();
    umpire::Allocator host = manager.getAllocator("HOST");
    manager.addAlias("another name", host);
    void* field = host.allocate(2000000);
    if (argc > 1) {
        follow(argv[1], manager, host);
        return 0;
    }

    CALI_MARK_BEGIN("plain");
    host.deallocate(host.allocate(1000000));
    CALI_MARK_END("plain");

    CALI_MARK_BEGIN("pooled");
    umpire::Allocator pool = manager.makeAllocator<umpire::strategy::QuickPool>("pool", host, 4000000);
    void* blocks[] = { pool.allocate(160000), pool.allocate(320000) };
    CALI_MARK_END("pooled");

    for (void* block : blocks)
        pool.deallocate(block);
    host.deallocate(field);
}
