// Numeric CSV files, as a data set or as a stream.
#pragma once

#include <cmath>
#include <concepts>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <sampan/data/tensor_dataset.hpp>
#include <sampan/io/tables/csv_layout.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sampan::io {

/// A data::Stream of a file's rows. A sample is its features [features] and its targets [targets].
template <std::floating_point T = float>
class CsvStream {
  struct File {
    std::filesystem::path path;
    CsvOptions options;
    detail::CsvLayout layout;
  };

 public:
  explicit CsvStream(const std::filesystem::path& path, const CsvOptions& options = {})
      : file_(std::make_shared<const File>(File{path, options, {path, options}})) {}

  std::vector<std::string> feature_names() const { return names(0, file_->layout.feature_count()); }
  std::vector<std::string> target_names() const {
    return names(file_->layout.feature_count(), std::ssize(file_->layout.columns()));
  }

  class Reader {
   public:
    explicit Reader(std::shared_ptr<const File> file)
        : file_(std::move(file)), table_(file_->path, file_->layout.delimiter()) {}

    /// The features, and then the targets.
    std::optional<std::vector<T>> next() {
      while (advance()) {
        if (!file_->layout.is_data(row_)) continue;
        std::vector<T> values;
        const std::string fault = is_footer() ? "the last row is a total, and no sample; remove it" : parse(values);
        if (fault.empty()) return values;
        if (!file_->options.skip_bad_lines) table_.lines().refuse_at(row_.line, fault);
        ++skipped_;
      }
      return std::nullopt;
    }

    /// How many bad rows have been passed over.
    Index skipped() const { return skipped_; }

   private:
    bool advance() {
      if (!ahead_) return table_.next(row_);
      row_ = *std::exchange(ahead_, std::nullopt);
      return true;
    }

    bool is_footer() {
      const std::string name = detail::lowercased(row_.cells[0]);
      if (name != "total" && name != "totals" && name != "sum" && name != "grand total") return false;
      if (!table_.next(ahead_.emplace())) ahead_.reset();
      return !ahead_;
    }

    /// Says what is wrong with the row, if anything is.
    std::string parse(std::vector<T>& values) const {
      const detail::CsvLayout& layout = file_->layout;
      if (std::ssize(row_.cells) < layout.width() || row_.width() > layout.width()) {
        return detail::text("it has ", row_.width(), " cells, but the table has ", layout.width(), " columns");
      }
      values.reserve(layout.columns().size());
      for (const std::size_t place : layout.columns()) {
        const std::string& cell = row_.cells[place];
        const auto fault = [&](const char* what) {
          return detail::text("column ", detail::in_quotes(layout.name(place)), " has ", detail::in_quotes(cell), what);
        };
        std::optional<double> value = detail::written_number(cell, layout.decimal().value_or('.'));
        if (!layout.decimal() && cell.find_first_of(layout.delimiter() == ';' ? ".," : ",") != std::string::npos) {
          const std::optional<double> with_comma = detail::written_number(cell, ',');
          if (value && with_comma)
            table_.lines().refuse_at(row_.line,
                                     fault(", where the mark may be a decimal or a thousands one; set decimal"));
          if (with_comma) value = with_comma;
        }
        // Between commas, "5 200" is likelier to be the middle of "1,5 200,5" than a thousand.
        if (layout.delimiter() == ',' && cell.find(' ') != std::string::npos && !cell.ends_with('%')) value.reset();
        if (!value && !detail::is_missing_value(cell))
          return fault(", which is no number; list a column of text in ignore");
        if (!value && !file_->options.missing) return fault(", a missing value; set missing, or skip_bad_lines");
        if (value && std::abs(*value) > std::numeric_limits<T>::max()) return fault(", which is too large for float");
        values.push_back(static_cast<T>(value ? *value : *file_->options.missing));
      }
      return {};
    }

    std::shared_ptr<const File> file_;
    detail::TableReader table_;
    detail::TableRow row_;
    std::optional<detail::TableRow> ahead_;
    Index skipped_ = 0;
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
