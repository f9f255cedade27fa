// The bodies of io/tables/categories.hpp.
#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/io/tables/categories.hpp>
#include <set>
#include <utility>

namespace sampan::io {

SAMPAN_BODY Categories::Categories(Columns columns) : columns_(std::move(columns)) {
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
  return nlohmann::json{{"format", 1}, {"columns", columns_}}.dump();
}

SAMPAN_BODY Categories Categories::from_json(std::string_view json) {
  try {
    const nlohmann::json parsed = nlohmann::json::parse(json);
    if (parsed.at("format") != 1) detail::fail<IoError>("its categories are in a format that needs a newer Sampan");
    return Categories(parsed.at("columns").get<Columns>());
  } catch (const nlohmann::json::exception& error) {
    detail::fail<IoError>("its categories are damaged: ", detail::printable(error.what()));
  } catch (const ValueError& error) {
    detail::fail<IoError>("its categories are damaged: ", error.what());
  }
}

SAMPAN_BODY std::string Categories::conflict_with(const Categories& saved) const {
  if (columns_.empty()) return {};
  const std::vector<std::string> none;
  for (const Categories* const side : {this, &saved}) {
    for (const auto& entry : side->columns_) {
      const std::string& column = entry.first;
      const auto& ours = find(column) != nullptr ? (*this)[column] : none;
      const auto& theirs = saved.find(column) != nullptr ? saved[column] : none;
      if (ours == theirs) continue;
      const auto [own, other] = std::ranges::mismatch(ours, theirs);
      return detail::text("number ", own - ours.begin(), " of column ", detail::in_quotes(column), " is ",
                          other == theirs.end() ? "absent" : detail::in_quotes(*other), " in the file, but ",
                          own == ours.end() ? "absent" : detail::in_quotes(*own),
                          " in the model; read the table with {.known = io::load_categories(file)}");
    }
  }
  return {};
}

}  // namespace sampan::io
