// Keeps Umpire's accounts, and aborts if it or an allocator is used after it has been destroyed.
#include "ResourceManager.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

namespace umpire
{

class strategy::AllocationStrategy
{
public:
    virtual ~AllocationStrategy() = default;
    bool isTracked() const noexcept;

    std::string name;
    AllocationStrategy* parent;
    std::size_t block, current = 0, most = 0;
    std::map<void*, std::size_t> sizes = {};
    bool is_destroyed = false;
};

namespace strategy
{
class QuickPool : public AllocationStrategy
{};
} // namespace strategy

bool strategy::AllocationStrategy::isTracked() const noexcept { return true; }

static bool is_destroyed;

static strategy::AllocationStrategy& alive(strategy::AllocationStrategy* own)
{
    if (is_destroyed || own->is_destroyed)
        std::abort();
    return *own;
}

void* Allocator::allocate(std::size_t bytes)
{
    // Umpire's pools ask for 16 bytes more, to align their block.
    if (own->block && own->most == 0)
        Allocator { {}, own->parent }.allocate(own->block + 16);
    void* block = own->parent && !own->block ? Allocator { {}, own->parent }.allocate(bytes) : std::malloc(1);
    own->most = std::max(own->most, own->current += bytes);
    return own->sizes.emplace(block, bytes).first->first;
}

void Allocator::deallocate(void* block)
{
    own->current -= own->sizes.extract(block).mapped();
    if (own->parent && !own->block)
        Allocator { {}, own->parent }.deallocate(block);
}

const std::string& Allocator::getName() const noexcept { return alive(own).name; }
strategy::AllocationStrategy* Allocator::getAllocationStrategy() noexcept { return own; }
strategy::AllocationStrategy* Allocator::getParent() const noexcept { return alive(own).parent; }
std::size_t Allocator::getCurrentSize() const noexcept { return alive(own).current; }
std::size_t Allocator::getActualSize() const noexcept { return own->block && own->most ? own->block : own->current; }
std::size_t Allocator::getHighWatermark() const noexcept { return alive(own).most; }
std::size_t Allocator::getAllocationCount() const noexcept { return alive(own).sizes.size(); }

ResourceManager& ResourceManager::getInstance()
{
    static ResourceManager resource_manager;
    return resource_manager;
}

ResourceManager::~ResourceManager() { is_destroyed = true; }

std::vector<int> ResourceManager::getAllocatorIds() const noexcept
{
    if (is_destroyed)
        std::abort();
    std::vector<int> ids;
    for (const auto& known : all)
        ids.insert(ids.begin(), known.first);
    return ids;
}

bool ResourceManager::isAllocator(int id) noexcept { return all.count(id); }

Allocator ResourceManager::getAllocator(int id) { return { {}, all.at(id) }; }

Allocator ResourceManager::getAllocator(const char* resource) { return make(resource, nullptr, 0); }

void ResourceManager::destroyAllocator(const std::string& name)
{
    const auto found = std::find_if(all.begin(), all.end(), [&](auto& known) { return known.second->name == name; });
    found->second->is_destroyed = true;
    all.erase(found);
}

Allocator ResourceManager::make(const std::string& name, strategy::AllocationStrategy* parent, std::size_t block)
{
    auto* made = block ? new strategy::QuickPool : new strategy::AllocationStrategy;
    made->name = name;
    made->parent = parent;
    made->block = block;
    return { {}, all[next_id++] = made };
}

} // namespace umpire
