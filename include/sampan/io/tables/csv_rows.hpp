// The rows of a numeric CSV file, as numbers.
#pragma once

#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <sampan/io/tables/csv_layout.hpp>
#include <sampan/io/tables/summary_rows.hpp>
#include <string>
#include <unordered_set>
#include <vector>

namespace sampan::detail {

struct CsvFile {
  std::filesystem::path path;
  io::CsvOptions options;
  CsvLayout layout;
};

class CsvRows {
 public:
  /// A number beyond `largest` makes its row a bad one.
  CsvRows(std::shared_ptr<const CsvFile> file, double largest);

  /// The features, and then the targets. False at the end of the file.
  bool next(std::vector<double>& values);

  Index skipped() const { return skipped_; }

 private:
  /// Whether so many rows of data follow the current one. They are then in `ahead_`.
  bool has_ahead(std::size_t rows);

  /// These say what is wrong with the current row, if anything is.
  std::string parse();
  std::string parse_cell(std::size_t place, std::optional<double>& value) const;
  std::string summary_fault();

  bool is_only_use_of(std::size_t place);

  std::shared_ptr<const CsvFile> file_;
  double largest_;
  TableReader table_;
  TableRow row_;
  std::deque<TableRow> ahead_;
  std::vector<std::optional<double>> numbers_;
  ColumnSums all_;
  ColumnSums section_;                             ///< since the last subtotal
  std::unordered_set<std::string> sample_labels_;  ///< words such as "Average" in rows that were taken as samples
  Index samples_ = 0;
  Index skipped_ = 0;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/tables/impl/csv_rows.ipp>
#endif
