// The bodies of io/tables/csv_rows.hpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <sampan/io/tables/csv_rows.hpp>
#include <utility>

namespace sampan::detail {

SAMPAN_BODY CsvRows::CsvRows(std::shared_ptr<const CsvFile> file, double largest)
    : file_(std::move(file)), largest_(largest), table_(file_->path, file_->layout.delimiter()) {}

SAMPAN_BODY bool CsvRows::next(std::vector<double>& values) {
  const io::CsvOptions& options = file_->options;
  while (has_ahead(1)) {
    row_ = std::move(ahead_.front());
    ahead_.pop_front();
    std::string fault = parse();
    if (std::string summary = options.keep_summaries ? "" : summary_fault(); !summary.empty()) {
      fault = std::move(summary);
      section_ = {};
    }
    if (fault.empty()) {
      ++samples_;
      all_.add(numbers_);
      section_.add(numbers_);
      values.clear();
      for (const std::optional<double>& number : numbers_) {
        values.push_back(number.value_or(options.missing.value_or(0)));
      }
      return true;
    }
    if (!options.skip_bad_lines) table_.lines().refuse_at(row_.line, fault);
    ++skipped_;
  }
  return false;
}

SAMPAN_BODY bool CsvRows::has_ahead(std::size_t rows) {
  for (TableRow row; ahead_.size() < rows && table_.next(row);) {
    if (file_->layout.is_data(row)) ahead_.push_back(std::exchange(row, {}));
  }
  return ahead_.size() >= rows;
}

SAMPAN_BODY std::string CsvRows::parse() {
  const CsvLayout& layout = file_->layout;
  numbers_.assign(layout.columns().size(), std::nullopt);
  if (std::ssize(row_.cells) < layout.width() || row_.width() > layout.width()) {
    return text("it has ", row_.width(), " cells, but the table has ", layout.width(), " columns");
  }
  for (const std::size_t place : layout.blank_columns()) {
    if (row_.cells[place].empty()) continue;
    table_.lines().refuse_at(row_.line, "column ", place + 1, " has ", in_quotes(row_.cells[place]),
                             ", but no name; name it, or add \"", place + 1, "\" to ignore");
  }
  std::string first_fault;
  for (std::size_t i = 0; i < numbers_.size(); ++i) {
    std::string fault = parse_cell(layout.columns()[i], numbers_[i]);
    if (first_fault.empty()) first_fault = std::move(fault);
  }
  return first_fault;
}

SAMPAN_BODY std::string CsvRows::parse_cell(std::size_t place, std::optional<double>& value) const {
  const CsvLayout& layout = file_->layout;
  const std::string& cell = row_.cells[place];
  const auto fault = [&](const char* what) {
    return text("column ", in_quotes(layout.name(place)), " has ", in_quotes(cell), what);
  };
  value = written_number(cell, layout.decimal().value_or('.'));
  // Spreadsheets that group thousands with points divide their cells with neither commas nor spaces.
  const char* const doubtful_marks = layout.delimiter() == ',' || layout.delimiter() == ' ' ? "," : ".,";
  if (!layout.decimal() && cell.find_first_of(doubtful_marks) != std::string::npos) {
    const std::optional<double> with_comma = written_number(cell, ',');
    if (value && with_comma) {
      table_.lines().refuse_at(row_.line, fault(", where the mark may be a decimal or a thousands one; set decimal"));
    }
    if (with_comma) value = with_comma;
  }
  // Between commas, "5 200" is likelier to be the middle of "1,5 200,5" than a thousand.
  if (layout.delimiter() == ',' && cell.find(' ') != std::string::npos && !cell.ends_with('%')) value.reset();
  if (!value && !is_missing_value(cell)) return fault(", which is no number; list a column of text in ignore");
  if (!value && !file_->options.missing) return fault(", a missing value; set missing, or skip_bad_lines");
  if (value && std::abs(*value) > largest_) return fault(", which is too large for float");
  return {};
}

SAMPAN_BODY std::string CsvRows::summary_fault() {
  constexpr std::size_t longest_footer = 8;
  const auto fault = [](const std::string& what) {
    return what + ", and no sample; remove it, or set skip_bad_lines to pass over it or keep_summaries to keep it";
  };
  const auto label_in = [](const TableRow& row) {
    return static_cast<std::size_t>(std::ranges::find_if(row.cells, is_summary_label) - row.cells.begin());
  };
  if (!has_ahead(1) && all_.are_totalled_by(numbers_)) return fault("the last row is a total");
  const std::size_t place = label_in(row_);
  if (place == row_.cells.size()) return {};

  // Amid the table a label alone is likelier to be a name, as in "Total Recall".
  const bool is_in_footer = !has_ahead(longest_footer) && std::ranges::all_of(ahead_, [&](const TableRow& below) {
    return label_in(below) < below.cells.size() || 2 * below.filled() <= file_->layout.width();
  });
  const bool is_at_edge = is_in_footer || samples_ == 0;
  // Among the many rows of a category such as "Average", one is bound to be near the means.
  const bool is_category = sample_labels_.contains(row_.cells[place]);
  const auto is_summed_up = [&](const ColumnSums& rows) { return rows.are_summed_up_by(numbers_, !is_category); };
  if ((!is_category && is_at_edge && is_only_use_of(place)) || is_summed_up(all_) || is_summed_up(section_)) {
    return fault(ahead_.empty() ? text("the last row is a total or a summary, ", in_quotes(row_.cells[place]))
                                : text("the row ", in_quotes(row_.cells[place]), " is a total or a summary"));
  }
  if (sample_labels_.size() < sampled_rows) sample_labels_.insert(row_.cells[place]);
  return {};
}

// A word that comes again in its column, such as a rating of "Average", is a category.
SAMPAN_BODY bool CsvRows::is_only_use_of(std::size_t place) {
  has_ahead(sampled_rows);
  return std::ranges::none_of(ahead_, [&](const TableRow& below) {
    return place < below.cells.size() && below.cells[place] == row_.cells[place];
  });
}

}  // namespace sampan::detail
