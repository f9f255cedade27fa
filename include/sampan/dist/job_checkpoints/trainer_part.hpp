// What a job's checkpoint holds of a trainer that does not write it: only what differs from the writer's state.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <sampan/dist/packed_state.hpp>
#include <sampan/io/checkpoint/contents.hpp>
#include <sampan/io/checkpoint/save.hpp>
#include <set>
#include <string>
#include <vector>

namespace sampan::detail::checkpoint {

/// A text for each "OBJECT/NAME", which is equal where the state is.
using Digest = std::map<std::string, SavedValue>;

/// An array on the servers is the same one for all trainers, so it is not read.
Digest digest_of(const SavedState& state);

/// With the names that it has under the trainer's prefix.
SavedState trainer_part(const Snapshot& snapshot, const Digest& writers);

void add_trainer(SavedState& file, Index rank, std::int64_t step, const SavedState& part);

}  // namespace sampan::detail::checkpoint

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/dist/job_checkpoints/impl/trainer_part.ipp>
#endif
