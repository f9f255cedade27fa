// The bodies of dist/job.hpp.
#pragma once

#include <sampan/dist/job.hpp>

namespace sampan::dist {

SAMPAN_BODY data::Shard Job::shard(std::uint64_t seed) const {
  data::Shard own = data_place();
  own.seed = seed;
  return own;
}

SAMPAN_BODY double Job::sum(double value) {
  double total = 0;
  for (const auto& bytes : all_gather({reinterpret_cast<const char*>(&value), sizeof value})) {
    if (!bytes) continue;
    if (bytes->size() != sizeof value) detail::fail<JobError>("sum: another trainer has made a different call");
    double each = 0;
    std::memcpy(&each, bytes->data(), sizeof each);
    total += each;
  }
  return total;
}

SAMPAN_BODY Job::TableScope::~TableScope() { detail::thread_context().table_store = previous; }

}  // namespace sampan::dist
