// The bodies of io/weights/hidden_settings.hpp.
#pragma once

#include <algorithm>
#include <sampan/io/weights/hidden_settings.hpp>
#include <string>

namespace sampan::detail {

SAMPAN_BODY io::Metadata with_hidden_settings(io::Metadata metadata, const std::vector<HiddenSetting>& settings) {
  io::Metadata recorded;
  for (const HiddenSetting& setting : settings) {
    std::string& values = recorded[std::string(setting.key)];
    const auto differs = [&](const HiddenSetting& other) {
      return other.key == setting.key && other.value != setting.value;
    };
    if (!values.empty() && std::ranges::none_of(settings, differs)) continue;
    values += text(values.empty() ? "" : ", ", setting.value);
  }
  for (const auto& [key, values] : recorded) metadata[key] = values;
  return metadata;
}

SAMPAN_BODY void check_hidden_settings(const io::SafetensorsReader& file, const std::vector<HiddenSetting>& settings) {
  const ByteSource& source = ReaderAccess::source(file);
  const io::Metadata own = with_hidden_settings({}, settings);
  for (const HiddenSetting& setting : settings) {
    if (setting.is_stated) continue;
    const std::string key(setting.key);
    if (const auto recorded = file.metadata().find(key); recorded != file.metadata().end()) {
      if (recorded->second == own.at(key)) continue;
      source.refuse("its ", key, " is ", printable(recorded->second), ", but the model's is ", setting.value, "; ",
                    setting.remedy);
    }
    if (file.find(std::string(setting.foreign_tensor)) != nullptr) {
      source.refuse("it does not record its ", key, "; ", setting.remedy);
    }
  }
}

}  // namespace sampan::detail
