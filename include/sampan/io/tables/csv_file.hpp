// What all passes over a CSV file share: its layout, and the numbers that stand for its words.
#pragma once

#include <filesystem>
#include <sampan/io/tables/csv_rows.hpp>
#include <string>
#include <vector>

namespace sampan::detail {

class CsvFile {
 public:
  /// Reads the whole file once, if it has columns of words whose names are not known.
  CsvFile(std::filesystem::path path, io::CsvOptions options, NumberRange range);
  CsvFile(const CsvFile&) = delete;
  CsvFile& operator=(const CsvFile&) = delete;
  ~CsvFile() = default;

  /// The file must outlive them.
  CsvRows rows() const { return {path_, options_, layout_, range_, &codes_}; }

  Index expected_rows() const { return layout_.expected_rows(); }
  const io::Categories& categories() const { return categories_; }
  const std::vector<std::string>& feature_names() const { return feature_names_; }
  const std::vector<std::string>& target_names() const { return target_names_; }

 private:
  io::Categories learn_categories() const;
  void check_names(const std::string& column, const WordIndex& first_lines, Index rows) const;

  std::filesystem::path path_;
  io::CsvOptions options_;
  CsvLayout layout_;
  NumberRange range_;
  io::Categories categories_;
  std::vector<WordIndex> codes_;  ///< for each of the layout's columns
  std::vector<std::string> feature_names_;
  std::vector<std::string> target_names_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/tables/impl/csv_file.ipp>
#endif
