// Functions of every kind of scope, which are inlined in an optimised build and only there.
#include "note.h"

template <class Body> FOLDED inline void forall(const char* label, Body body) { NOTE(label); body(1); }

namespace physics {
namespace {
struct Cell {
    FOLDED void step(int) const { NOTE("const method"); }
    FOLDED void step(double) { NOTE("overload"); }
    FOLDED Cell() { NOTE("constructor"); }
};
typedef unsigned long Size;
FOLDED inline void mix(const char* const*, const Size, Cell&&, void (*)(int), double (&)[3]) { NOTE("parameters"); }
}

template <class T, int N> struct Grid { FOLDED void sweep(const char* label, const T*) { NOTE(label); } };

APART void kernels()
{
    forall("first loop", [](long) FOLDED { NOTE("first lambda"); });
    forall("second loop", [](long) FOLDED { NOTE("second lambda"); });
    forall("third loop", [](int) FOLDED {
        NOTE("outer lambda");
        forall("inner loop", [](int) FOLDED { NOTE("inner lambda"); });
    });
    forall("generic loop", [](auto) FOLDED { NOTE("generic lambda"); });
}

template <class T> static FOLDED inline void apply(T) { [](T) FOLDED { NOTE("lambda in a template"); }(1); }
static auto global = []() FOLDED { NOTE("lambda in a variable"); };

static FOLDED inline void twice(const char* label) { NOTE(label); }
void (*volatile through_pointer)(const char*) = twice;

static APART __attribute__((cold)) void complain() { NOTE("complaint"); }

static APART void cloned(int unused, int count)
{
    (void) unused;
    NOTE("clone");
    if (count > 0) {
        complain();
        NOTE("cold part");
    }
}
}

int main(int argc, char**)
{
    double point[3];
    physics::kernels();
    physics::Cell cell;
    static_cast<const physics::Cell&>(cell).step(1);
    cell.step(1.0);
    physics::mix(nullptr, 0, static_cast<physics::Cell&&>(cell), nullptr, point);
    physics::Grid<float, 3>().sweep("public template", nullptr);
    physics::Grid<physics::Cell, 2>().sweep("private template", nullptr);
    physics::apply(1u);
    physics::global();
    physics::twice("inlined");
    physics::through_pointer("not inlined");
    physics::cloned(7, argc);
    forall("loop in main", [](long) FOLDED { NOTE("lambda in main"); });
}
