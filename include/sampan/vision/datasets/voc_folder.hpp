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

inline bool is_existing_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

class VocFolder {
 public:
  using Path = std::filesystem::path;
  using Paths = std::vector<Path>;

  explicit VocFolder(Path root) : root_(std::move(root)) {
    for (Path& file : visible_files(root_, true)) {
      const std::string parent = lowercased(file.parent_path().filename().native());
      if (lower_extension(file) == ".xml") {
        annotations_by_stem_[stem_of(file)].push_back(file);
        annotations_.push_back(std::move(file));
      } else if (has_image_extension(file)) {
        // Masks share their photographs' stems.
        if (parent != "segmentationclass" && parent != "segmentationobject") images_[stem_of(file)].push_back(file);
      } else if (class_list_rank(file) < class_list_names.size()) {
        class_lists_.push_back(std::move(file));
      } else if (lower_extension(file) == ".txt") {
        texts_.push_back(std::move(file));
      }
    }
  }

  const Path& root() const { return root_; }
  const Paths& annotations() const { return annotations_; }
  /// The other .txt files, among which are the lists.
  const Paths& texts() const { return texts_; }

  Paths images() const {
    Paths all;
    for (const auto& [stem, files] : images_) all.insert(all.end(), files.begin(), files.end());
    return all;
  }

  /// The one nearest to the root.
  std::optional<Path> class_list() const {
    if (class_lists_.empty()) return std::nullopt;
    return std::ranges::min(class_lists_, {}, [](const Path& file) {
      return std::pair{std::distance(file.begin(), file.end()), class_list_rank(file)};
    });
  }

  /// The innermost folder below the root that is named like a split, or nothing.
  std::string split_of(const Path& file) const {
    constexpr std::array<std::string_view, 8> names{"train", "training",   "trainval", "val",
                                                    "valid", "validation", "test",     "testing"};
    std::string split;
    for (const Path& part : file.parent_path().lexically_relative(root_)) {
      if (std::string name = lowercased(part.native()); std::ranges::count(names, name) > 0) split = std::move(name);
    }
    return split;
  }

  /// Those below `within` that are called `stem`, which may start with folders.
  Paths annotations_called(const std::string& stem, const Path& within) const {
    Paths found;
    for (const Path& file : lookup(annotations_by_stem_, lowercased(Path(stem).filename().native()))) {
      const std::string own = (file.parent_path() / stem_of(file)).native();
      if (lowercased(own).ends_with(lowercased("/" + stem)) && own.starts_with((within / "").native())) {
        found.push_back(file);
      }
    }
    // Case decides only between files that differ in nothing else.
    const auto differs = [&](const Path& file) { return file.stem() != Path(stem).filename(); };
    if (!std::ranges::all_of(found, differs)) std::erase_if(found, differs);
    return found;
  }

  /// The nearest XML files with the image's stem.
  Paths annotations_of(const Path& image) const { return nearest(lookup(annotations_by_stem_, stem_of(image)), image); }

  /// The nearest images with the file's stem, or else with the name that is written in it. Names are tried second
  /// because files are renamed and copied without it being changed.
  Paths images_of(const Path& xml, const std::string& written_name) const {
    for (const std::string& stem : {stem_of(xml), stem_of(written_name)}) {
      Paths found = nearest(lookup(images_, stem), xml);
      std::erase_if(found, [&](const Path& image) {
        const Paths owners = annotations_of(image);
        return !owners.empty() && std::ranges::count(owners, xml) == 0;
      });
      const auto is_written = [&](const Path& image) { return image.filename() == written_name; };
      if (std::ranges::any_of(found, is_written)) std::erase_if(found, std::not_fn(is_written));
      if (!found.empty()) return found;
    }
    return {};
  }

 private:
  using ByStem = std::map<std::string, Paths>;

  static constexpr std::array<std::string_view, 5> class_list_names{"label_list", "label_list.txt", "labelmap.txt",
                                                                    "classes.txt", "labels.txt"};

  static std::size_t class_list_rank(const Path& file) {
    const auto* const found = std::ranges::find(class_list_names, lowercased(file.filename().native()));
    return static_cast<std::size_t>(found - class_list_names.begin());
  }

  /// In lower case, as Windows compares names. That of cat.jpg.xml is "cat".
  static std::string stem_of(const Path& file) {
    const Path stem = file.stem();
    return lowercased((has_image_extension(stem) ? stem.stem() : stem).native());
  }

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

  static Paths nearest(const Paths& files, const Path& to) {
    Paths best;
    for (const Path& file : files) {
      if (!best.empty() && nearness(file, to) < nearness(best.front(), to)) continue;
      if (!best.empty() && nearness(file, to) > nearness(best.front(), to)) best.clear();
      best.push_back(file);
    }
    return best;
  }

  Path root_;
  Paths annotations_;
  Paths texts_;
  Paths class_lists_;
  ByStem annotations_by_stem_;
  ByStem images_;
};

}  // namespace sampan::detail
