// Settings that must not change between a run and its resumption.
#pragma once

#include <map>
#include <sampan/tensor/saved_state.hpp>
#include <string>
#include <string_view>

namespace sampan::io {

/// `io::FixedSettings settings{{{"the optimizer", "adam"}}};` A checkpoint that was saved with other values is refused,
/// with an IoError such as "the optimizer was sgd, but is now adam".
struct FixedSettings {
  static constexpr std::string_view checkpoint_name = "settings";

  void save_state(StateWriter& writer) const;
  void load_state(StateReader& reader) const;

  /// By the names that a message gives them.
  std::map<std::string, std::string> values;
};

}  // namespace sampan::io

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/checkpoint/impl/fixed_settings.ipp>
#endif
