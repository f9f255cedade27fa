// The rows of a table that sum up other rows, and so are no samples.
#pragma once

#include <optional>
#include <sampan/core/element.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::detail {

/// Whether a cell reads like "Total:", "All", "Average" or "North total".
bool is_summary_label(std::string_view cell);

/// The sums of the rows so far, column by column.
class ColumnSums {
 public:
  /// A missing value is empty.
  using Row = std::span<const std::optional<double>>;

  void add(Row row);

  /// Whether `row` has the sums, `or_means`, as a spreadsheet would round them. That can be chance, so it needs a
  /// label too.
  bool are_summed_up_by(Row row, bool or_means) const;

  /// Exactly, and in so many terms that it is hardly chance.
  bool are_totalled_by(Row row) const;

 private:
  struct Column {
    double sum = 0;
    Index values = 0;
    Index nonzero = 0;
  };
  std::vector<Column> columns_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/tables/impl/summary_rows.ipp>
#endif
