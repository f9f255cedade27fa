// The bodies of io/tables/csv_file.hpp.
#pragma once

#include <map>
#include <sampan/io/tables/csv_file.hpp>
#include <sampan/io/tables/spelling.hpp>
#include <utility>

namespace sampan::detail {

SAMPAN_BODY CsvFile::CsvFile(std::filesystem::path path, io::CsvOptions options, NumberRange range)
    : path_(std::move(path)),
      options_(std::move(options)),
      layout_(path_, options_),
      range_(range),
      categories_(options_.known ? *options_.known : learn_categories()),
      codes_(layout_.columns().size()) {
  for (std::size_t column = 0; column < codes_.size(); ++column) {
    const std::size_t place = layout_.columns()[column];
    const bool is_feature = layout_.is_feature(column);
    const auto* const names = layout_.has_words(column) ? categories_.find(layout_.label(place)) : nullptr;
    if (names == nullptr || !is_feature || !options_.one_hot) {
      (is_feature ? feature_names_ : target_names_).push_back(layout_.name(place));
    }
    if (names == nullptr) continue;
    for (const std::string& name : *names) {
      codes_[column].emplace(name, std::ssize(codes_[column]));
      if (is_feature && options_.one_hot) feature_names_.push_back(layout_.label(place) + '=' + name);
    }
  }
}

// Sorted, so that the numbers do not depend on the order of the rows.
SAMPAN_BODY io::Categories CsvFile::learn_categories() const {
  constexpr Index most_names = 1'000'000;
  constexpr std::size_t most_bytes = std::size_t{32} << 20;
  std::map<std::string, WordIndex> first_lines;
  std::vector<std::pair<std::size_t, WordIndex*>> columns;
  for (std::size_t column = 0; column < layout_.columns().size(); ++column) {
    if (layout_.has_words(column)) columns.emplace_back(column, &first_lines[layout_.label(layout_.columns()[column])]);
  }
  if (columns.empty()) return io::Categories({}, layout_.feature_labels());
  CsvRows rows(path_, options_, layout_, range_, nullptr);
  Index names = 0;
  std::size_t bytes = 0;
  while (rows.next()) {
    for (const auto& [column, seen] : columns) {
      const std::optional<std::string>& word = rows.word(column);
      if (!word || !seen->try_emplace(*word, rows.line()).second) continue;
      bytes += word->size();
      if (++names <= most_names && bytes <= most_bytes) continue;
      const auto largest =
          std::ranges::max_element(first_lines, {}, [](const auto& each) { return each.second.size(); });
      layout_.refuse("line ", rows.line(), ": a table can have ", most_names, " categories, of ", most_bytes >> 20,
                     " MiB in all; list column ", in_quotes(largest->first), " in ignore");
    }
  }
  for (const auto& [column, seen] : columns) {
    if (!layout_.is_listed(column)) check_names(layout_.label(layout_.columns()[column]), *seen, rows.samples());
  }
  io::Categories::Columns sorted;
  for (const auto& [column, seen] : first_lines) {
    for (const auto& entry : seen) sorted[column].push_back(entry.first);
  }
  return io::Categories(std::move(sorted), layout_.feature_labels());
}

SAMPAN_BODY void CsvFile::check_names(const std::string& column, const WordIndex& first_lines, Index rows) const {
  constexpr Index fewest_rows = 20;
  if (rows >= fewest_rows && 2 * std::ssize(first_lines) > rows) {
    layout_.refuse("column ", in_quotes(column), " has ", first_lines.size(), " different texts in ", rows,
                   " rows, as names, ids or dates do; list it in ignore, or in categories if they are classes");
  }
  std::map<std::u32string, const std::string*> spellings;
  for (const auto& [name, line] : first_lines) {
    const auto [other, is_new] = spellings.emplace(loosely_spelt(name), &name);
    if (is_new || is_missing_value(name)) continue;
    layout_.refuse("line ", std::max(line, first_lines.at(*other->second)), ": column ", in_quotes(column),
                   " has both ", in_quotes(*other->second), " and ", in_quotes(name), ", which differs only in ",
                   spelling_difference(*other->second, name),
                   "; join them with aliases, or list the column in categories if they are two classes");
  }
}

}  // namespace sampan::detail
