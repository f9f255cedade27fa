// What the first rows of a numeric CSV file show: its delimiter, header, columns and decimal mark.
#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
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
  bool skip_bad_lines = false;

  // These are found from the file unless it is ambiguous.
  std::optional<char> delimiter = std::nullopt;  ///< a space stands for any run of them
  std::optional<char> decimal = std::nullopt;
  std::optional<bool> header = std::nullopt;
  Index skip_lines = 0;                         ///< at the start of the file
  std::optional<bool> comments = std::nullopt;  ///< whether a line that starts with "# " is one
  bool keep_summaries = false;  ///< a row that looks like a total or an average is a sample, and no bad line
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
  Index feature_count() const { return features_; }
  Index width() const { return std::ssize(names_); }
  const std::string& name(std::size_t place) const { return names_[place]; }

  /// A header can come again, where files have been joined. It refuses a comment that would do as a row.
  bool is_data(const TableRow& row) const;

 private:
  static char delimiter_of(const std::filesystem::path& path, Index skipped_lines);

  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... pieces) const {
    fail<IoError>(file_, ": ", pieces...);
  }

  bool is_comment(const TableRow& row) const;

  static Index numbers_in(const TableRow& row) { return std::ranges::count_if(row.cells, is_written_number); }

  /// Leaves only the rows of data.
  void find_header(std::vector<TableRow>& rows, const io::CsvOptions& options);

  bool is_header(const TableRow& row, std::span<const TableRow> below, const io::CsvOptions& options) const;
  std::size_t place_of(const std::string& wanted) const;
  void choose_columns(const io::CsvOptions& options, std::span<const TableRow> rows);
  static bool starts_with_row_names(std::span<const TableRow> rows);
  std::optional<char> shown_decimal(const std::vector<TableRow>& rows) const;

  std::string file_;
  char delimiter_;
  std::optional<char> decimal_;
  std::optional<bool> comments_;
  Index first_line_ = 0;
  std::vector<std::string> header_;
  std::vector<std::string> names_;
  std::vector<std::size_t> columns_;
  std::vector<std::size_t> blank_columns_;
  Index features_ = 0;
};

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/tables/impl/csv_layout.ipp>
#endif
