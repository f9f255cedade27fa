// The bodies of io/weights/hidden_settings.hpp.
#pragma once

#include <algorithm>
#include <sampan/io/checkpoint/format.hpp>
#include <sampan/io/weights/hidden_settings.hpp>
#include <string>
#include <variant>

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

inline std::string checkpoint_setting_name(std::string_view key) { return text("setting/", key); }

inline std::string setting_mismatch(const HiddenSetting& setting, const std::string& recorded) {
  return text("its ", setting.key, " is ", printable(recorded), ", but the model's is ", setting.value, "; ",
              setting.remedy);
}

SAMPAN_BODY std::optional<std::string> recorded_setting(const io::SafetensorsReader& file, const std::string& prefix,
                                                        std::string_view key) {
  const auto found = file.metadata().find(prefix.empty() ? std::string(key) : prefix + checkpoint_setting_name(key));
  if (found == file.metadata().end()) return {};
  const std::optional<SavedValue> value = prefix.empty() ? std::nullopt : checkpoint::decode(found->second);
  return value && std::holds_alternative<std::string>(*value) ? std::get<std::string>(*value) : found->second;
}

SAMPAN_BODY void check_hidden_settings(const io::SafetensorsReader& file, const std::string& prefix,
                                       const std::vector<HiddenSetting>& settings) {
  const ByteSource& source = ReaderAccess::source(file);
  const io::Metadata own = with_hidden_settings({}, settings);
  for (const HiddenSetting& setting : settings) {
    if (setting.is_stated) continue;
    if (const std::optional<std::string> recorded = recorded_setting(file, prefix, setting.key)) {
      if (*recorded != own.at(std::string(setting.key))) source.refuse(setting_mismatch(setting, *recorded));
    } else if (file.find(std::string(setting.foreign_tensor)) != nullptr) {
      source.refuse("it does not record its ", setting.key, "; ", setting.remedy);
    }
  }
}

SAMPAN_BODY void transfer_hidden_settings(StateWriter& writer, const std::vector<HiddenSetting>& settings) {
  for (const auto& [key, values] : with_hidden_settings({}, settings))
    writer.text(checkpoint_setting_name(key), values);
}

SAMPAN_BODY void transfer_hidden_settings(StateReader& reader, const std::vector<HiddenSetting>& settings) {
  for (const auto& [key, values] : with_hidden_settings({}, settings)) {
    if (!reader.has(checkpoint_setting_name(key))) continue;
    const std::string recorded = reader.text(checkpoint_setting_name(key));
    for (const HiddenSetting& setting : settings) {
      if (setting.key == key && !setting.is_stated && recorded != values) {
        fail<IoError>(setting_mismatch(setting, recorded));
      }
    }
  }
}

}  // namespace sampan::detail
