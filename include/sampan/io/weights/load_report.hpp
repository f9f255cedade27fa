// How a file's tensors compare with a model's.
#pragma once

#include <sampan/core/error.hpp>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <vector>

namespace sampan::io {

/// How a file's tensors compare with a model's.
struct LoadReport {
  /// A name that both have, with another shape or another kind of element.
  struct Mismatch {
    std::string name;
    /// As in "float [10, 128]". Both are in the file's layout.
    std::string in_file;
    std::string in_model;
  };

  std::vector<std::string> loaded;
  /// In the model only.
  std::vector<std::string> missing;
  /// In the file only.
  std::vector<std::string> unexpected;
  std::vector<Mismatch> mismatched;
  /// Left out by a WeightMap's `ignore`.
  std::vector<std::string> ignored;

  /// Whether nothing was left out on either side, except on purpose.
  bool complete() const { return missing.empty() && unexpected.empty() && mismatched.empty(); }

  /// One line for each tensor that was left out.
  std::string to_string() const;
};

}  // namespace sampan::io

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/load_report.ipp>
#endif
