// The bodies of dist/signature.hpp.
#pragma once

#include <sampan/dist/signature.hpp>

namespace sampan::detail {

SAMPAN_BODY std::string model_signature(const std::vector<StateEntry>& entries) {
  std::string lines;
  for (const StateEntry& entry : entries) {
    lines += text(entry.is_parameter ? "the parameter '" : "the buffer '", entry.name, "' of ",
                  name_of(entry.array.dtype()), " ", entry.array.dims(), "\n");
  }
  return lines;
}

SAMPAN_BODY std::optional<std::string> first_difference(std::string_view name, std::string_view signature,
                                                        std::string_view other_name, std::string_view other) {
  const auto next_line = [](std::string_view& lines) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(lines.size(), line.size() + 1));
    return line.empty() ? "nothing more" : line;
  };
  while (!signature.empty() || !other.empty()) {
    const std::string_view own = next_line(signature);
    const std::string_view theirs = next_line(other);
    if (own != theirs) return text(name, " has ", own, ", where ", other_name, " has ", theirs);
  }
  return std::nullopt;
}

}  // namespace sampan::detail
