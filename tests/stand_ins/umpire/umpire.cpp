// Keeps Umpire's accounts, and aborts if it is used after its destructor.
#include "ResourceManager.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

namespace umpire
{

class strategy::AllocationStrategy
{
public:
    bool isTracked() const noexcept;

    std::string name;
    AllocationStrategy* parent;
    std::size_t block, current = 0, most = 0;
    std::map<void*, std::size_t> sizes = {};
};

bool strategy::AllocationStrategy::isTracked() const noexcept { return true; }

static bool is_destroyed;

static strategy::AllocationStrategy& alive(strategy::AllocationStrategy* own)
{
    if (is_destroyed)
        std::abort();
    return *own;
}

void* Allocator::allocate(std::size_t bytes)
{
    // Umpire's pools ask for 16 bytes more, to align their block.
    if (own->parent && own->most == 0)
        Allocator { {}, own->parent }.allocate(own->block + 16);
    own->most = std::max(own->most, own->current += bytes);
    return own->sizes.emplace(std::malloc(1), bytes).first->first;
}

void Allocator::deallocate(void* block) { own->current -= own->sizes.extract(block).mapped(); }

const std::string& Allocator::getName() const noexcept { return alive(own).name; }
strategy::AllocationStrategy* Allocator::getAllocationStrategy() noexcept { return own; }
strategy::AllocationStrategy* Allocator::getParent() const noexcept { return alive(own).parent; }
std::size_t Allocator::getCurrentSize() const noexcept { return alive(own).current; }
std::size_t Allocator::getActualSize() const noexcept { return own->parent && own->most ? own->block : own->current; }
std::size_t Allocator::getHighWatermark() const noexcept { return alive(own).most; }
std::size_t Allocator::getAllocationCount() const noexcept { return alive(own).sizes.size(); }

ResourceManager& ResourceManager::getInstance()
{
    static ResourceManager resource_manager;
    return resource_manager;
}

ResourceManager::~ResourceManager() { is_destroyed = true; }

// The first two ids are those of Umpire's own allocators, which it does not list.
std::vector<int> ResourceManager::getAllocatorIds() const noexcept
{
    std::vector<int> ids;
    for (int id = all.size() + 1; id >= 2; id--)
        ids.push_back(id);
    return ids;
}

bool ResourceManager::isAllocator(int id) noexcept { return id >= 2 && id - 2 < int(all.size()); }

Allocator ResourceManager::getAllocator(int id) { return { {}, all.at(id - 2) }; }

Allocator ResourceManager::getAllocator(const char* resource) { return make(resource, nullptr, 0); }

Allocator ResourceManager::make(const std::string& name, strategy::AllocationStrategy* parent, std::size_t block)
{
    return { {}, all.emplace_back(new strategy::AllocationStrategy { name, parent, block }) };
}

} // namespace umpire
