// channels manager|cleared|stream CONFIG: the ranks from 1 on make a report of their own. Rank r is in "step" r + 1
// times. With "cleared" it then flushes alone, clears its buffers, and is there once more.
#include <caliper/MpiChannelManager.h>
#include <caliper/cali.h>

#include <iostream>

static void work(int rank)
{
    for (int step = 0; step <= rank; step++) {
        CALI_CXX_MARK_SCOPE("step");
    }
}

int main(int, char** argv)
{
    int rank;
    MPI_Comm others;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0 ? 0 : MPI_UNDEFINED, rank, &others);
    if (rank > 0 && argv[1] != std::string("stream")) {
        cali::MpiChannelManager manager(others);
        manager.add(cali::ConfigManager(argv[2]));
        manager.start();
        work(rank);
        if (argv[1] == std::string("cleared")) {
            for (const cali::Channel& channel : cali::Caliper().get_all_channels())
                cali_channel_flush(channel.id(), CALI_FLUSH_CLEAR_BUFFERS);
            work(0);
        }
        manager.collective_flush();
    } else if (rank > 0) {
        const auto made = cali::make_collective_output_channel(argv[2]);
        std::cerr << made.second;
        if (made.first) {
            made.first->start();
            work(rank);
            made.first->collective_flush(std::cout, others);
        }
    }
    return MPI_Finalize();
}
