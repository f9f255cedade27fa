// What the trainers of a job agree on before the first step: their settings, and who reads which samples.
#pragma once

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

inline void require_same_values(dist::Job& job, const SavedState& state) {
  if (!state.arrays.empty()) {
    fail<ValueError>("require_same: compares texts and numbers, but '", state.arrays.begin()->first, "' is a tensor");
  }
  std::string own;
  for (const auto& [name, value] : state.values) {
    own += text(name, " = ", std::visit([](const auto& held) { return text(held); }, value), "\n");
  }
  Index rank = 0;
  for (const std::optional<std::string>& theirs : job.all_gather(own)) {
    if (const auto difference = first_difference(text("trainer ", rank++), theirs.value_or(own), "this one", own)) {
      fail<JobError>(printable(*difference, 4096), "; give all trainers the same flags and data");
    }
  }
}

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
inline DataShare share_data(Job& job, bool drop_last = false) {
  std::uint64_t seed = detail::random_word(detail::next_random_call());
  const Job::Gathered seeds = job.all_gather({reinterpret_cast<const char*>(&seed), sizeof seed});
  const std::string& first = **std::ranges::find_if(seeds, [](const auto& each) { return each.has_value(); });
  if (first.size() != sizeof seed) detail::fail<JobError>("share_data: another trainer has made a different call");
  std::memcpy(&seed, first.data(), sizeof seed);
  if (job.size() == 1) return {std::nullopt, seed};

  data::Shard shard = job.shard(seed);
  shard.drop_last = drop_last;
  const std::uint64_t own_seed = seed + static_cast<std::uint64_t>(shard.rank);
  if (shard.rank > 0) manual_seed(own_seed);
  return {shard, own_seed};
}

}  // namespace dist
}  // namespace sampan
