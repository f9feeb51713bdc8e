/* The functions that records and nodes are passed to. */
#ifndef CALI_RECORDPROCESSOR_H
#define CALI_RECORDPROCESSOR_H

#include "../common/Entry.h"

#include <functional>

namespace cali {

using EntryList = std::vector<Entry>;

using NodeProcessFn = std::function<void(CaliperMetadataAccessInterface&, const Node*)>;
using SnapshotProcessFn = std::function<void(CaliperMetadataAccessInterface&, const EntryList&)>;

/* These pass on what they like to their last argument. */
using NodeFilterFn = std::function<void(CaliperMetadataAccessInterface&, const Node*, NodeProcessFn)>;
using SnapshotFilterFn = std::function<void(CaliperMetadataAccessInterface&, const EntryList&, SnapshotProcessFn)>;

} // namespace cali

#endif
