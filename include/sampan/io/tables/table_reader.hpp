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

/// Of the `candidates` that divide most of the first lines: a tab, or else the one that gives the most lines one width.
/// Of equals, the first.
std::optional<char> find_delimiter(const std::filesystem::path& path, std::string_view candidates,
                                   Index skipped_lines = 0);

/// Passes over rows with nothing in them.
class TableReader {
 public:
  TableReader(const std::filesystem::path& path, char delimiter) : lines_(path), delimiter_(delimiter) {}

  bool next(TableRow& row);
  std::vector<TableRow> first_rows();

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
