// The bodies of io/weights/saved_categories.hpp.
#pragma once

#include <algorithm>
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

SAMPAN_BODY CategoriesPlan::CategoriesPlan(const io::SafetensorsReader& file, const std::string& prefix,
                                           const std::map<std::string, io::Categories*>& members, bool partial) {
  const ByteSource& source = ReaderAccess::source(file);
  const std::map<std::string, io::Categories> all = saved_categories(file, prefix);
  const auto unmatched = std::ranges::find_if(members, [&](const auto& own) { return !all.contains(own.first); });
  // A WeightMap renames only tensors. Where the whole model is loaded, the only set of each side is the same one.
  const bool is_the_only_set = !partial && all.size() == 1 && members.size() == 1;
  for (const auto& [name, saved] : all) {
    const auto member = is_the_only_set ? members.begin() : members.find(name);
    if (member == members.end()) {
      if (unmatched == members.end()) continue;
      if (!partial) {
        source.refuse("it has the categories ", in_quotes(name), ", but the model has ", in_quotes(unmatched->first),
                      "; give the members the file's names, or pass {.partial = true} to keep the model's categories");
      }
      unexpected_.push_back(name);
    } else if (const std::string conflict = member->second->conflict_with(saved); conflict.empty()) {
      changes_[member->second] = saved;
    } else if (partial) {
      conflicting_.push_back(name);
    } else {
      source.refuse(conflict);
    }
  }
}

SAMPAN_BODY io::LoadReport CategoriesPlan::apply(io::LoadReport report) const {
  for (const auto& [member, saved] : changes_) *member = saved;
  for (const std::string& name : unexpected_) report.unexpected.push_back(name);
  for (const std::string& name : conflicting_) report.mismatched.push_back({name, "one set of names", "another"});
  return report;
}

}  // namespace sampan::detail
