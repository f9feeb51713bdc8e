/* cali::RegionProfile for C: the times of regions as numbers. */
#ifndef CALI_WRAPBUFFEREDREGIONPROFILE_H
#define CALI_WRAPBUFFEREDREGIONPROFILE_H

#include "typesCaliper.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Sets up the profile at this address, and returns the address. */
cali_BufferedRegionProfile* cali_BufferedRegionProfile_new(cali_BufferedRegionProfile* profile);
void cali_BufferedRegionProfile_delete(cali_BufferedRegionProfile* profile);

void cali_BufferedRegionProfile_start(cali_BufferedRegionProfile* profile);
void cali_BufferedRegionProfile_stop(cali_BufferedRegionProfile* profile);
void cali_BufferedRegionProfile_clear(cali_BufferedRegionProfile* profile);

/* A fetch works out the times so far. The last three functions read them, in seconds. */
void cali_BufferedRegionProfile_fetch_exclusive_region_times(cali_BufferedRegionProfile* profile);
void cali_BufferedRegionProfile_fetch_inclusive_region_times(cali_BufferedRegionProfile* profile);
double cali_BufferedRegionProfile_total_profiling_time(const cali_BufferedRegionProfile* profile);
double cali_BufferedRegionProfile_total_region_time(const cali_BufferedRegionProfile* profile);
double cali_BufferedRegionProfile_region_time(cali_BufferedRegionProfile* profile, const char* region);

#ifdef __cplusplus
}
#endif

#endif
