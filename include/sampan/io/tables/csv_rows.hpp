// The rows of a CSV file, as numbers.
#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <sampan/io/tables/csv_layout.hpp>
#include <sampan/io/tables/summary_rows.hpp>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace sampan::detail {

/// The type that the numbers are to be kept in. They pass through a double, so a wider type holds no more.
enum class NumberRange { of_float, of_double };

using WordIndex = std::map<std::string, Index, std::less<>>;

/// A *place* counts a row's cells, and a *column* those that are read: the features, and then the targets.
class CsvRows {
 public:
  /// `codes` has the numbers of each column's words. Without it any word is taken, as 0. All must outlive the rows.
  CsvRows(const std::filesystem::path& path, const io::CsvOptions& options, const CsvLayout& layout, NumberRange range,
          const std::vector<WordIndex>* codes);

  /// False at the end of the file.
  bool next();

  // Of the current sample.
  std::span<const double> values() const { return values_; }
  const std::optional<std::string>& word(std::size_t column) const { return words_[column]; }
  Index line() const { return row_.line; }

  // So far.
  Index samples() const { return samples_; }
  Index skipped() const { return skipped_; }
  Index missing() const { return missing_; }

 private:
  struct Fault {
    std::string what{};
    bool can_skip = true;  ///< not if it is a fault of the whole column, of which skipping would leave a part
  };
  /// A run of rows with nothing in them.
  struct Gap {
    Index line = 0;
    Index rows = 0;
    bool has_blank_lines = false;
  };
  struct Queued {
    Gap before;
    TableRow row;
  };
  static constexpr Index ignored = -1;
  static constexpr Index unnamed = -2;

  /// Reads an ordinary row straight from its line, without copying its cells. It gives up on anything that needs a
  /// message or a look at the rows below, and `parse` then decides.
  bool parse_in_place(std::string_view line);
  bool parse_text_in_place(std::size_t place, std::string_view cell);
  /// Whether the type is sure to hold it, without a look at how it is written.
  bool is_in_range(double value) const;

  void enqueue(std::string_view line);
  /// Whether so many rows of data follow the current one. They are then in `ahead_`.
  bool has_ahead(std::size_t rows);
  /// Whether the gap's first row has become the current one. If not, the gap has been passed over.
  bool take_from(Gap& gap, bool is_at_end);
  void accept();

  /// These say what is wrong with the current row, if anything is.
  Fault parse();
  Fault parse_cell(std::size_t column, std::string_view cell);
  Fault parse_number(std::size_t column, std::string_view cell);
  Fault parse_word(std::size_t column, std::string_view cell);
  std::string summary_fault();

  bool is_only_use_of(std::size_t place);

  const io::CsvOptions* options_;
  const CsvLayout* layout_;
  NumberRange range_;
  const std::vector<WordIndex>* codes_;
  TableReader table_;
  std::vector<Index> column_at_;  ///< for each place; empty if no row can be parsed in place
  std::vector<Index> number_at_;  ///< the same, less the columns of words
  char plain_mark_ = '\0';        ///< the decimal mark, if it can be trusted in any cell
  bool has_words_ = false;

  TableRow row_;
  std::vector<std::optional<double>> numbers_;
  std::vector<std::optional<std::string>> words_;
  Index missing_in_row_ = 0;
  std::vector<double> values_;

  std::deque<Queued> ahead_;
  Gap last_gap_;  ///< after all that is in `ahead_`
  ColumnSums all_;
  std::optional<ColumnSums> section_;              ///< since the last subtotal
  std::unordered_set<std::string> sample_labels_;  ///< words such as "Average" in rows that were taken as samples
  Index samples_ = 0;
  Index skipped_ = 0;
  Index missing_ = 0;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/tables/impl/csv_rows.ipp>
#endif
