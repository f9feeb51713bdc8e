/* Queries across the ranks of a communicator. Include cali-mpi.h for them. */
#ifndef CALI_IMPLMPI_H
#define CALI_IMPLMPI_H

#include "../Caliper.h"
#include "Aggregator.h"
#include "CaliperMetadataDB.h"
#include "FormatProcessor.h"
#include "Preprocessor.h"
#include "RecordSelector.h"

#include <mpi.h>

namespace cali {

namespace impl {

/* Groups travel in pieces, since MPI counts in int. One that is not full is the last. */
struct AcrossRanks {
    enum { PIECE = 1 << 24 };

    static void send(CaliperMetadataDB& db, Aggregator& aggregator, int receiver, MPI_Comm comm)
    {
        std::string groups = aggregator.m_stage->text(CALI_IMPL_EXPORT, db, EntryList());
        for (std::size_t sent = 0; sent <= groups.size(); sent += PIECE)
            PMPI_Send(&groups[sent], static_cast<int>(std::min<std::size_t>(groups.size() - sent, PIECE)), MPI_BYTE, receiver, 0, comm);
    }

    static void receive(Aggregator& aggregator, int sender, MPI_Comm comm)
    {
        std::string groups;
        for (int length = PIECE; length == PIECE;) {
            MPI_Status status;
            PMPI_Probe(sender, 0, comm, &status);
            PMPI_Get_count(&status, MPI_BYTE, &length);
            const std::size_t received = groups.size();
            groups.resize(received + static_cast<std::size_t>(length));
            PMPI_Recv(&groups[received], length, MPI_BYTE, sender, 0, comm, &status);
        }
        aggregator.m_stage->import_groups(groups);
    }
};

/* The first three steps of a query. */
inline SnapshotProcessFn into_groups(const QuerySpec& spec, Aggregator aggregator)
{
    Preprocessor preprocessor(spec);
    const RecordSelector selector(spec);
    return [=](CaliperMetadataAccessInterface& db, const EntryList& record) mutable {
        const EntryList extended = preprocessor.process(db, record);
        if (selector.pass(db, extended))
            aggregator.add(db, extended);
    };
}

} // namespace impl

/* Merges the groups of all ranks into those of rank 0, along a binomial tree. Others may get some of them.
   Every rank of the communicator has to call it, with the same query. Its messages meet none of the program's. */
inline void aggregate_over_mpi(CaliperMetadataDB& db, Aggregator& aggregator, MPI_Comm comm)
{
    if (comm == MPI_COMM_NULL)
        return;
    MPI_Comm own;
    int rank = 0, size = 1;
    PMPI_Comm_dup(comm, &own);
    PMPI_Comm_rank(own, &rank);
    PMPI_Comm_size(own, &size);
    int distance = 1;
    for (; distance < size && (rank & distance) == 0; distance *= 2)
        if (rank + distance < size)
            impl::AcrossRanks::receive(aggregator, rank + distance, own);
    if (rank > 0)
        impl::AcrossRanks::send(db, aggregator, rank - distance, own);
    PMPI_Comm_free(&own);
}

/* Runs `local` over each rank's records of a channel, and `cross` over all the results. Rank 0 prints, by default a table.
   With MPI_COMM_NULL, the process is alone. */
inline void collective_flush(OutputStream& out, Caliper& caliper, Channel channel, SnapshotView extra, const QuerySpec& local,
                             const QuerySpec& cross, MPI_Comm comm)
{
    CaliperMetadataDB db;
    db.add_attribute_aliases(cross.aliases);
    db.add_attribute_units(cross.units);
    Aggregator of_rank(local), of_all(cross);
    const SnapshotProcessFn first = impl::into_groups(local, of_rank);
    caliper.flush(channel, extra, [&](CaliperMetadataAccessInterface& source, const EntryList& record) { first(db, db.merge_snapshot(source, record)); });
    of_rank.flush(db, impl::into_groups(cross, of_all));
    aggregate_over_mpi(db, of_all, comm);

    int rank = 0;
    if (comm != MPI_COMM_NULL && PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS && rank > 0)
        return;
    QuerySpec shown = cross;
    if (shown.format.opt != shown.format.User)
        shown.format = CalQLParser("format table").spec().format;
    FormatProcessor printer(shown, out);
    db.import_globals(caliper, caliper.get_globals(channel));
    of_all.flush(db, printer);
    printer.flush(db);
}

} // namespace cali

#endif
