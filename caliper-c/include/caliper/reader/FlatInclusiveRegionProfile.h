/* A metric's sum for each name of a region, with the regions inside it. */
#ifndef CALI_FLATINCLUSIVEREGIONPROFILE_H
#define CALI_FLATINCLUSIVEREGIONPROFILE_H

#include "ImplRegions.h"

namespace cali {

class FlatInclusiveRegionProfile : public impl::RegionSums<true, false>
{
public:
    using RegionSums::RegionSums;
};

} // namespace cali

#endif
