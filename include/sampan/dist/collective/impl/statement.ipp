// The bodies of dist/collective/statement.hpp.
#pragma once

#include <sampan/dist/collective/statement.hpp>

namespace sampan::detail {

SAMPAN_BODY std::string Statement::encoded() const {
  std::string bytes;
  const auto put = [&](const void* data, std::size_t size) {
    if (size > 0) bytes.append(static_cast<const char*>(data), size);
  };
  for_each_field(
      *this, [&](const auto& value) { put(&value, sizeof value); },
      [&]<class T>(const std::vector<T>& list) {
        const std::uint64_t count = list.size();
        put(&count, sizeof count);
        put(list.data(), count * sizeof(T));
      });
  return bytes;
}

SAMPAN_BODY Statement Statement::decoded(std::string_view bytes) {
  const auto require = [&](std::uint64_t count, std::size_t size) {
    if (count > bytes.size() / size) report_garbled();
  };
  const auto take = [&](void* data, std::size_t size) {
    require(size, 1);
    if (size > 0) std::memcpy(data, bytes.data(), size);
    bytes.remove_prefix(size);
  };
  Statement statement;
  for_each_field(
      statement, [&](auto& value) { take(&value, sizeof value); },
      [&]<class T>(std::vector<T>& list) {
        std::uint64_t count = 0;
        take(&count, sizeof count);
        require(count, sizeof(T));
        list.resize(count);
        take(list.data(), count * sizeof(T));
      });
  if (!bytes.empty() || statement.intent > Intent::finish) report_garbled();
  return statement;
}

SAMPAN_BODY std::string Statement::to_string() const {
  if (intent == Intent::step) return text("steps optimizer ", subject + 1, " of those attached");
  if (intent == Intent::attach) return "calls attach";
  return intent == Intent::finish ? "has finished" : "calls all_gather, barrier or sum";
}

SAMPAN_BODY void Statement::report_garbled() {
  fail<JobError>("job: another rank's message makes no sense here; run one build of the program on all ranks");
}

SAMPAN_BODY std::size_t leader_of(const Statements& all, Intent intent) {
  std::size_t leader = all.size();
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].intent != intent) continue;
    if (all[rank].contribution.samples > 0) return rank;
    leader = std::min(leader, rank);
  }
  return leader;
}

}  // namespace sampan::detail
