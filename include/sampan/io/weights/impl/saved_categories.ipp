// The bodies of io/weights/saved_categories.hpp.
#pragma once

#include <optional>
#include <sampan/io/checkpoint/format.hpp>
#include <sampan/io/weights/saved_categories.hpp>
#include <string_view>
#include <utility>
#include <variant>

namespace sampan::detail {

// The key is the one that a checkpoint gives to the member's state, less the model's prefix.
SAMPAN_BODY io::Metadata with_categories(io::Metadata metadata,
                                         const std::map<std::string, const io::Categories*>& members) {
  for (const auto& [name, member] : members) metadata[text("state/", name, ".categories")] = member->to_json();
  return metadata;
}

SAMPAN_BODY std::map<std::string, io::Categories> saved_categories(const io::SafetensorsReader& file,
                                                                   const std::string& prefix) {
  const std::string start = prefix + "state/";
  constexpr std::string_view end = ".categories";
  std::map<std::string, io::Categories> saved;
  for (const auto& [key, stored] : file.metadata()) {
    if (!key.starts_with(start) || !key.ends_with(end)) continue;
    const std::optional<SavedValue> value = prefix.empty() ? SavedValue(stored) : checkpoint::decode(stored);
    if (!value || !std::holds_alternative<std::string>(*value)) continue;
    try {
      saved[key.substr(start.size(), key.size() - start.size() - end.size())] =
          io::Categories::from_json(std::get<std::string>(*value));
    } catch (const IoError& error) {
      ReaderAccess::source(file).refuse(error.what());
    }
  }
  return saved;
}

SAMPAN_BODY std::map<io::Categories*, io::Categories> categories_to_load(
    const io::SafetensorsReader& file, const std::string& prefix, const std::map<std::string, io::Categories*>& members,
    bool partial) {
  std::map<io::Categories*, io::Categories> changes;
  for (auto& [name, saved] : saved_categories(file, prefix)) {
    const auto member = members.find(name);
    if (member == members.end()) continue;
    const std::string conflict = member->second->conflict_with(saved);
    if (conflict.empty()) {
      changes[member->second] = std::move(saved);
    } else if (!partial) {
      ReaderAccess::source(file).refuse(conflict);
    }
  }
  return changes;
}

}  // namespace sampan::detail
