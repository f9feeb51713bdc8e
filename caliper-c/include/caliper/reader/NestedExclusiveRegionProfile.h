/* A metric's sum for each path of a region, without the regions inside it. */
#ifndef CALI_NESTEDEXCLUSIVEREGIONPROFILE_H
#define CALI_NESTEDEXCLUSIVEREGIONPROFILE_H

#include "ImplRegions.h"

namespace cali {

class NestedExclusiveRegionProfile : public impl::RegionSums<false, true>
{
public:
    using RegionSums::RegionSums;
};

} // namespace cali

#endif
