/* A metric's sum for each name of a region, without the regions inside it. */
#ifndef CALI_FLATEXCLUSIVEREGIONPROFILE_H
#define CALI_FLATEXCLUSIVEREGIONPROFILE_H

#include "ImplRegions.h"

namespace cali {

class FlatExclusiveRegionProfile : public impl::RegionSums<false, false>
{
public:
    using RegionSums::RegionSums;
};

} // namespace cali

#endif
