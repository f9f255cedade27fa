// Finds out which format a folder of labelled images has, and which splits.
#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <map>
#include <optional>
#include <sampan/vision/coco.hpp>
#include <sampan/vision/image_files.hpp>
#include <sampan/vision/voc.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sampan::vision {

/// Whether the file starts as COCO's results do, with a JSON list. Annotations are a JSON object.
inline bool holds_coco_results(const std::filesystem::path& path) {
  char first = 0;
  return (std::ifstream(path) >> first) && first == '[';
}

/// Options of FolderSplits.
struct FolderSplitsOptions {
  /// Takes the folder for COCO's even if it has XML files.
  bool coco = false;
  /// Only a COCO file whose name ends in this, such as "2017", can be a split's.
  std::string year{};
  /// As for read_voc and read_coco.
  bool skip_bad_files = false;
};

/// The splits of a folder in Pascal VOC's or COCO's format. Each is given as a *list*, which `read` takes: a VOC
/// split's name, the path of a list file or a COCO file, or an empty text for all of a VOC folder.
///
/// Splits are known in any case, and also as "training", "valid", "validation" and "testing". A COCO file, in the
/// folder or one below it, belongs to the split that its name or else its folder's names.
class FolderSplits {
 public:
  /// Throws IoError if the folder cannot be listed.
  explicit FolderSplits(std::filesystem::path folder, FolderSplitsOptions options = {})
      : folder_(std::move(folder)), options_(std::move(options)) {
    if (!options_.coco && has_xml()) {
      for (const std::string& name : voc_splits(folder_)) lists_.emplace(usual_name(name), name);
      return;
    }
    const auto [children, files] = detail::visible_entries(folder_);
    add_coco_files(files, "");
    for (const std::filesystem::path& child : children) {
      add_coco_files(detail::visible_entries(child).files, usual_name(child.filename().string()));
    }
    is_coco_ = options_.coco || !coco_files_.empty();
  }

  bool is_coco() const { return is_coco_; }
  /// All that were found, relative to the folder.
  const std::vector<std::string>& coco_files() const { return coco_files_; }

  /// "trainval" or else "train", but "train" first if only "val" is left to evaluate on and `needs_held_out`. Without
  /// either, the whole folder; and none if that has not exactly one COCO file.
  std::optional<std::string> training(bool needs_held_out = true) const {
    const bool needs_val = needs_held_out && !lists_.contains("test") && lists_.contains("val");
    if (auto list = needs_val ? first_of({"train", "trainval"}) : first_of({"trainval", "train"})) return list;
    if (!is_coco_) return "";
    return coco_files_.size() == 1 ? std::optional(coco_files_.front()) : std::nullopt;
  }

  /// What to choose the best model on: "val", unless `training_list` is "trainval", or else "test".
  std::optional<std::string> validation(const std::string& training_list) const {
    const bool has_val = usual_name(std::filesystem::path(training_list).stem().string()) == "trainval";
    const std::optional<std::string> list = has_val ? first_of({"test"}) : first_of({"val", "test"});
    return list == training_list ? std::nullopt : list;
  }

  /// "test", or else "val".
  std::optional<std::string> test() const { return first_of({"test", "val"}); }

  /// The list that a user means by a split's name or a file's.
  std::string list_for(const std::string& given) const {
    return is_coco_ ? first_of({usual_name(given)}).value_or(given) : given;
  }

  /// With read_voc or read_coco. A path is relative to the folder, or else to the working directory.
  Annotations read(const std::string& list, const std::vector<std::string>& classes = {}) const {
    if (!is_coco_ && detail::lower_extension(list) != ".json") {
      return read_voc(folder_, {.list = list, .classes = classes, .skip_bad_files = options_.skip_bad_files});
    }
    const std::filesystem::path file = exists(folder_ / list) ? folder_ / list : std::filesystem::path(list);
    return read_coco(file, {.classes = classes, .skip_bad_files = options_.skip_bad_files});
  }

 private:
  static std::string usual_name(const std::string& name) {
    const std::string lower = detail::lowercased(name);
    if (lower == "training") return "train";
    if (lower == "valid" || lower == "validation") return "val";
    return lower == "testing" ? "test" : lower;
  }

  std::optional<std::string> first_of(std::initializer_list<std::string> splits) const {
    for (const std::string& split : splits) {
      if (lists_.contains(split)) return lists_.at(split);
    }
    return {};
  }

  bool has_xml() const {
    return std::ranges::any_of(detail::visible_files(folder_, true),
                               [](const auto& path) { return detail::lower_extension(path) == ".xml"; });
  }

  /// A split is named by its file, as in instances_train2017.json or train.json, or else by its folder.
  void add_coco_files(std::vector<std::filesystem::path> files, const std::string& folder_name) {
    const auto is_split = [](const std::string& name) {
      return name == "train" || name == "trainval" || name == "val" || name == "test";
    };
    std::ranges::sort(files);
    for (const std::filesystem::path& file : files) {
      if (detail::lower_extension(file) != ".json" || !is_regular_file(file) || holds_coco_results(file)) continue;
      coco_files_.push_back(file.lexically_relative(folder_).string());
      std::string name = file.stem().string();
      if (!name.ends_with(options_.year)) continue;
      if (name.starts_with("instances_")) name.erase(0, name.find('_') + 1);
      name = usual_name(name.substr(0, name.find_last_not_of("0123456789") + 1));
      if (!is_split(name)) name = folder_name;
      // Of several, such as one file for each image, none is the split's.
      if (is_split(name) && !lists_.emplace(name, coco_files_.back()).second) ambiguous_.push_back(name);
    }
    for (const std::string& name : ambiguous_) lists_.erase(name);
  }

  std::filesystem::path folder_;
  FolderSplitsOptions options_;
  bool is_coco_ = false;
  std::map<std::string, std::string> lists_;
  std::vector<std::string> coco_files_;
  std::vector<std::string> ambiguous_;
};

/// `training` without the images that `held_out` has too, under whatever path.
inline Annotations without_images_of(const Annotations& held_out, Annotations training) {
  std::set<std::filesystem::path> held;
  for (const AnnotatedImage& image : held_out.images) held.insert(std::filesystem::weakly_canonical(image.path));
  std::erase_if(training.images, [&](const AnnotatedImage& image) {
    return held.contains(std::filesystem::weakly_canonical(image.path));
  });
  return training;
}

}  // namespace sampan::vision
