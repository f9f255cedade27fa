// What a Pascal VOC folder holds, and which image belongs to which XML file.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/vision/image_files.hpp>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace sampan::detail {

bool is_existing_file(const std::filesystem::path& path);

class VocFolder {
 public:
  using Path = std::filesystem::path;
  using Paths = std::vector<Path>;

  explicit VocFolder(Path root);

  const Path& root() const { return root_; }
  const Paths& annotations() const { return annotations_; }
  /// The other .txt files, among which are the lists.
  const Paths& texts() const { return texts_; }

  Paths images() const;

  /// The one nearest to the root.
  std::optional<Path> class_list() const;

  /// The innermost folder below the root that is named like a split, or nothing.
  std::string split_of(const Path& file) const;

  /// Those below `within` that are called `stem`, which may start with folders.
  Paths annotations_called(const std::string& stem, const Path& within) const;

  /// The nearest XML files with the image's stem.
  Paths annotations_of(const Path& image) const { return nearest(lookup(annotations_by_stem_, stem_of(image)), image); }

  /// The nearest images with the file's stem, or else with the name that is written in it. Names are tried second
  /// because files are renamed and copied without it being changed.
  Paths images_of(const Path& xml, const std::string& written_name) const;

 private:
  using ByStem = std::map<std::string, Paths>;

  static constexpr std::array<std::string_view, 5> class_list_names{"label_list", "label_list.txt", "labelmap.txt",
                                                                    "classes.txt", "labels.txt"};

  static std::size_t class_list_rank(const Path& file);

  /// In lower case, as Windows compares names. That of cat.jpg.xml is "cat".
  static std::string stem_of(const Path& file);

  static const Paths& lookup(const ByStem& files, const std::string& stem) {
    static const Paths none;
    const auto found = files.find(stem);
    return found != files.end() ? found->second : none;
  }

  /// Higher is nearer: beside it; then the most leading folders in common; then the most trailing ones, as in
  /// images/train and labels/train; then in a folder with the usual name; then with the stem's case.
  static auto nearness(const Path& file, const Path& to) {
    const auto folder = [](std::string_view path) { return path.substr(0, path.rfind('/') + 1); };
    const std::string_view a = folder(file.native());
    const std::string_view b = folder(to.native());
    const auto leading = std::count(a.begin(), std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first, '/');
    const auto trailing = std::count(a.rbegin(), std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first, '/');
    const bool is_usual = a.ends_with("/JPEGImages/") || a.ends_with("/Annotations/") || a.ends_with("/images/") ||
                          a.ends_with("/annotations/");
    const auto stem = [](std::string_view path) { return path.substr(0, path.rfind('.')); };
    return std::tuple{a == b, leading, trailing, is_usual,
                      stem(file.native()).substr(a.size()) == stem(to.native()).substr(b.size())};
  }

  static Paths nearest(const Paths& files, const Path& to);

  Path root_;
  Paths annotations_;
  Paths texts_;
  Paths class_lists_;
  ByStem annotations_by_stem_;
  ByStem images_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/voc_folder.ipp>
#endif
