// How the SDK reads the driver's description of the machine, by STAND_IN_DRIVER: missing, unreadable, fatal or
// exiting, or locked, which waits for ever the first time.
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <stdexcept>
#include <unistd.h>

extern "C" int count_agents()
{
    const char* driver = std::getenv("STAND_IN_DRIVER");
    if (!driver)
        return std::getenv("STAND_IN_HAS_NO_GPU") ? 1 : std::getenv("STAND_IN_HAS_TWO_GPUS") ? 3 : 2;
    if (!std::strcmp(driver, "locked"))
        return open("lock", O_CREAT | O_EXCL, 0600) < 0 ? 2 : pause();
    if (!std::strcmp(driver, "exiting"))
        std::exit(1);
    if (!std::strcmp(driver, "fatal"))
        std::abort();
    if (SDK_VERSION < 10000 || !std::strcmp(driver, "unreadable"))
        throw std::runtime_error("no topology");
    return 0;
}
