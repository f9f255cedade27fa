// The bodies of io/tables/csv_layout.hpp.
#pragma once

#include <sampan/io/tables/csv_layout.hpp>

namespace sampan::detail {

SAMPAN_BODY CsvLayout::CsvLayout(const std::filesystem::path& path, const io::CsvOptions& options)
    : file_(display_name(path)),
      delimiter_(options.delimiter ? *options.delimiter : delimiter_of(path, options)),
      comments_(options.comments) {
  if (options.decimal && *options.decimal != '.' && *options.decimal != ',') {
    fail<ValueError>("CsvOptions: the decimal mark is '.' or ','");
  }
  TableReader reader(path, delimiter_, options.encoding);
  std::vector<TableRow> rows;
  std::size_t bytes = 0;
  for (TableRow row; !is_enough_to_judge(rows.size(), bytes) && reader.next(row);) {
    if (row.line <= options.skip_lines || is_comment(row)) continue;
    bytes += row.bytes();
    rows.push_back(std::exchange(row, {}));
  }
  if (rows.empty()) refuse("it has no rows");
  find_header(rows, options);
  choose_columns(options, rows);
  if (options.known && has_header_ && !options.known->features().empty()) order_features(options.known->features());
  find_kinds(options, rows);
  bytes = 0;
  for (const TableRow& row : rows) bytes += row.bytes();
  const std::size_t row_bytes = bytes / std::max<std::size_t>(rows.size(), 1);
  expected_rows_ = static_cast<Index>(ByteSource(path).size() / 10 * 11 / std::max(row_bytes, names_.size() + 1));
  decimal_ = options.decimal ? options.decimal : shown_decimal(rows);
}

SAMPAN_BODY std::vector<std::string> CsvLayout::feature_labels() const {
  std::vector<std::string> labels;
  for (std::size_t column = 0; has_header_ && column < features_; ++column) labels.push_back(label(columns_[column]));
  return labels;
}

SAMPAN_BODY bool CsvLayout::is_data(const TableRow& row) const {
  if (row.line < first_line_ || row.cells == header_) return false;
  if (!is_comment(row)) return true;
  // Where the first column is read as a number, the mark cannot be part of the cell.
  const auto has_number = [&](std::size_t place) { return is_written_number(row.cells[place]); };
  const auto first = static_cast<std::size_t>(std::ranges::find(columns_, 0U) - columns_.begin());
  if (!comments_ && delimiter_ != ' ' && std::ssize(row.cells) >= width() &&
      (first < columns_.size() ? has_words(first) : std::ranges::any_of(columns_, has_number))) {
    refuse("line ", row.line, ": ", in_quotes(row.cells[0]),
           " may start a comment or a row; set comments to true or false");
  }
  return false;
}

SAMPAN_BODY char CsvLayout::delimiter_of(const std::filesystem::path& path, const io::CsvOptions& options) {
  if (const std::optional<char> found = find_delimiter(path, "\t;|,", options.skip_lines, options.encoding))
    return *found;
  return find_delimiter(path, " ", options.skip_lines, options.encoding).value_or(',');
}

SAMPAN_BODY bool CsvLayout::is_comment(const TableRow& row) const {
  return comments_.value_or(true) && row.starts_with_hash &&
         (row.cells[0].starts_with("# ") || (row.cells[0] == "#" && (delimiter_ == ' ' || row.filled() == 1)));
}

SAMPAN_BODY void CsvLayout::find_header(std::vector<TableRow>& rows, const io::CsvOptions& options) {
  const Index width = usual(rows, &TableRow::width);
  // A title is narrower than the table. It is passed over only if a header follows.
  const auto first = std::ranges::find_if(
      rows, [&](const TableRow& row) { return row.width() >= width || numbers_in(row) == row.filled(); });
  has_header_ = options.header ? *options.header : is_header(*first, {first + 1, rows.end()}, options);
  const auto start = has_header_ ? first + 1 : options.header ? rows.begin() : first;
  if (first != rows.begin() && (has_header_ ? numbers_in(*first) == first->filled() : start != rows.begin())) {
    refuse("line ", rows[0].line, ": it has ", rows[0].width(), " cells, but the rows below have ", width,
           "; set skip_lines if it is a title, or delimiter if it is the header of one column");
  }
  first_line_ = (has_header_ ? first->line : options.skip_lines) + 1;
  if (has_header_ && numbers_in(*first) < first->filled()) header_ = first->cells;
  // Without a header, a last column whose values are mostly missing shows only in the rows that have one.
  const Index cells = usual(rows, [](const TableRow& row) { return std::ssize(row.cells); });
  Index widest = width;
  for (const TableRow& row : rows) widest = std::ssize(row.cells) == cells ? std::max(widest, row.width()) : widest;
  for (Index place = 0; place < (has_header_ ? first->width() : widest); ++place) {
    names_.push_back(has_header_ ? first->cells[place] : text(place + 1));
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
  Index words = 0;
  bool has_category = false;
  for (std::size_t place = 0; place < row.cells.size(); ++place) {
    const std::string& cell = row.cells[place];
    if (is_missing_value(cell) || is_written_number(cell)) continue;
    for (const std::vector<std::string>* names :
         {&options.targets, &options.features, &options.ignore, &options.categories}) {
      if (std::ranges::count(*names, lowercased(cell), lowercased) > 0) return true;
    }
    const auto has_number = [&](const TableRow& other) {
      return place < other.cells.size() && is_written_number(other.cells[place]);
    };
    if (below.empty() || std::ranges::any_of(below, has_number)) ++words_over_numbers;
    ++words;
    has_category = has_category || std::ranges::any_of(below, [&](const TableRow& other) {
                     return place < other.cells.size() && other.cells[place] == cell && other.cells != row.cells;
                   });
  }
  if (words == 0) return false;
  const bool has_numbers = numbers_in(row) > 0;
  // The options have named no cell of this row, so if they name anything, they number the columns.
  const bool is_numbered =
      !options.targets.empty() || !options.features.empty() || !options.ignore.empty() || !options.categories.empty();
  if (words_over_numbers == 0 && (has_category || (has_numbers && is_numbered))) return false;
  if (has_numbers) {
    refuse("line ", row.line, ": it has both words and numbers, so it may be a header or a ",
           words_over_numbers > 0 ? "damaged " : "", "row; set header");
  }
  if (words_over_numbers == 0 && std::ranges::count(below, row.cells, &TableRow::cells) > 0) {
    refuse("line ", row.line, ": it comes again below, so it may be a header or a row of words; set header");
  }
  return true;
}

SAMPAN_BODY std::size_t CsvLayout::place_of(const std::string& wanted) const {
  for (std::size_t place = 0; place < names_.size() && std::ranges::count(names_, wanted) == 0; ++place) {
    if (names_[place].empty() && wanted == text(place + 1)) return place;
  }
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

SAMPAN_BODY void CsvLayout::choose_columns(const io::CsvOptions& options, std::span<const TableRow> rows) {
  std::vector<std::size_t> others;
  others.reserve(options.ignore.size() + options.targets.size());
  for (const std::string& ignored : options.ignore) others.push_back(place_of(ignored));
  for (const std::string& target : options.targets) others.push_back(place_of(target));
  for (const std::string& feature : options.features) columns_.push_back(place_of(feature));
  for (std::size_t place = 0; options.features.empty() && place < names_.size(); ++place) {
    if (std::ranges::count(others, place) > 0) continue;
    if (!names_[place].empty()) {
      columns_.push_back(place);
    } else if (place > 0 || !starts_with_row_names(rows)) {
      blank_columns_.push_back(place);
    }
  }
  features_ = columns_.size();
  columns_.insert(columns_.end(), others.end() - std::ssize(options.targets), others.end());
}

SAMPAN_BODY void CsvLayout::order_features(const std::vector<std::string>& trained) {
  std::multimap<std::string, std::size_t> unused;
  for (std::size_t column = 0; column < features_; ++column)
    unused.emplace(lowercased(label(columns_[column])), columns_[column]);
  for (std::size_t column = 0; column < trained.size(); ++column) {
    const std::string& wanted = trained[column];
    const auto [first, last] = unused.equal_range(lowercased(wanted));
    if (first == last) refuse("training had the feature ", in_quotes(wanted), ", but this file has no such feature");
    const auto exact = std::find_if(first, last, [&](const auto& entry) { return label(entry.second) == wanted; });
    columns_[column] = unused.extract(exact != last ? exact : first).mapped();
  }
  if (!unused.empty())
    refuse("column ", in_quotes(label(unused.begin()->second)),
           " was no feature in training; list it in ignore or targets");
}

SAMPAN_BODY void CsvLayout::find_kinds(const io::CsvOptions& options, std::span<const TableRow> rows) {
  std::vector<bool> listed(names_.size());
  for (const std::string& wanted : options.categories) listed[place_of(wanted)] = true;
  for (const std::size_t place : columns_) {
    const bool is_known = options.known && options.known->find(label(place)) != nullptr;
    if (options.known && listed[place] && !is_known)
      refuse("the known categories have no column ", in_quotes(label(place)));
    const bool is_found = options.known ? is_known : holds_words(place, rows);
    kinds_.push_back(listed[place] ? Kind::listed_words : is_found ? Kind::words : Kind::numbers);
  }
}

// One number makes it a column of numbers with mistakes in it. Prices and dates are no categories either.
SAMPAN_BODY bool CsvLayout::holds_words(std::size_t place, std::span<const TableRow> rows) const {
  Index lead = 0;
  for (const TableRow& row : rows) {
    if (place >= row.cells.size() || row.cells == header_ || is_missing_value(row.cells[place])) continue;
    if (is_written_number(row.cells[place])) return false;
    lead += is_quantity(row.cells[place]) ? -1 : 1;
  }
  return lead > 0;
}

// As pandas and R write them: words, a count, or the row numbers of a shuffled or filtered table. Distinct numbers
// that are few, or far apart, could as well be measurements.
SAMPAN_BODY bool CsvLayout::starts_with_row_names(std::span<const TableRow> rows) {
  constexpr std::size_t fewest_shuffled = 20;
  std::vector<Index> numbers;
  bool has_words = false;
  bool counts = true;
  for (const TableRow& row : rows) {
    const std::optional<Index> number = written_integer(row.cells[0]);
    if (!number && is_written_number(row.cells[0])) return false;
    has_words = has_words || (!number && !is_missing_value(row.cells[0]));
    if (!number) continue;
    // The count starts again where tables have been joined.
    const bool restarts = numbers.size() > 1 && *number == numbers.front() && numbers.back() > *number;
    counts = counts && (numbers.empty() || restarts || (*number > 0 && *number - 1 == numbers.back()));
    numbers.push_back(*number);
  }
  if (numbers.empty()) return has_words;
  std::ranges::sort(numbers);
  const bool is_dense = numbers.front() >= 0 && numbers.back() < 2 * std::ssize(numbers);
  return counts ||
         (numbers.size() >= fewest_shuffled && is_dense && std::ranges::adjacent_find(numbers) == numbers.end());
}

SAMPAN_BODY std::optional<char> CsvLayout::shown_decimal(const std::vector<TableRow>& rows) const {
  std::optional<char> shown;
  for (const TableRow& row : rows) {
    for (std::size_t column = 0; column < columns_.size(); ++column) {
      const std::size_t place = columns_[column];
      if (place >= row.cells.size() || has_words(column) || row.cells[place].find_first_of(".,") == std::string::npos)
        continue;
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
