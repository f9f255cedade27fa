// The bodies of io/tables/csv_rows.hpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <sampan/io/tables/csv_rows.hpp>
#include <sampan/io/tables/plain_number.hpp>
#include <sampan/io/tables/spelling.hpp>
#include <utility>

namespace sampan::detail {

SAMPAN_BODY CsvRows::CsvRows(const std::filesystem::path& path, const io::CsvOptions& options, const CsvLayout& layout,
                             NumberRange range, const std::vector<WordIndex>* codes)
    : options_(&options),
      layout_(&layout),
      range_(range),
      codes_(codes),
      table_(path, layout.delimiter(), options.encoding),
      column_at_(static_cast<std::size_t>(layout.width()), ignored),
      numbers_(layout.columns().size()),
      words_(numbers_.size()),
      values_(numbers_.size()) {
  const char delimiter = layout.delimiter();
  // Spreadsheets that group thousands with points divide their cells with neither commas nor spaces.
  plain_mark_ = layout.decimal().value_or(delimiter == ',' || delimiter == ' ' ? '.' : '\0');
  if (plain_mark_ == delimiter) plain_mark_ = '\0';
  bool is_ordinary = std::string_view("\t;|, ").find(delimiter) != std::string_view::npos;
  for (const std::size_t place : layout.blank_columns()) column_at_[place] = unnamed;
  for (std::size_t column = 0; column < numbers_.size(); ++column) {
    const bool is_read_twice = std::exchange(column_at_[layout.columns()[column]], static_cast<Index>(column)) >= 0;
    is_ordinary = is_ordinary && !is_read_twice;
    has_words_ = has_words_ || layout.has_words(column);
  }
  if (!is_ordinary) column_at_.clear();
  for (const Index column : column_at_) {
    number_at_.push_back(column >= 0 && !layout.has_words(static_cast<std::size_t>(column)) ? column : ignored);
  }
}

SAMPAN_BODY bool CsvRows::next() {
  while (true) {
    if (ahead_.empty() && last_gap_.rows == 0) {
      const std::optional<std::string_view> line = table_.next_line();
      if (!line) return false;
      row_.line = table_.lines().number();
      if (parse_in_place(*line)) break;
      enqueue(*line);
    }
    const bool is_at_end = !has_ahead(1);
    if (Gap& gap = is_at_end ? last_gap_ : ahead_.front().before; gap.rows > 0) {
      if (!take_from(gap, is_at_end)) continue;
    } else if (is_at_end) {
      return false;
    } else {
      row_ = std::move(ahead_.front().row);
      ahead_.pop_front();
    }
    Fault fault = parse();
    if (std::string summary = options_->keep_summaries ? "" : summary_fault(); !summary.empty()) {
      fault = {std::move(summary)};
      section_.emplace();
    }
    if (fault.what.empty()) break;
    if (!options_->skip_bad_lines || !fault.can_skip) table_.lines().refuse_at(row_.line, fault.what);
    ++skipped_;
  }
  accept();
  return true;
}

SAMPAN_BODY void CsvRows::accept() {
  ++samples_;
  missing_ += missing_in_row_;
  all_.add(numbers_);
  if (section_) section_->add(numbers_);
  const double filler = options_->missing.value_or(0);
  if (!has_words_ || codes_ == nullptr) {
    std::ranges::transform(numbers_, values_.begin(), [filler](const auto& number) { return number.value_or(filler); });
    return;
  }
  values_.clear();
  for (std::size_t column = 0; column < numbers_.size(); ++column) {
    const std::optional<std::string>& word = words_[column];
    const WordIndex& codes = (*codes_)[column];
    if (!word) {
      values_.push_back(numbers_[column].value_or(filler));
    } else if (options_->one_hot && layout_->is_feature(column)) {
      values_.resize(values_.size() + codes.size());
      *(values_.end() - std::ssize(codes) + codes.at(*word)) = 1;
    } else {
      values_.push_back(static_cast<double>(codes.at(*word)));
    }
  }
}

SAMPAN_BODY bool CsvRows::is_in_range(double value) const {
  // Beyond these, not every whole number has a value of its own.
  const double size = std::abs(value);
  return size < 0x1p24 || (size < 0x1p53 && (range_ == NumberRange::of_double || size != std::floor(size)));
}

SAMPAN_BODY bool CsvRows::parse_in_place(std::string_view line) {
  if (column_at_.empty() || row_.line < layout_->first_line() || table_.lines().buffered() < scan_padding) return false;
  const char delimiter = layout_->delimiter();
  if (delimiter == ' ') line = trimmed(line);
  const char* at = line.data();
  const char* const end = at + line.size();
  // Copies, since the compiler cannot know that storing a number leaves the members as they are.
  const char mark = plain_mark_;
  const std::span<const Index> columns = number_at_;
  std::optional<double>* const numbers = numbers_.data();
  missing_in_row_ = 0;
  std::size_t empty_cells = 0;
  for (std::size_t place = 0; place < columns.size(); ++place, ++at) {
    if (at > end) return false;
    while (*at == ' ' && at != end) ++at;
    if (const Index column = columns[place]; column >= 0) {
      double value = 0;
      const bool is_quoted = *at == '"';
      const char* const start = at + static_cast<int>(is_quoted);
      const char* stop = scan_plain_number(start, mark, value);
      if (stop != start && (!is_quoted || *stop++ == '"') && (*stop == delimiter || stop == end) &&
          is_in_range(value)) {
        numbers[column] = value;
        at = stop;
        continue;
      }
    }
    const char* const stop =
        at + std::min(std::string_view(at, end).find(delimiter), static_cast<std::size_t>(end - at));
    std::string_view cell = trimmed({at, stop});
    at = stop;
    if (cell.starts_with('"')) {
      if (cell.find('"', 1) != cell.size() - 1) return false;
      cell = trimmed(cell.substr(1, cell.size() - 2));
    }
    if (!parse_text_in_place(place, cell)) return false;
    if (cell.empty()) ++empty_cells;
  }
  return empty_cells < columns.size() && at >= end && !all_.are_totalled_by(numbers_);
}

SAMPAN_BODY bool CsvRows::parse_text_in_place(std::size_t place, std::string_view cell) {
  if (cell.empty() && layout_->delimiter() == ' ') return false;
  const bool may_be_header = !cell.empty() && cell == layout_->name(place);
  if (may_be_header || (place == 0 && cell.starts_with('#')) || is_summary_label(cell)) return false;
  const Index column = column_at_[place];
  return column >= 0 ? parse_cell(static_cast<std::size_t>(column), cell).what.empty()
                     : column == ignored || cell.empty();
}

SAMPAN_BODY void CsvRows::enqueue(std::string_view line) {
  const bool is_blank = trimmed(line).empty();
  TableRow row;
  table_.split(line, row);
  const Index cells = std::ssize(row.cells);
  const bool is_one_cell = cells == 1 && layout_->width() == 1;
  // In a table of one column, "" is how a writer tells an empty cell from a blank line.
  if (row.filled() > 0 || (is_one_cell && !is_blank)) {
    if (layout_->is_data(row)) ahead_.push_back({std::exchange(last_gap_, {}), std::move(row)});
    return;
  }
  const bool may_be_sample = is_one_cell ? options_->missing || options_->empty_rows : cells >= layout_->width();
  if (!may_be_sample || row.line < layout_->first_line() || options_->empty_rows == false) return;
  if (last_gap_.rows++ == 0) last_gap_.line = row.line;
  last_gap_.has_blank_lines = last_gap_.has_blank_lines || is_one_cell;
}

SAMPAN_BODY bool CsvRows::has_ahead(std::size_t rows) {
  while (ahead_.size() < rows) {
    const std::optional<std::string_view> line = table_.next_line();
    if (!line) return false;
    enqueue(*line);
  }
  return true;
}

// pandas writes a row of missing values as its delimiters alone. A spreadsheet writes the same for the rows below a
// table that were once in use.
SAMPAN_BODY bool CsvRows::take_from(Gap& gap, bool is_at_end) {
  if (options_->empty_rows || (options_->missing && !gap.has_blank_lines && (!is_at_end || gap.rows == 1))) {
    --gap.rows;
    row_ = {gap.line++, std::vector<std::string>(static_cast<std::size_t>(layout_->width()))};
    return true;
  }
  if (!is_at_end || (options_->missing && !gap.has_blank_lines)) {
    if (!options_->skip_bad_lines) {
      table_.lines().refuse_at(gap.line, "the row is empty, so it may be a sample of missing values or no sample; set ",
                               options_->missing ? "empty_rows to true or false" : "missing, or empty_rows to false");
    }
    skipped_ += gap.rows;
  }
  gap = {};
  return false;
}

SAMPAN_BODY CsvRows::Fault CsvRows::parse() {
  std::ranges::fill(numbers_, std::nullopt);
  missing_in_row_ = 0;
  if (std::ssize(row_.cells) < layout_->width() || row_.width() > layout_->width()) {
    return {text("it has ", row_.width(), " cells, but the table has ", layout_->width(), " columns")};
  }
  for (const std::size_t place : layout_->blank_columns()) {
    if (row_.cells[place].empty()) continue;
    table_.lines().refuse_at(row_.line, "column ", place + 1, " has ", in_quotes(row_.cells[place]),
                             ", but no name; name it, or add \"", place + 1, "\" to ignore");
  }
  Fault first;
  for (std::size_t column = 0; column < numbers_.size(); ++column) {
    const std::size_t place = layout_->columns()[column];
    const Fault fault = parse_cell(column, row_.cells[place]);
    if (fault.what.empty() || !first.what.empty()) continue;
    first = {text("column ", in_quotes(layout_->label(place)), " has ", in_quotes(row_.cells[place]), ", ", fault.what),
             fault.can_skip};
  }
  return first;
}

SAMPAN_BODY CsvRows::Fault CsvRows::parse_cell(std::size_t column, std::string_view cell) {
  return layout_->has_words(column) ? parse_word(column, cell) : parse_number(column, cell);
}

SAMPAN_BODY CsvRows::Fault CsvRows::parse_number(std::size_t column, std::string_view cell) {
  std::optional<double>& value = numbers_[column];
  value.reset();
  if (is_missing_value(cell)) {
    ++missing_in_row_;
    return {options_->missing ? "" : "a missing value; set missing, or skip_bad_lines"};
  }
  char mark = layout_->decimal().value_or('.');
  value = written_number(cell, mark);
  if (!layout_->decimal() && cell.find_first_of(plain_mark_ == '.' ? "," : ".,") != std::string_view::npos) {
    const std::optional<double> with_comma = written_number(cell, ',');
    if (value && with_comma) return {"where the mark may be a decimal or a thousands one; set decimal", false};
    if (with_comma) {
      value = with_comma;
      mark = ',';
    }
  }
  // Between commas, "5 200" is likelier to be the middle of "1,5 200,5" than a thousand.
  if (layout_->delimiter() == ',' && cell.find(' ') != std::string_view::npos && !cell.ends_with('%')) value.reset();
  if (!value) {
    if (options_->known) return {"which is no number, and the known categories have no such column"};
    return {text("which is no number; list a column of classes in categories",
                 layout_->is_feature(column) ? ", or other text in ignore" : "")};
  }
  if (is_in_range(*value)) return {};
  const bool is_float = range_ == NumberRange::of_float;
  if (is_float && std::abs(*value) > std::numeric_limits<float>::max()) return {"which is too large for float"};
  if (!is_another_whole_number(cell, mark, is_float ? static_cast<float>(*value) : *value)) return {};
  return {text("a whole number that a ", is_float ? "float" : "double", " would round; ",
               is_float && std::abs(*value) < 0x1p53 ? "read the file as <double>, or " : "",
               "list a column of ids in categories", layout_->is_feature(column) ? " or ignore" : ""),
          false};
}

SAMPAN_BODY CsvRows::Fault CsvRows::parse_word(std::size_t column, std::string_view cell) {
  std::optional<std::string>& word = words_[column];
  word = cell;
  if (const auto alias = options_->aliases.find(*word); alias != options_->aliases.end()) word = alias->second;
  const bool is_known = codes_ != nullptr && (*codes_)[column].contains(*word);
  // Among words, "none" and "-" are words too. A missing feature is a category of its own, but a class cannot be.
  if (is_missing_value(*word) && *word != "-" && lowercased(*word) != "none") {
    ++missing_in_row_;
    if (!layout_->is_feature(column) && !is_known) {
      word.reset();
      if (options_->missing && *options_->missing < 0) return {};
      return {"a missing class; set skip_bad_lines, or missing to a negative number, which no class has"};
    }
  }
  if (is_known) return {};
  if (!options_->known && !layout_->is_listed(column) && !word->empty() && (*word)[0] <= '9' &&
      is_written_number(*word)) {
    return {"a number among words; list the column in categories if it holds classes", false};
  }
  if (codes_ == nullptr) return {};
  const std::u32string loose = loosely_spelt(*word);
  std::string names;
  for (const auto& entry : (*codes_)[column]) {
    const std::string& name = entry.first;
    if (loosely_spelt(name) == loose) {
      return {text("which training never saw; it differs from ", in_quotes(name), " only in ",
                   spelling_difference(name, *word), ", so correct the file, or set aliases = {{\"", printable(*word),
                   "\", \"", printable(name), "\"}}"),
              false};
    }
    if (names.size() < 200) names += (names.empty() ? "" : ", ") + in_quotes(name);
  }
  return {text("which training never saw; it saw ", printable(names, 199), "; set aliases, or skip_bad_lines")};
}

SAMPAN_BODY std::string CsvRows::summary_fault() {
  constexpr std::size_t longest_footer = 8;
  const auto fault = [](const std::string& what) {
    return what + ", and no sample; remove it, or set skip_bad_lines to pass over it or keep_summaries to keep it";
  };
  const auto label_in = [](const TableRow& row) {
    return static_cast<std::size_t>(std::ranges::find_if(row.cells, is_summary_label) - row.cells.begin());
  };
  if (all_.are_totalled_by(numbers_) && !has_ahead(1)) return fault("the last row is a total");
  const std::size_t place = label_in(row_);
  if (place == row_.cells.size()) return {};

  // Amid the table a label alone is likelier to be a name, as in "Total Recall".
  const bool is_in_footer = !has_ahead(longest_footer) && std::ranges::all_of(ahead_, [&](const Queued& below) {
    return label_in(below.row) < below.row.cells.size() || 2 * below.row.filled() <= layout_->width();
  });
  const bool is_at_edge = is_in_footer || samples_ == 0;
  // Among the many rows of a category such as "Average", one is bound to be near the means.
  const bool is_category = sample_labels_.contains(row_.cells[place]);
  const auto is_summed_up = [&](const ColumnSums& rows) { return rows.are_summed_up_by(numbers_, !is_category); };
  if ((!is_category && is_at_edge && is_only_use_of(place)) || is_summed_up(all_) ||
      (section_ && is_summed_up(*section_))) {
    return fault(ahead_.empty() ? text("the last row is a total or a summary, ", in_quotes(row_.cells[place]))
                                : text("the row ", in_quotes(row_.cells[place]), " is a total or a summary"));
  }
  if (sample_labels_.size() < sampled_rows) sample_labels_.insert(row_.cells[place]);
  return {};
}

// A word that comes again in its column, such as a rating of "Average", is a category.
SAMPAN_BODY bool CsvRows::is_only_use_of(std::size_t place) {
  std::size_t cells = 0;
  for (std::size_t below = 0; below < sampled_rows && std::cmp_less(cells, most_cells) && has_ahead(below + 1);
       ++below) {
    const TableRow& row = ahead_[below].row;
    if (place < row.cells.size() && row.cells[place] == row_.cells[place]) return false;
    cells += row.cells.size();
  }
  return true;
}

}  // namespace sampan::detail
