// Three kinds of kernel inside a region of Kokkos, inside one of ours.
#include <Kokkos_Core.hpp>
#include <caliper/cali.h>

int main(int argc, char** argv)
{
    Kokkos::initialize(argc, argv);
    int sum = 0;
    CALI_MARK_BEGIN("main");
    Kokkos::Profiling::pushRegion("solve");
    for (int step = 0; step < 3; step++)
        Kokkos::parallel_for("fill", 10, [](int) {});
    Kokkos::parallel_reduce("sum", 10, [](int index, int& part) { part += index; }, sum);
    Kokkos::parallel_scan("offsets", 10, [](int index, int& part, bool) { part += index; });
    Kokkos::Profiling::popRegion();
    CALI_MARK_END("main");
    Kokkos::finalize();
    return sum != 45;
}
