// The files and folders that divide a Pascal VOC data set into splits.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/vision/datasets/voc_folder.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::detail {

struct VocEntry {
  std::filesystem::path xml{};
  std::filesystem::path image{};  ///< empty if it is still to be found
  std::string fault{};            ///< why its line cannot be used
};

/// A line has an image and its XML file, one of the two, or their stem.
class VocList {
 public:
  using Path = std::filesystem::path;

  /// `folder` must outlive the list.
  VocList(const VocFolder& folder, Path path) : folder_(folder), path_(std::move(path)), lines_(path_) {}

  std::optional<VocEntry> next();

 private:
  static std::string_view unquoted(std::string_view cell);

  static bool is_xml(const Path& path) { return lower_extension(path) == ".xml"; }

  /// Made of words that head such columns, like "image_path,annotation".
  static bool is_header(std::string_view line);

  VocEntry parse(std::string_view line) const;
  VocEntry single(std::string_view given) const;

  /// Relative to the data set's folder, or else to the list's or the working directory.
  Path located(const Path& given) const;

  /// Without the "./" that lists start with. ".." stays, for it may follow a link.
  static Path tidied(const Path& path);

  const VocFolder& folder_;
  Path path_;
  io::LineReader lines_;
  bool is_first_ = true;
};

/// The list files of a split: NAME.txt at the root, or else that in every ImageSets/Main.
std::vector<std::filesystem::path> voc_lists_named(const VocFolder& folder, const std::string& name);

/// Sorted, and without the lists of single classes, such as cat_train beside train.
std::vector<std::string> voc_split_names(const VocFolder& folder);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/voc_lists.ipp>
#endif
