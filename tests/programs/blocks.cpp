// Names blocks of memory in each way that the headers offer.
#include <caliper/Caliper.h>
#include <caliper/cali.h>
#include <caliper/cali_datatracker.h>

#include <vector>

int main()
{
    const size_t shape[] = { 10, 20 };
    char bytes[64];
    CALI_DATATRACKER_TRACK(bytes, sizeof bytes);
    CALI_DATATRACKER_UNTRACK(bytes);
    CALI_DATATRACKER_FREE(CALI_DATATRACKER_ALLOCATE("grid", sizeof(double), shape, 2));
    cali_datatracker_free(cali_datatracker_allocate("line", 300));

    cali::Caliper caliper;
    const cali::Attribute pool = caliper.create_attribute("pool", CALI_TYPE_STRING);
    const cali::Variant name("device");
    caliper.memory_region_begin(bytes, "described", 2, 1, shape, 1, &pool, &name);
    caliper.memory_region_end(bytes);

    CALI_MARK_BEGIN("outer");
    std::vector<char> held(3000000, 1);
    CALI_WRAP_STATEMENT("inner", std::vector<char>(5000000, 1).swap(held));
    CALI_MARK_END("outer");
    return held.back() - 1;
}
