// The files and folders that divide a data set into splits.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/vision/datasets/label_folder.hpp>
#include <sampan/vision/image_files.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::detail {

struct ListEntry {
  std::filesystem::path labels{};  ///< empty for a YOLO image with nothing in it
  std::filesystem::path image{};   ///< empty if it is still to be found
  std::string fault{};             ///< why its line cannot be used
};

ListEntry entry_for_image(const LabelFolder& folder, const std::filesystem::path& image);

/// A line has an image and its file of labels, one of the two, or their stem.
class ImageList {
 public:
  using Path = std::filesystem::path;

  /// `folder` must outlive the list.
  ImageList(const LabelFolder& folder, Path path) : folder_(folder), path_(std::move(path)), lines_(path_) {}

  std::optional<ListEntry> next();

 private:
  static std::string_view unquoted(std::string_view cell);

  bool is_labels(const Path& path) const { return lower_extension(path) == format_extension(folder_.format()); }

  /// Made of words that head such columns, like "image_path,annotation".
  static bool is_header(std::string_view line);

  ListEntry parse(std::string_view line) const;
  ListEntry single(std::string_view given) const;

  /// Relative to the data set's folder, or else to the list's or the working directory; or else from another machine.
  Path located(const Path& given) const;

  /// Without the "./" that lists start with. ".." stays, for it may follow a link.
  static Path tidied(const Path& path);

  const LabelFolder& folder_;
  Path path_;
  io::LineReader lines_;
  bool is_first_ = true;
};

/// The list files of a split: NAME.txt at the root, or else that in every ImageSets/Main.
std::vector<std::filesystem::path> lists_named(const LabelFolder& folder, const std::string& name);

/// Sorted, and without the lists of single classes, such as cat_train beside train.
std::vector<std::string> split_names_in(const LabelFolder& folder);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/image_lists.ipp>
#endif
