/* A RegionProfile that keeps the times which it has last fetched. */
#ifndef CALI_BUFFEREDREGIONPROFILE_H
#define CALI_BUFFEREDREGIONPROFILE_H

#include "RegionProfile.h"

namespace cali {

/* Copies share the channel and the times. */
class BufferedRegionProfile : private RegionProfile
{
public:
    using RegionProfile::start;
    using RegionProfile::stop;

    void clear()
    {
        *m_fetched = region_profile_t();
        RegionProfile::clear();
    }

    /* With an attribute, such as "loop", only its regions count. */
    void fetch_exclusive_region_times(const char* attribute = "") { *m_fetched = exclusive_region_times(attribute ? attribute : ""); }
    void fetch_inclusive_region_times(const char* attribute = "") { *m_fetched = inclusive_region_times(attribute ? attribute : ""); }

    /* In seconds. */
    double total_profiling_time() const { return std::get<2>(*m_fetched); }
    double total_region_time() const { return std::get<1>(*m_fetched); }

    double region_time(const char* name) const
    {
        const std::map<std::string, double>& by_name = std::get<0>(*m_fetched);
        return name && by_name.count(name) ? by_name.at(name) : 0;
    }

private:
    std::shared_ptr<region_profile_t> m_fetched = std::make_shared<region_profile_t>();
};

} // namespace cali

#endif
