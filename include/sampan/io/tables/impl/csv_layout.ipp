// The bodies of io/tables/csv_layout.hpp.
#pragma once

#include <sampan/io/tables/csv_layout.hpp>

namespace sampan::detail {

SAMPAN_BODY CsvLayout::CsvLayout(const std::filesystem::path& path, const io::CsvOptions& options)
    : file_(display_name(path)),
      delimiter_(options.delimiter ? *options.delimiter : delimiter_of(path, options.skip_lines)) {
  if (options.decimal && *options.decimal != '.' && *options.decimal != ',') {
    fail<ValueError>("CsvOptions: the decimal mark is '.' or ','");
  }
  TableReader reader(path, delimiter_);
  std::vector<TableRow> rows;
  for (TableRow row; rows.size() < sampled_rows && reader.next(row);) {
    if (row.line > options.skip_lines && !is_comment(row)) rows.push_back(row);
  }
  if (rows.empty()) refuse("it has no rows");
  find_header(rows, options);
  choose_columns(options);
  decimal_ = options.decimal ? options.decimal : shown_decimal(rows);
}

SAMPAN_BODY bool CsvLayout::is_data(const TableRow& row) const {
  return row.line >= first_line_ && !is_comment(row) && row.cells != header_;
}

SAMPAN_BODY char CsvLayout::delimiter_of(const std::filesystem::path& path, Index skipped_lines) {
  if (const std::optional<char> found = find_delimiter(path, "\t;|,", skipped_lines)) return *found;
  return find_delimiter(path, " ", skipped_lines).value_or(',');
}

SAMPAN_BODY bool CsvLayout::is_comment(const TableRow& row) const {
  return row.starts_with_hash &&
         (row.cells[0].starts_with("# ") || (row.cells[0] == "#" && (delimiter_ == ' ' || row.filled() == 1)));
}

SAMPAN_BODY void CsvLayout::find_header(std::vector<TableRow>& rows, const io::CsvOptions& options) {
  const Index width = usual(rows, &TableRow::width);
  // A title is narrower than the table. It is passed over only if a header follows.
  const auto first = std::ranges::find_if(
      rows, [&](const TableRow& row) { return row.width() >= width || numbers_in(row) == row.filled(); });
  const bool has_header = options.header ? *options.header : is_header(*first, {first + 1, rows.end()}, options);
  const auto start = has_header ? first + 1 : options.header ? rows.begin() : first;
  if (first != rows.begin() && (has_header ? numbers_in(*first) == first->filled() : start != rows.begin())) {
    refuse("line ", rows[0].line, ": it has ", rows[0].width(), " cells, but the rows below have ", width,
           "; set skip_lines if it is a title, or delimiter if it is the header of one column");
  }
  first_line_ = has_header ? first->line + 1 : start->line;
  if (has_header && numbers_in(*first) < first->filled()) header_ = first->cells;
  for (Index place = 0; place < (has_header ? first->width() : width); ++place) {
    names_.push_back(has_header ? first->cells[place] : text(place + 1));
  }
  rows.erase(rows.begin(), start);
}

SAMPAN_BODY bool CsvLayout::is_header(const TableRow& row, std::span<const TableRow> below,
                                      const io::CsvOptions& options) const {
  // What pandas writes for columns without names.
  bool is_numbering = row.width() > 2 && row.cells[0].empty();
  for (Index place = 1; place < row.width(); ++place)
    is_numbering = is_numbering && row.cells[place] == text(place - 1);
  if (is_numbering) return true;
  Index words_over_numbers = 0;
  for (std::size_t place = 0; place < row.cells.size(); ++place) {
    const std::string& cell = row.cells[place];
    if (is_missing_value(cell) || is_written_number(cell)) continue;
    for (const std::vector<std::string>* names : {&options.targets, &options.features, &options.ignore}) {
      if (std::ranges::count(*names, lowercased(cell), lowercased) > 0) return true;
    }
    const auto has_number = [&](const TableRow& other) {
      return place < other.cells.size() && is_written_number(other.cells[place]);
    };
    if (below.empty() || std::ranges::any_of(below, has_number)) ++words_over_numbers;
  }
  if (words_over_numbers > 0 && numbers_in(row) > 0) {
    refuse("line ", row.line, ": it has both words and numbers, so it may be a header or a damaged row; set header");
  }
  return numbers_in(row) == 0 && !std::ranges::all_of(row.cells, is_missing_value);
}

SAMPAN_BODY std::size_t CsvLayout::place_of(const std::string& wanted) const {
  const bool exact = std::ranges::count(names_, wanted) > 0;
  const auto is_it = [&](const std::string& own) {
    return exact ? own == wanted : lowercased(own) == lowercased(wanted);
  };
  const Index count = std::ranges::count_if(names_, is_it);
  if (count == 1) return static_cast<std::size_t>(std::ranges::find_if(names_, is_it) - names_.begin());
  std::string all;
  for (const std::string& own : names_) all += (all.empty() ? "" : ", ") + own;
  refuse(count, " columns are named ", in_quotes(wanted), "; the names are ", printable(all, 1000));
}

SAMPAN_BODY void CsvLayout::choose_columns(const io::CsvOptions& options) {
  std::vector<std::size_t> others;
  others.reserve(options.ignore.size() + options.targets.size());
  for (const std::string& ignored : options.ignore) others.push_back(place_of(ignored));
  for (const std::string& target : options.targets) others.push_back(place_of(target));
  for (const std::string& feature : options.features) columns_.push_back(place_of(feature));
  // A column without a name is empty, or the row numbers that pandas and R write.
  for (std::size_t place = 0; options.features.empty() && place < names_.size(); ++place) {
    if (!names_[place].empty() && std::ranges::count(others, place) == 0) columns_.push_back(place);
  }
  features_ = std::ssize(columns_);
  columns_.insert(columns_.end(), others.end() - std::ssize(options.targets), others.end());
}

SAMPAN_BODY std::optional<char> CsvLayout::shown_decimal(const std::vector<TableRow>& rows) const {
  std::optional<char> shown;
  for (const TableRow& row : rows) {
    for (const std::size_t place : columns_) {
      if (place >= row.cells.size()) continue;
      const bool with_point = written_number(row.cells[place], '.').has_value();
      if (with_point == written_number(row.cells[place], ',').has_value()) continue;
      const char mark = with_point ? '.' : ',';
      if (shown && shown != mark) {
        refuse("line ", row.line, ": ", in_quotes(row.cells[place]),
               " has another decimal mark than a number before it");
      }
      shown = mark;
    }
  }
  return shown;
}

}  // namespace sampan::detail
