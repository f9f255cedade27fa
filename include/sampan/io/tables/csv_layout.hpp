// What the first rows of a CSV file show: its delimiter, header, columns and decimal mark.
#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <sampan/io/tables/categories.hpp>
#include <sampan/io/tables/table_reader.hpp>
#include <sampan/io/tables/written_numbers.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sampan {
namespace io {

/// Columns are named by the header, whatever their case, or where it gives no name by their numbers from "1".
struct CsvOptions {
  std::vector<std::string> targets{};
  std::vector<std::string> features{};  ///< by default all that have a name, less `targets` and `ignore`
  std::vector<std::string> ignore{};
  /// What stands for an empty cell, NA, NaN and the like. By default they are errors.
  std::optional<double> missing = std::nullopt;
  bool skip_bad_lines = false;  ///< passes over a row with a bad cell or too few of them, and a summary

  // These are found from the file unless it is ambiguous.
  std::optional<char> delimiter = std::nullopt;  ///< a space stands for any run of them
  std::optional<char> decimal = std::nullopt;
  std::optional<bool> header = std::nullopt;
  Index skip_lines = 0;                         ///< at the start of the file
  std::optional<bool> comments = std::nullopt;  ///< whether a line that starts with "# " is one
  bool keep_summaries = false;  ///< a row that looks like a total or an average is a sample, and no bad line
  std::optional<bool> empty_rows = std::nullopt;  ///< whether a row with nothing in it is a sample of missing values
  std::string encoding = "UTF-8";                 ///< a name from `iconv -l`

  /// Columns whose cells are classes or categories, even if they look like numbers. Those of words alone are found.
  std::vector<std::string> categories{};
  /// The names that training saw, for any other file. Each keeps its number, and a new one is refused. Features come in
  /// the order of training. If both files have headers, a feature that is absent or new is refused.
  std::optional<Categories> known = std::nullopt;
  std::map<std::string, std::string> aliases{};  ///< other spellings, each with the name that it stands for
  bool one_hot = false;  ///< a feature of words becomes a 0 or 1 for each of its names, instead of one number
};

}  // namespace io

namespace detail {

class CsvLayout {
 public:
  CsvLayout(const std::filesystem::path& path, const io::CsvOptions& options);

  char delimiter() const { return delimiter_; }
  /// Empty if the first rows do not show it.
  std::optional<char> decimal() const { return decimal_; }
  /// The places of the features, and then of the targets.
  const std::vector<std::size_t>& columns() const { return columns_; }
  /// Those that are passed over only because they have no name, and so must be empty.
  const std::vector<std::size_t>& blank_columns() const { return blank_columns_; }
  // These count along `columns()`.
  bool is_feature(std::size_t column) const { return column < features_; }
  bool has_words(std::size_t column) const { return kinds_[column] != Kind::numbers; }
  bool is_listed(std::size_t column) const { return kinds_[column] == Kind::listed_words; }

  /// A little more than the size of the file suggests.
  Index expected_rows() const { return expected_rows_; }
  Index first_line() const { return first_line_; }
  Index width() const { return std::ssize(names_); }
  const std::string& name(std::size_t place) const { return names_[place]; }
  /// Its name, or else its number.
  std::string label(std::size_t place) const { return names_[place].empty() ? text(place + 1) : names_[place]; }

  /// Of the columns of features. Empty without a header.
  std::vector<std::string> feature_labels() const;

  /// A header can come again, where files have been joined. It refuses a comment that would do as a row.
  bool is_data(const TableRow& row) const;

  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... pieces) const {
    fail<IoError>(file_, ": ", pieces...);
  }

 private:
  enum class Kind : char { numbers, words, listed_words };

  static char delimiter_of(const std::filesystem::path& path, const io::CsvOptions& options);

  bool is_comment(const TableRow& row) const;

  static Index numbers_in(const TableRow& row) { return std::ranges::count_if(row.cells, is_written_number); }

  /// Leaves only the rows of data.
  void find_header(std::vector<TableRow>& rows, const io::CsvOptions& options);

  bool is_header(const TableRow& row, std::span<const TableRow> below, const io::CsvOptions& options) const;
  std::size_t place_of(const std::string& wanted) const;
  void choose_columns(const io::CsvOptions& options, std::span<const TableRow> rows);
  void order_features(const std::vector<std::string>& trained);
  void find_kinds(const io::CsvOptions& options, std::span<const TableRow> rows);
  bool holds_words(std::size_t place, std::span<const TableRow> rows) const;
  static bool starts_with_row_names(std::span<const TableRow> rows);
  std::optional<char> shown_decimal(const std::vector<TableRow>& rows) const;

  std::string file_;
  char delimiter_;
  std::optional<char> decimal_;
  std::optional<bool> comments_;
  bool has_header_ = false;
  Index first_line_ = 0;
  Index expected_rows_ = 0;
  std::vector<std::string> header_;
  std::vector<std::string> names_;
  std::vector<std::size_t> columns_;
  std::vector<std::size_t> blank_columns_;
  std::vector<Kind> kinds_;
  std::size_t features_ = 0;
};

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/tables/impl/csv_layout.ipp>
#endif
