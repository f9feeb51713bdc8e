// Two views, and a copy from one to the other.
#include <Kokkos_Core.hpp>
#include <caliper/cali.h>

int main(int argc, char** argv)
{
    Kokkos::initialize(argc, argv);
    {
        CALI_CXX_MARK_SCOPE("setup");
        Kokkos::View<double*, Kokkos::HostSpace> old_field("old field", 1000), new_field("new field", 1000);
        CALI_CXX_MARK_SCOPE("copy");
        Kokkos::deep_copy(new_field, old_field);
    }
    Kokkos::finalize();
}
