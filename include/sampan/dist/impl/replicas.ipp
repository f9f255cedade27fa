// The bodies of dist/replicas.hpp.
#pragma once

#include <sampan/dist/replicas.hpp>

namespace sampan::dist {

SAMPAN_BODY Index replicas_from_environment() {
  const char* const variable = std::getenv("CPU_NUM");  // NOLINT(concurrency-mt-unsafe)
  std::string_view given = variable != nullptr ? variable : "";
  given.remove_prefix(std::min(given.size(), given.find_first_not_of(" \t\r")));
  given = given.substr(0, given.find_last_not_of(" \t\r") + 1);
  if (given.empty()) return 1;
  Index count = 0;
  const char* const end = given.data() + given.size();
  if (std::from_chars(given.data(), end, count).ptr != end || count < 1 || count > detail::most_replicas) {
    detail::fail<ValueError>("CPU_NUM must be a whole number from 1 to ", detail::most_replicas, ", but it is '", given,
                             "'");
  }
  return count;
}

}  // namespace sampan::dist
