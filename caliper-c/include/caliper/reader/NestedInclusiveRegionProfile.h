/* A metric's sum for each path of a region, with the regions inside it. */
#ifndef CALI_NESTEDINCLUSIVEREGIONPROFILE_H
#define CALI_NESTEDINCLUSIVEREGIONPROFILE_H

#include "ImplRegions.h"

namespace cali {

class NestedInclusiveRegionProfile : public impl::RegionSums<true, true>
{
public:
    using RegionSums::RegionSums;
};

} // namespace cali

#endif
