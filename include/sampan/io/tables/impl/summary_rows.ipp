// The bodies of io/tables/summary_rows.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/io/tables/summary_rows.hpp>

namespace sampan::detail {

SAMPAN_BODY bool is_summary_label(std::string_view cell) {
  constexpr std::size_t longest = 60;
  constexpr std::string_view marks = " :.*=-()";
  if (cell.size() > longest || std::ranges::none_of(cell, [](char each) { return each >= 'A'; })) return false;
  const std::size_t first = cell.find_first_not_of(marks);
  const std::string label = lowercased(cell.substr(first, cell.find_last_not_of(marks) + 1 - first));
  constexpr std::array<std::string_view, 9> alone{"all", "overall", "min",     "max",    "count",
                                                  "std", "summary", "minimum", "maximum"};
  constexpr std::array<std::string_view, 9> anywhere{"total",    "totals", "subtotal", "sum",   "average",
                                                     "averages", "avg",    "mean",     "median"};
  const std::string_view first_word = std::string_view(label).substr(0, label.find_first_of(marks));
  const std::string_view last_word = std::string_view(label).substr(label.find_last_of(marks) + 1);
  return std::ranges::count(alone, label) + std::ranges::count(anywhere, first_word) +
             std::ranges::count(anywhere, last_word) >
         0;
}

SAMPAN_BODY void ColumnSums::add(Row row) {
  columns_.resize(row.size());
  for (std::size_t i = 0; i < row.size(); ++i) {
    const std::optional<double>& value = row[i];
    if (!value) continue;
    Column& column = columns_[i];
    column.sum += *value;
    ++column.values;
    column.nonzero += static_cast<Index>(*value != 0);
  }
}

SAMPAN_BODY bool ColumnSums::are_summed_up_by(Row row, bool or_means) const {
  bool compared = false;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const Column& column = columns_[i];
    const std::optional<double>& value = row[i];
    if (!value || column.values < 2) continue;
    const auto is_near = [given = *value](double exact) { return std::abs(given - exact) <= 0.005 * std::abs(exact); };
    const bool is_mean = or_means && is_near(column.sum / static_cast<double>(column.values));
    if (!is_mean && !is_near(column.sum)) return false;
    compared = compared || column.nonzero >= 2;
  }
  return compared;
}

SAMPAN_BODY bool ColumnSums::are_totalled_by(Row row) const {
  Index terms = 0;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const std::optional<double>& value = row[i];
    if (!value) continue;
    if (std::abs(*value - columns_[i].sum) > 1e-9 * std::abs(*value)) return false;
    if (columns_[i].nonzero >= 2 && *value != 0) terms += columns_[i].nonzero;
  }
  return terms >= 4;
}

}  // namespace sampan::detail
