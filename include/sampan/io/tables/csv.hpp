// CSV files of numbers and categories, as a data set or as a stream.
#pragma once

#include <algorithm>
#include <concepts>
#include <filesystem>
#include <memory>
#include <optional>
#include <sampan/data/tensor_dataset.hpp>
#include <sampan/io/tables/csv_file.hpp>
#include <sampan/io/tables/row_buffer.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail {

template <std::floating_point T>
inline constexpr NumberRange range_of = std::same_as<T, float> ? NumberRange::of_float : NumberRange::of_double;

}  // namespace sampan::detail

namespace sampan::io {

/// A data::Stream of a file's rows. A sample is its features [features] and its targets [targets].
template <std::floating_point T = float>
class CsvStream {
  using File = detail::CsvFile;

 public:
  explicit CsvStream(const std::filesystem::path& path, const CsvOptions& options = {})
      : file_(std::make_shared<const File>(path, options, detail::range_of<T>)) {}

  std::vector<std::string> feature_names() const { return file_->feature_names(); }
  std::vector<std::string> target_names() const { return file_->target_names(); }
  const Categories& categories() const { return file_->categories(); }

  class Reader {
   public:
    explicit Reader(std::shared_ptr<const File> file) : file_(std::move(file)), rows_(file_->rows()) {}

    /// The features, and then the targets.
    std::optional<std::vector<T>> next() {
      if (!rows_.next()) return std::nullopt;
      return std::vector<T>(rows_.values().begin(), rows_.values().end());
    }

    /// How many bad rows have been passed over.
    Index skipped() const { return rows_.skipped(); }
    /// How many values the samples so far have lacked.
    Index missing() const { return rows_.missing(); }

   private:
    std::shared_ptr<const File> file_;
    detail::CsvRows rows_;
  };

  Reader open() const { return Reader(file_); }

  auto decode(const std::vector<T>& values) const {
    const std::size_t features = file_->feature_names().size();
    return std::pair(Tensor<Shape<dyn>, T>(std::span(values).first(features)),
                     Tensor<Shape<dyn>, T>(std::span(values).subspan(features)));
  }

 private:
  std::shared_ptr<const File> file_;
};

/// A whole file in memory. As a data set, it has the samples of a CsvStream.
template <std::floating_point T = float>
struct CsvTable {
  Tensor<Shape<dyn, dyn>, T> features;  ///< [rows, features]
  Tensor<Shape<dyn, dyn>, T> targets;   ///< [rows, targets]
  std::vector<std::string> feature_names;
  std::vector<std::string> target_names;
  Index skipped = 0;        ///< bad lines
  Index missing = 0;        ///< values that the samples lack
  Categories categories{};  ///< for the option `known` of a test file

  Index size() const { return features.dims()[0]; }
  auto operator[](Index row) const { return data::TensorDataset{features, targets}[row]; }
  auto gather(std::span<const Index> rows) const { return data::TensorDataset{features, targets}.gather(rows); }
};

/// `io::read_csv("flats.csv", {.targets = {"price"}})`.
///
/// The layout is judged by the first 200 rows, or by fewer if they pass 256 KiB. The delimiter is a tab, a semicolon, a
/// bar, a comma or runs of spaces, or is given by Excel's `sep=` line. A header of numbers alone looks like data. A
/// title above the header, a repeated header, comments, empty columns and the row names that pandas and R write are
/// passed over. A line can have 64 MiB, and a row a million cells.
///
/// Cells can be quoted. Numbers can have groups of thousands, an exponent or a percent sign, or be true or false. A
/// whole number is kept exactly or refused: float holds all up to 16,777,216, and double up to 2^53. One such as
/// 1.23457e+08 is a measurement, and is rounded. An empty cell, NA, N/A, NaN, null, None, "?" and "-" are missing
/// values.
///
/// What is ambiguous is an IoError that names the line and the option that settles it:
///
/// - 1,234, or 1.234 between tabs, semicolons or bars, if no other cell shows the decimal mark; and two different
///   marks.
/// - A first row of both words and numbers, and a title above rows that have no header.
/// - A comment that would do as a row, and values in a column without a name. The first column is taken for row names
///   if it holds words, a count, or 20 or more distinct whole numbers below twice their number.
/// - A summary: a row with a label such as Total or Average, at the top or the foot or with the sums or means of the
///   rows above; or a last row that holds their exact sums.
/// - With `missing`, several empty rows at the end, and a blank line amid a table of one column. Without it, any empty
///   row but those at the end.
///
/// A column is taken for words if its first rows have no number, and are not mostly prices, dates or numbers with
/// units. Its names are numbered from 0 in sorted order, which takes one more pass over the file; a table can have a
/// million, of 32 MiB in all. Unless the column is listed in `categories`, it is refused for a later number, for two
/// names that differ only in case, spaces, Unicode form or a final full stop, and, from 20 rows, for more names than
/// half its rows. Among words, "none" and "-" are words, and any other missing feature is a category of its own. A
/// missing class is an error, unless `missing` is negative.
template <std::floating_point T = float>
CsvTable<T> read_csv(const std::filesystem::path& path, const CsvOptions& options = {}) {
  const detail::CsvFile file(path, options, detail::range_of<T>);
  const Index width = std::ssize(file.feature_names());
  // A guess is not trusted with more than a GiB, so that a large file with a bad row is refused for that row.
  const Index most_rows = (Index{1} << 27) / (width + std::ssize(options.targets) + 1);
  detail::RowBuffer<T> features(width, std::min(file.expected_rows(), most_rows));
  detail::RowBuffer<T> targets(std::ssize(options.targets), std::min(file.expected_rows(), most_rows));
  detail::CsvRows rows = file.rows();
  while (rows.next()) {
    features.append(rows.values().data());
    targets.append(rows.values().data() + width);
  }
  if (rows.samples() == 0) {
    detail::fail<IoError>(detail::display_name(path), ": it has no rows of numbers",
                          rows.skipped() > 0 ? "; without skip_bad_lines, the error says why" : "");
  }
  return {features.finish(), targets.finish(), file.feature_names(), file.target_names(),
          rows.skipped(),    rows.missing(),   file.categories()};
}

}  // namespace sampan::io
