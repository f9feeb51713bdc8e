// Works and marks in a folder and in a namespace that the library has too. With CALLBACK, it also works inside a mark.
#include "include/caliper/timed.h"

namespace cali {
namespace app {
__attribute__((noinline)) void solve() { MARKED_WORK("solve"); }
} // namespace app
} // namespace cali

#ifdef CALLBACK
#include <caliper/Caliper.h>

__attribute__((always_inline)) inline void on_begin() { WORK(); }
#endif

int main()
{
#ifdef CALLBACK
    cali::Caliper().get_all_channels()[0].events().pre_begin_evt.connect(
        [](cali::Caliper*, cali::ChannelBody*, const cali::Attribute&, const cali::Variant&) { on_begin(); });
#endif
    timed_kernel();
    cali::app::solve();
}
