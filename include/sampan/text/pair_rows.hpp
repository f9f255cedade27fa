// The rows of a pair file, from a table or from JSON Lines.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <sampan/io/tables/table_reader.hpp>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace sampan::detail {

inline constexpr std::size_t most_pair_columns = 1000;

struct PairRow {
  TableRow table{};
  std::string fault{};  ///< why the line is not JSON, or no whole row
  /// In JSON, for each cell: why it has no value, or nothing.
  std::vector<std::string_view> cell_faults{};
};

/// The keys of JSON objects, in the order in which they were first met. A key's place is its column.
struct JsonKeys {
  std::vector<std::string> names;
  std::unordered_map<std::string, std::size_t> places;
};

class PairRows {
 public:
  static constexpr int deepest_json = 64;

  /// With a delimiter, the file is a table whatever it starts with.
  PairRows(const std::filesystem::path& path, std::optional<char> delimiter, const std::string& encoding);

  /// Between tabs, a quote may belong to the text and never close. So it only joins cells, or lines, in a row that
  /// would otherwise not have `width` cells, or be followed by a line of one cell. A width of 0 is not known.
  bool next(PairRow& row, std::size_t width = 0);

  bool is_json() const { return json_.has_value(); }
  char delimiter() const { return delimiter_; }
  const std::vector<std::string>& keys() const { return keys_.names; }
  /// SemEval has STS.gs.NAME.txt beside STS.input.NAME.txt. Its lines become the first column.
  bool has_score_file() const { return scores_.has_value(); }
  const io::LineReader& lines() const { return json_ ? *json_ : table_->lines(); }

 private:
  bool next_json(PairRow& row);
  bool next_cells(TableRow& row);
  void join_lines(PairRow& row, std::size_t width);
  void add_score(TableRow& row);

  std::optional<io::LineReader> json_;
  JsonKeys keys_;
  char delimiter_ = '\t';
  std::optional<TableReader> table_;
  std::optional<TableRow> held_;  ///< read ahead
  std::optional<io::LineReader> scores_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_TEXT)
#include <sampan/text/impl/pair_rows.ipp>
#endif
