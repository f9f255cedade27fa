// The bodies of dist/agreement.hpp.
#pragma once

#include <sampan/dist/agreement.hpp>

namespace sampan::detail {

SAMPAN_BODY void require_same_values(dist::Job& job, const SavedState& state) {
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

}  // namespace sampan::detail

namespace sampan::dist {

SAMPAN_BODY DataShare share_data(Job& job, bool drop_last) {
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

}  // namespace sampan::dist
