// Rows of cells from a text file: what CSV, pair and vocabulary files share.
#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <sampan/io/files/line_reader.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::detail {

struct TableRow {
  Index line = 0;
  std::vector<std::string> cells{};  ///< without quotes, and without spaces around them
  bool starts_with_hash = false;

  Index filled() const;
  /// Without the empty cells that spreadsheets leave at the end.
  Index width() const;
  /// Of the cells and their delimiters.
  std::size_t bytes() const;
};

/// The commonest `measure(row)`; of equals, the largest.
template <class Measure>
Index usual(std::span<const TableRow> rows, const Measure& measure) {
  std::map<Index, Index> counts;
  for (const TableRow& row : rows) ++counts[std::invoke(measure, row)];
  std::pair<Index, Index> best{0, 0};
  for (const auto& [value, count] : counts) best = std::max(best, {count, value});
  return best.second;
}

/// How many rows at the start of a file its layout is judged by.
inline constexpr std::size_t sampled_rows = 200;

/// Fewer do if they are long, since judging a cell costs far more than reading it.
inline bool is_enough_to_judge(std::size_t rows, std::size_t bytes) {
  return rows >= sampled_rows || (rows >= 8 && bytes >= std::size_t{1} << 18);
}

/// In a row.
inline constexpr Index most_cells = 1'000'000;

/// Of the `candidates` that divide most of the first lines: a tab, or else the one that gives the most lines one width.
/// Of equals, the first.
std::optional<char> find_delimiter(const std::filesystem::path& path, std::string_view candidates,
                                   Index skipped_lines = 0, const std::string& encoding = {});

class TableReader {
 public:
  TableReader(const std::filesystem::path& path, char delimiter, const std::string& encoding = {})
      : lines_(path, encoding), delimiter_(delimiter) {}

  /// Passes over rows with nothing in them.
  bool next(TableRow& row);
  std::vector<TableRow> first_rows();

  /// The two halves of `next`, for a reader that can often do without the second. `split` reads on if a quote is open.
  std::optional<std::string_view> next_line();
  void split(std::string_view line, TableRow& row);

  const io::LineReader& lines() const { return lines_; }

 private:
  static constexpr Index most_lines_in_a_row = 1000;

  void finish_quoted(std::string joined, TableRow& row);

  io::LineReader lines_;
  char delimiter_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/tables/impl/table_reader.ipp>
#endif
