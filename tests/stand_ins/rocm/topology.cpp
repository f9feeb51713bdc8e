// How the SDK reads the driver's description of the machine, by STAND_IN_DRIVER: missing, unreadable or fatal.
#include <cstdlib>
#include <cstring>
#include <stdexcept>

extern "C" int count_agents()
{
    const char* driver = std::getenv("STAND_IN_DRIVER");
    if (!driver)
        return std::getenv("STAND_IN_HAS_NO_GPU") ? 1 : 2;
    if (!std::strcmp(driver, "fatal"))
        std::abort();
    if (SDK_VERSION < 10000 || !std::strcmp(driver, "unreadable"))
        throw std::runtime_error("no topology");
    return 0;
}
