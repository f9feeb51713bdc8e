/* What the four region profiles share. Programs do not use it themselves. */
#ifndef CALI_IMPLREGIONS_H
#define CALI_IMPLREGIONS_H

#include "ImplStage.h"

#include <tuple>

namespace cali {

namespace impl {

/* Copies share the sums, so one can be passed as a SnapshotProcessFn. Any thread may use it. */
template <bool IsInclusive, bool IsNested> class RegionSums
{
public:
    /* With an attribute, such as "loop", only its regions count. Neither it nor the metric has to exist yet. */
    RegionSums(CaliperMetadataAccessInterface&, const char* metric, const char* attribute = "")
        : m_sums(cali_impl_regions_new(metric, attribute), cali_impl_regions_delete), m_mutex(std::make_shared<std::mutex>())
    {}

    void operator()(CaliperMetadataAccessInterface& db, const std::vector<Entry>& record)
    {
        const std::lock_guard<std::mutex> lock(*m_mutex);
        with_keys(db, record, [&] { return cali_impl_regions_add(m_sums.get(), record.data(), record.size()); });
    }

    /* The metric for each region, in any of these regions, and in all records. */
    std::tuple<std::map<std::string, double>, double, double> result() const
    {
        const std::lock_guard<std::mutex> lock(*m_mutex);
        std::map<std::string, double> by_name;
        double totals[2] = { 0, 0 };
        cali_impl_regions_result(m_sums.get(), IsInclusive, IsNested, add, &by_name, totals);
        return std::make_tuple(std::move(by_name), totals[0], totals[1]);
    }

private:
    static void add(void* by_name, const char* name, std::size_t length, double sum) noexcept
    {
        static_cast<std::map<std::string, double>*>(by_name)->emplace(std::string(name, length), sum);
    }

    std::shared_ptr<cali_impl_regions> m_sums;
    std::shared_ptr<std::mutex> m_mutex;
};

} // namespace impl

} // namespace cali

#endif
