// The bodies of io/checkpoint/fixed_settings.hpp.
#pragma once

#include <sampan/io/checkpoint/fixed_settings.hpp>

namespace sampan::io {

SAMPAN_BODY void FixedSettings::save_state(StateWriter& writer) const {
  for (const auto& [name, value] : values) writer.text(name, value);
}

SAMPAN_BODY void FixedSettings::load_state(StateReader& reader) const {
  std::string changes;
  for (const auto& [name, value] : values) {
    const std::string saved = reader.text(name);
    if (saved != value)
      changes += detail::text(changes.empty() ? "" : "; ", name, " was ", saved, ", but is now ", value);
  }
  if (!changes.empty()) throw IoError(changes);
}

}  // namespace sampan::io
