// A module's choice that its weights depend on, though their names and shapes do not show it.
#pragma once

#include <sampan/tensor/members.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::detail {

/// A module gives one from `sampan_hidden_setting()`. Files of weights record it, so that a model for which the program
/// has not made the choice can refuse weights that may need another.
struct HiddenSetting {
  std::string_view key;  ///< in a file's metadata
  std::string_view value;
  bool is_stated;
  /// A file that records nothing is in doubt if it has a tensor of this name, as other libraries' files do.
  std::string_view foreign_tensor;
  std::string_view remedy;
};

template <Module M>
std::vector<HiddenSetting> collect_hidden_settings(const M& module) {
  std::vector<HiddenSetting> settings;
  detail::visit(module, [&](const std::string& /*name*/, [[maybe_unused]] const auto& part) {
    if constexpr (requires { part.sampan_hidden_setting(); }) settings.push_back(part.sampan_hidden_setting());
  });
  return settings;
}

}  // namespace sampan::detail
