// Prints the calls of MPI that a channel's callbacks hear of, with what the blackboard has meanwhile.
#include <caliper/Caliper.h>
#include <mpi.h>

#include <cstdio>

int main(int argc, char** argv)
{
    MPI_Init(&argc, &argv);
    const auto printer = [](const char* verb) {
        return [verb](cali::Caliper* caliper, cali::ChannelBody*, const cali::Attribute& key, const cali::Variant& value) {
            std::printf("%s %s after %s\n", verb, value.to_string().c_str(), caliper->get(key).value().to_string().c_str());
        };
    };
    cali::Channel channel = cali::Caliper().get_channel(0);
    channel.events().pre_begin_evt.connect(printer("begin"));
    channel.events().pre_end_evt.connect(printer("end"));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
