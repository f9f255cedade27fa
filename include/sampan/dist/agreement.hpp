// What the trainers of a job agree on before the first step: their settings, and who reads which samples.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <sampan/dist/job.hpp>
#include <sampan/dist/signature.hpp>
#include <sampan/io/files/printable.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <string>
#include <variant>

namespace sampan {
namespace detail {

void require_same_values(dist::Job& job, const SavedState& state);

}  // namespace detail

namespace dist {

/// Throws a JobError with the first difference unless the objects, such as io::FixedSettings, save the same texts and
/// numbers on all trainers. Their names must differ from each other's. Every trainer calls it.
template <Stateful... Settings>
void require_same(Job& job, const Settings&... settings) {
  detail::SavedState state;
  StateWriter writer(state);
  (settings.save_state(writer), ...);
  detail::require_same_values(job, state);
}

/// One trainer's part of the data.
struct DataShare {
  /// For data::Distributed or a data::StreamSampler. Empty in a job of one.
  std::optional<data::Shard> shard;
  /// For the loader's options.
  std::uint64_t loader_seed = 0;
};

/// Splits the data so that the shards together have the order of one process whose loader draws its own seed. Each
/// trainer but rank 0 is also seeded anew, so that dropout and augmentation differ. Every trainer calls it, after
/// `attach`. `drop_last` is that of data::Shard.
DataShare share_data(Job& job, bool drop_last = false);

}  // namespace dist
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/agreement.ipp>
#endif

#include <sampan/core/end_header.inc>
