// An allocator of Umpire, and a pool that draws from it. The region "whole" ends after Umpire's destructor.
// With an argument, that is the only region.
#include <caliper/cali.h>
#include <umpire/ResourceManager.hpp>
#include <umpire/strategy/QuickPool.hpp>

static cali::Function whole("whole");

int main(int argc, char**)
{
    auto& manager = umpire::ResourceManager::getInstance();
    umpire::Allocator host = manager.getAllocator("HOST");
    manager.addAlias("another name", host);
    void* field = host.allocate(2000000);
    if (argc > 1)
        return 0;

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
