// Numeric CSV files, as a data set or as a stream.
#pragma once

#include <concepts>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <sampan/data/tensor_dataset.hpp>
#include <sampan/io/tables/csv_rows.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sampan::io {

/// A data::Stream of a file's rows. A sample is its features [features] and its targets [targets].
template <std::floating_point T = float>
class CsvStream {
  using File = detail::CsvFile;

 public:
  explicit CsvStream(const std::filesystem::path& path, const CsvOptions& options = {})
      : file_(std::make_shared<const File>(File{path, options, {path, options}})) {}

  std::vector<std::string> feature_names() const { return names(0, file_->layout.feature_count()); }
  std::vector<std::string> target_names() const {
    return names(file_->layout.feature_count(), std::ssize(file_->layout.columns()));
  }

  class Reader {
   public:
    explicit Reader(std::shared_ptr<const File> file) : rows_(std::move(file), std::numeric_limits<T>::max()) {}

    /// The features, and then the targets.
    std::optional<std::vector<T>> next() {
      if (!rows_.next(values_)) return std::nullopt;
      return std::vector<T>(values_.begin(), values_.end());
    }

    /// How many bad rows have been passed over.
    Index skipped() const { return rows_.skipped(); }

   private:
    detail::CsvRows rows_;
    std::vector<double> values_;
  };

  Reader open() const { return Reader(file_); }

  auto decode(const std::vector<T>& values) const {
    const auto features = static_cast<std::size_t>(file_->layout.feature_count());
    return std::pair(Tensor<Shape<dyn>, T>(std::span(values).first(features)),
                     Tensor<Shape<dyn>, T>(std::span(values).subspan(features)));
  }

 private:
  std::vector<std::string> names(Index first, Index end) const {
    std::vector<std::string> found;
    for (Index i = first; i < end; ++i) found.push_back(file_->layout.name(file_->layout.columns()[i]));
    return found;
  }

  std::shared_ptr<const File> file_;
};

/// A whole file in memory. As a data set, it has the samples of a CsvStream.
template <std::floating_point T = float>
struct CsvTable {
  Tensor<Shape<dyn, dyn>, T> features;  ///< [rows, features]
  Tensor<Shape<dyn, dyn>, T> targets;   ///< [rows, targets]
  std::vector<std::string> feature_names;
  std::vector<std::string> target_names;
  Index skipped = 0;  ///< bad lines

  Index size() const { return features.dims()[0]; }
  auto operator[](Index row) const { return data::TensorDataset{features, targets}[row]; }
  auto gather(std::span<const Index> rows) const { return data::TensorDataset{features, targets}.gather(rows); }
};

/// `io::read_csv("flats.csv", {.targets = {"price"}})`.
template <std::floating_point T = float>
CsvTable<T> read_csv(const std::filesystem::path& path, const CsvOptions& options = {}) {
  const CsvStream<T> stream(path, options);
  const Index width = std::ssize(stream.feature_names());
  std::vector<T> features;
  std::vector<T> targets;
  Index rows = 0;
  auto reader = stream.open();
  for (; const std::optional<std::vector<T>> values = reader.next(); ++rows) {
    features.insert(features.end(), values->begin(), values->begin() + width);
    targets.insert(targets.end(), values->begin() + width, values->end());
  }
  if (rows == 0) {
    detail::fail<IoError>(detail::display_name(path), ": it has no rows of numbers",
                          reader.skipped() > 0 ? "; without skip_bad_lines, the error says why" : "");
  }
  return {{features, {rows, width}},
          {targets, {rows, options.targets.size()}},
          stream.feature_names(),
          stream.target_names(),
          reader.skipped()};
}

}  // namespace sampan::io
