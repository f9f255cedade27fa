// The bodies of io/tables/categories.hpp.
#pragma once

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/io/tables/categories.hpp>
#include <set>
#include <utility>

namespace sampan::io {

SAMPAN_BODY Categories::Categories(Columns columns, std::vector<std::string> features)
    : columns_(std::move(columns)), features_(std::move(features)) {
  if (!std::ranges::all_of(features_, detail::is_utf8))
    detail::fail<ValueError>("Categories: the features need names in UTF-8");
  for (const auto& [column, names] : columns_) {
    const std::set<std::string_view> distinct(names.begin(), names.end());
    if (names.empty() || distinct.size() < names.size() || !detail::is_utf8(column) ||
        !std::ranges::all_of(names, detail::is_utf8)) {
      detail::fail<ValueError>("Categories: column ", detail::in_quotes(column), " needs distinct names in UTF-8");
    }
  }
}

SAMPAN_BODY const std::vector<std::string>* Categories::find(const std::string& column) const {
  if (const auto exact = columns_.find(column); exact != columns_.end()) return &exact->second;
  const std::string wanted = detail::lowercased(column);
  for (const auto& [own, names] : columns_) {
    if (detail::lowercased(own) == wanted) return &names;
  }
  return nullptr;
}

SAMPAN_BODY const std::vector<std::string>& Categories::operator[](const std::string& column) const {
  const std::vector<std::string>* const names = find(column);
  if (names == nullptr) detail::fail<ValueError>("Categories: ", detail::in_quotes(column), " is no column of words");
  return *names;
}

SAMPAN_BODY void Categories::save_state(StateWriter& writer) const { writer.text("categories", to_json()); }

SAMPAN_BODY void Categories::load_state(StateReader& reader) {
  if (!reader.has("categories")) return;
  const Categories saved = from_json(reader.text("categories"));
  if (const std::string conflict = conflict_with(saved); !conflict.empty()) detail::fail<IoError>(conflict);
  reader.on_commit([this, saved] { *this = saved; });
}

SAMPAN_BODY std::string Categories::to_json() const {
  return nlohmann::json{{"format", 1}, {"columns", columns_}, {"features", features_}}.dump();
}

SAMPAN_BODY Categories Categories::from_json(std::string_view json) {
  try {
    const nlohmann::json parsed = nlohmann::json::parse(json);
    if (parsed.at("format") != 1) detail::fail<IoError>("its categories are in a format that needs a newer Sampan");
    return Categories(parsed.at("columns").get<Columns>(), parsed.value("features", std::vector<std::string>()));
  } catch (const nlohmann::json::exception& error) {
    detail::fail<IoError>("its categories are damaged: ", detail::printable(error.what()));
  } catch (const ValueError& error) {
    detail::fail<IoError>("its categories are damaged: ", error.what());
  }
}

SAMPAN_BODY std::string Categories::conflict_with(const Categories& saved) const {
  if (*this == Categories()) return {};
  using Names = std::vector<std::string>;
  const auto difference = [](const std::string& list, const Names& ours, const Names& theirs,
                             const auto& spelling) -> std::string {
    const auto [own, other] = std::ranges::mismatch(ours, theirs, {}, spelling, spelling);
    if (own == ours.end() && other == theirs.end()) return {};
    return detail::text("number ", own - ours.begin(), " of ", list, " is ",
                        other == theirs.end() ? "absent" : detail::in_quotes(*other), " in the file, but ",
                        own == ours.end() ? "absent" : detail::in_quotes(*own),
                        " in the model; read the table with {.known = io::load_categories(file)}");
  };
  const Names none;
  for (const Categories* const side : {this, &saved}) {
    for (const auto& entry : side->columns_) {
      const std::string& column = entry.first;
      const auto& ours = find(column) != nullptr ? (*this)[column] : none;
      const auto& theirs = saved.find(column) != nullptr ? saved[column] : none;
      if (ours != theirs) return difference("column " + detail::in_quotes(column), ours, theirs, std::identity());
    }
  }
  if (features_.empty() || saved.features_.empty()) return {};
  return difference("the features", features_, saved.features_, detail::lowercased);
}

}  // namespace sampan::io
