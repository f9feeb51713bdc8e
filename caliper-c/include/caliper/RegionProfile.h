/* The times of regions as numbers, for a program that reports or acts on them itself. */
#ifndef CALI_REGIONPROFILE_H
#define CALI_REGIONPROFILE_H

#include "ChannelController.h"

#include <tuple>

namespace cali {

/* It measures between start() and stop(), and writes nothing. */
class RegionProfile : public ChannelController
{
public:
    /* Seconds, summed over threads: for each name, in any of these regions, and in all. */
    typedef std::tuple<std::map<std::string, double>, double, double> region_profile_t;

    RegionProfile() : ChannelController("region-profile", 0, settings()) {}

    /* With an attribute, such as "loop", only its regions count. */
    region_profile_t exclusive_region_times(const std::string& attribute = "") { return times(attribute, false); }
    region_profile_t inclusive_region_times(const std::string& attribute = "") { return times(attribute, true); }

    void clear()
    {
        if (is_instantiated())
            cali_impl_channel_clear(channel().id());
    }

private:
    static config_map_t settings()
    {
        std::vector<std::string> texts;
        cali_impl_region_profile_settings(impl::collect, &texts);
        return impl::paired(texts);
    }

    static void add(void* by_name, const char* name, std::size_t length, double seconds) noexcept
    {
        static_cast<std::map<std::string, double>*>(by_name)->emplace(std::string(name, length), seconds);
    }

    region_profile_t times(const std::string& attribute, bool is_inclusive)
    {
        std::map<std::string, double> by_name;
        double totals[2] = { 0, 0 };
        if (is_instantiated())
            cali_impl_region_times(channel().id(), attribute.c_str(), is_inclusive, add, &by_name, totals);
        return region_profile_t(std::move(by_name), totals[0], totals[1]);
    }
};

} // namespace cali

#endif
