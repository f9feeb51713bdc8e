// Queries across ranks. Rank r is in "step" r + 1 times, and has a receive of its own open meanwhile.
#include <caliper/CollectiveOutputChannel.h>
#include <caliper/cali-mpi.h>
#include <caliper/cali.h>

int main()
{
    int rank, own = -1;
    MPI_Request open;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Irecv(&own, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &open);

    cali::Caliper caliper;
    const cali::Channel channel(cali::create_channel("own", 0, { { "CALI_SERVICES_ENABLE", "event,trace" }, { "CALI_CHANNEL_CONFIG_CHECK", "false" } }));
    const auto recipe = cali::make_collective_output_channel("spot").first;
    recipe->start();
    for (int step = 0; step <= rank; step++) {
        CALI_CXX_MARK_SCOPE("step");
    }

    cali::OutputStream out;
    out.set_filename("own.txt");
    const cali::CalQLParser local("select count() where event.end#region group by path");
    const cali::CalQLParser cross("select path,min(count) as least,max(count) as most,sum(count) as all group by path format expand");
    cali::collective_flush(out, caliper, channel.body(), cali::SnapshotView(), local.spec(), cross.spec(), MPI_COMM_WORLD);
    out.set_filename("reports/run.cali");
    recipe->collective_flush(out, MPI_COMM_WORLD);

    MPI_Send(&rank, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&open, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return own != rank;
}
