// The bodies of core/wildcards.hpp.
#pragma once

#include <sampan/core/wildcards.hpp>

namespace sampan::detail {

SAMPAN_BODY std::optional<std::vector<std::string>> wildcards_of(std::string_view pattern, std::string_view name) {
  std::vector<std::string> taken;
  std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name ? std::optional(taken) : std::nullopt;
  if (!name.starts_with(pattern.substr(0, star))) return std::nullopt;
  name.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  while ((star = pattern.find('*')) != std::string_view::npos) {
    const std::size_t found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return std::nullopt;
    taken.emplace_back(name.substr(0, found));
    name.remove_prefix(found + star);
    pattern.remove_prefix(star + 1);
  }
  if (!name.ends_with(pattern)) return std::nullopt;
  taken.emplace_back(name.substr(0, name.size() - pattern.size()));
  return taken;
}

SAMPAN_BODY std::string with_wildcards(std::string_view pattern, const std::vector<std::string>& taken) {
  std::string name;
  auto next = taken.begin();
  for (const char letter : pattern) name += letter == '*' ? *next++ : std::string(1, letter);
  return name;
}

SAMPAN_BODY bool matches_pattern(std::string_view name, std::string_view pattern) {
  return wildcards_of(pattern, name).has_value();
}

}  // namespace sampan::detail
