// As much of Umpire's interface as the umpire service and pools.cpp use, with the same mangled names.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace umpire
{

namespace strategy
{
class AllocationStrategy;
}

class Allocator
{
public:
    void* allocate(std::size_t bytes);
    void deallocate(void* block);
    const std::string& getName() const noexcept;
    strategy::AllocationStrategy* getAllocationStrategy() noexcept;
    strategy::AllocationStrategy* getParent() const noexcept;
    std::size_t getCurrentSize() const noexcept;
    std::size_t getActualSize() const noexcept;
    std::size_t getHighWatermark() const noexcept;
    std::size_t getAllocationCount() const noexcept;

    // Umpire's has this size too, and so is returned in memory.
    void* unused[3];
    strategy::AllocationStrategy* own;
};

class ResourceManager
{
public:
    static ResourceManager& getInstance();
    ~ResourceManager();
    std::vector<int> getAllocatorIds() const noexcept;
    bool isAllocator(int id) noexcept;
    Allocator getAllocator(int id);
    Allocator getAllocator(const char* resource);
    void addAlias(const std::string&, Allocator) {}

    // A pool that takes one block from its parent, at its first use.
    template <typename Pool>
    Allocator makeAllocator(const std::string& name, Allocator parent, std::size_t block)
    {
        return make(name, parent.own, block);
    }

    // One that passes each allocation on.
    template <typename Wrapper>
    Allocator makeAllocator(const std::string& name, Allocator parent)
    {
        return make(name, parent.own, 0);
    }

    void destroyAllocator(const std::string& name);

private:
    Allocator make(const std::string& name, strategy::AllocationStrategy* parent, std::size_t block);
    std::map<int, strategy::AllocationStrategy*> all;
    // The first two ids are those of Umpire's own allocators, which it does not list.
    int next_id = 2;
};

} // namespace umpire
