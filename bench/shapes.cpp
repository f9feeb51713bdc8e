/* shapes SHAPE PAIRS [THREADS]: marks as real programs do, with PAIRS begin/end pairs on each thread, and prints the
   nanoseconds of CPU time that one pair took. SHAPE is one of:
     steps       loop iterations, each with four functions inside
     phases      the same functions inside a phase
     branching   a Monte Carlo code, whose next region is drawn at random
     recursion   a multigrid cycle, which enters itself twice at each level
     kernels     a portability layer, whose labels are 40 long strings on the heap
     attributes  an attribute of the program's own around each region
     by-name     a number that is set and a string that is begun, both by name
     guards      an annotation that is made anew for each region
     values      a number that is stored as a value, and set before each four regions
     settings    four attributes that are set by name in turn, one before each region
     bridged     steps, with callbacks that count each begin and end */
#include <caliper/Caliper.h>
#include <caliper/cali.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <future>
#include <map>
#include <string>
#include <vector>

static long pairs;

// Marsaglia's xorshift, which costs little beside a pair.
static unsigned random_below(unsigned limit)
{
    static thread_local uint64_t state = 88172645463325252u;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return (state >> 32) * limit >> 32;
}

__attribute__((noinline)) static void scatter() { CALI_CXX_MARK_FUNCTION; }
__attribute__((noinline)) static void absorb() { CALI_CXX_MARK_FUNCTION; }
__attribute__((noinline)) static void cross_facet() { CALI_CXX_MARK_FUNCTION; }
__attribute__((noinline)) static void census() { CALI_CXX_MARK_FUNCTION; }

static void four_functions()
{
    scatter();
    absorb();
    cross_facet();
    census();
}

static void steps()
{
    CALI_CXX_MARK_LOOP_BEGIN(loop, "steps");
    for (long i = 0; i < pairs / 5; i++) {
        CALI_CXX_MARK_LOOP_ITERATION(loop, i);
        four_functions();
    }
    CALI_CXX_MARK_LOOP_END(loop);
}

static void bridged()
{
    static long depth;
    cali::Channel channel = cali::Caliper().get_channel(cali::create_channel("bridge", 0, {}));
    channel.events().pre_begin_evt.connect([](auto, auto, auto&, auto&) { depth++; });
    channel.events().pre_end_evt.connect([](auto, auto, auto&, auto&) { depth--; });
    steps();
}

static void phases()
{
    for (long i = 0; i < pairs / 5; i++) {
        CALI_MARK_PHASE_BEGIN("transport");
        four_functions();
        CALI_MARK_PHASE_END("transport");
    }
}

static void branching()
{
    static void (*const events[])() = { scatter, absorb, cross_facet, census };
    for (long i = 0; i < pairs; i++)
        events[random_below(4)]();
}

static void cycle(int level)
{
    CALI_CXX_MARK_SCOPE("cycle");
    scatter();
    if (level) {
        cycle(level - 1);
        cycle(level - 1);
    }
}

static void recursion()
{
    // 63 calls, with two pairs each.
    for (long i = 0; i < pairs / 126; i++)
        cycle(5);
}

static void kernels()
{
    std::vector<std::string> labels;
    for (int i = 0; i < 40; i++)
        labels.push_back("Physics::Hydro::ComputeFluxes<Layout::Right, Space::Host, 3>::stage_" + std::to_string(i));
    for (long i = 0; i < pairs; i++) {
        const char* label = labels[i % 7 ? i % 40 : random_below(40)].c_str();
        cali_begin_region(label);
        cali_end_region(label);
    }
}

static void attributes()
{
    cali::Annotation level("amr.level");
    for (long i = 0; i < pairs / 2; i++) {
        level.begin(int(i % 5));
        scatter();
        level.end();
    }
}

static void by_name()
{
    for (long i = 0; i < pairs / 2; i++) {
        cali_set_double_byname("residual", 1.0 / (i % 8 + 1));
        cali_begin_string_byname("material", i % 2 ? "steel" : "water");
        scatter();
        cali_end_byname("material");
    }
}

static void guards()
{
    for (long i = 0; i < pairs; i++)
        cali::Annotation::Guard guard(cali::Annotation("stage").begin(i % 2 ? "pack" : "unpack"));
}

static void values()
{
    const cali_id_t time = cali_create_attribute("simulated.time", CALI_TYPE_DOUBLE, CALI_ATTR_ASVALUE);
    for (long i = 0; i < pairs / 4; i++) {
        cali_set_double(time, 1e-3 * i);
        four_functions();
    }
}

static void settings()
{
    for (long i = 0; i < pairs / 4; i++) {
        cali_set_int_byname("block", i % 6);
        scatter();
        cali_set_string_byname("solver", i % 2 ? "jacobi" : "multigrid");
        absorb();
        cali_set_int_byname("group", i % 4);
        cross_facet();
        cali_set_double_byname("tolerance", i % 3 ? 1e-6 : 1e-9);
        census();
    }
}

static double cpu_ns()
{
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static double timed(void (*shape)())
{
    CALI_CXX_MARK_SCOPE("thread");
    const double start = cpu_ns();
    shape();
    return cpu_ns() - start;
}

int main(int argc, char** argv)
{
    const std::map<std::string, void (*)()> shapes = {
        { "steps", steps },     { "phases", phases },         { "branching", branching }, { "recursion", recursion },
        { "kernels", kernels }, { "attributes", attributes }, { "by-name", by_name },     { "guards", guards },
        { "values", values },   { "settings", settings },     { "bridged", bridged },
    };
    if (argc < 3 || !shapes.count(argv[1]))
        return 2;
    const auto shape = shapes.at(argv[1]);
    const int threads = argc > 3 ? std::atoi(argv[3]) : 1;
    pairs = std::atol(argv[2]);

    cali_init();
    std::vector<std::future<double>> others;
    for (int i = 1; i < threads; i++)
        others.push_back(std::async(std::launch::async, timed, shape));
    double total = timed(shape);
    for (auto& other : others)
        total += other.get();

    std::printf("%.2f\n", total / threads / pairs);
    return 0;
}
