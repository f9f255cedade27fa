// Which column of a pair file is which.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <sampan/io/tables/table_reader.hpp>
#include <sampan/io/tables/written_numbers.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sampan {
namespace text {

/// What a line of a pair file holds.
enum class PairKind : std::uint8_t {
  triples,        ///< query, positive, negative
  labeled,        ///< query, title, label; or query id, label, query, title
  maybe_labeled,  ///< either of those, or query and title alone
};

/// In a triple, the title is the positive.
enum class PairColumn : std::uint8_t { query, title, negative, label, query_id, ignored };

/// Options of the readers of pair files.
struct PairFileOptions {
  PairKind kind = PairKind::labeled;
  Index classes = Index{1} << 31;  ///< labels are from 0 up to this
  /// Passes over a malformed line, and counts it. By default it is an IoError.
  bool skip_bad_lines = false;

  // By default these are found from the file.
  std::vector<PairColumn> columns{};
  std::optional<bool> header = std::nullopt;
  std::optional<char> delimiter = std::nullopt;
};

}  // namespace text

namespace detail {

std::optional<Index> written_label(std::string_view cell);

/// What the options and the first rows show.
class PairLayout {
  using Column = sampan::text::PairColumn;
  using Kind = sampan::text::PairKind;
  using enum sampan::text::PairColumn;

 public:
  PairLayout(const std::filesystem::path& path, const sampan::text::PairFileOptions& options);

  char delimiter() const { return delimiter_; }
  Index width() const { return std::ssize(columns_); }
  /// A header can come again, where files have been joined.
  bool is_data(const TableRow& row) const { return row.line > header_.line && row.cells != header_.cells; }

  std::optional<std::size_t> place_of(Column column) const;
  std::string names() const;

 private:
  using Rows = std::span<const TableRow>;

  Index count(Column column) const { return std::ranges::count(columns_, column); }

  static bool mostly(Rows rows, std::size_t place, bool (*test)(std::string_view));
  static bool is_ids(std::string_view cell);
  static bool is_label(std::string_view cell) { return written_label(cell).has_value(); }
  static bool is_grade(std::string_view cell) { return written_label(cell).value_or(10) < 10; }
  static bool is_word(std::string_view cell) { return cell.find(' ') == std::string_view::npos; }

  /// Usual names; or any names, if one of them stands above numbers.
  static bool is_header(const TableRow& row, Rows below);

  std::vector<Column> by_names(Rows rows, Kind kind) const;

  /// Of three columns that should all be texts. Those can be single ids too, but hardly beside words, or hardly ever
  /// any but the lowest ones.
  static bool holds_labels(Rows rows, std::size_t place);

  static std::vector<Column> by_content(Rows rows, Kind kind);

  char delimiter_;
  std::vector<Column> columns_;
  TableRow header_;
};

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_TEXT)
#include <sampan/text/impl/pair_layout.ipp>
#endif
