// scopes [SCOPE]: regions of each kind, nested loops of which one is left early, a block and a file, all on one thread.
// With an argument, the program itself makes that the default scope. It is repeated enough to reach the quick path.
#include <caliper/cali.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include <cstdlib>
#include <fcntl.h>
#include <unistd.h>

static void* volatile block;

static void assemble()
{
    CALI_CXX_MARK_FUNCTION;
    block = std::malloc(100000);
    std::free(block);
}

static void exchange(int file)
{
    CALI_MARK_COMM_REGION_BEGIN("exchange");
    char bytes[64];
    if (read(file, bytes, sizeof bytes) != write(file, bytes, sizeof bytes))
        std::abort();
#ifdef WITH_MPI
    int one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
#endif
    CALI_MARK_COMM_REGION_END("exchange");
}

static void solve()
{
    CALI_MARK_PHASE_BEGIN("solve");
    CALI_CXX_MARK_LOOP_BEGIN(sweeps, "sweeps");
    for (int sweep = 0;; sweep++) {
        CALI_CXX_MARK_LOOP_ITERATION(sweeps, sweep);
        if (sweep == 2)
            break;
    }
    CALI_CXX_MARK_LOOP_END(sweeps);
    CALI_MARK_PHASE_END("solve");
}

int main(int argc, char** argv)
{
    if (argc > 1)
        cali_config_set("CALI_CALIPER_ATTRIBUTE_DEFAULT_SCOPE", argv[1]);
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
#endif
    const int file = open("/dev/zero", O_RDWR);
    CALI_MARK_FUNCTION_BEGIN;
    CALI_CXX_MARK_LOOP_BEGIN(steps, "steps");
    for (int step = 0; step < 12; ++step) {
        CALI_CXX_MARK_LOOP_ITERATION(steps, step);
        cali_set_int_byname("parity", step % 2);
        assemble();
        exchange(file);
        solve();
    }
    CALI_CXX_MARK_LOOP_END(steps);
    CALI_MARK_FUNCTION_END;
#ifdef WITH_MPI
    MPI_Finalize();
#endif
}
