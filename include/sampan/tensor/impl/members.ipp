// The bodies of tensor/members.hpp.
#pragma once

#include <sampan/tensor/members.hpp>

namespace sampan::detail {

/// The name at `position` in a list such as "a, b_". Without a list, members are numbered.
inline std::string member_name(std::string_view names, std::size_t position) {
  if (names.empty()) return text(position);
  for (; position > 0; --position) names.remove_prefix(names.find(',') + 1);
  names = names.substr(0, names.find(','));
  names.remove_prefix(names.find_first_not_of(' '));
  names = names.substr(0, names.find_last_not_of(' ') + 1);
  if (names.size() > 1 && names.back() == '_') names.remove_suffix(1);
  return std::string(names);
}

SAMPAN_BODY std::string child_path(const std::string& path, std::string_view names, std::size_t position) {
  return text(path, path.empty() ? "" : ".", member_name(names, position));
}

}  // namespace sampan::detail
