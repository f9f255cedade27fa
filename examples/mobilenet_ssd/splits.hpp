// Finds out what format a folder has, and which splits.
#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <map>
#include <optional>
#include <sampan/vision/image_files.hpp>
#include <sampan/vision/voc.hpp>
#include <string>
#include <vector>

namespace ssd {

using namespace sampan;

/// As results are, and annotations are not.
inline bool holds_json_list(const std::filesystem::path& path) {
  char first = 0;
  return (std::ifstream(path) >> first) && first == '[';
}

class Splits {
 public:
  Splits(const std::filesystem::path& folder, const std::string& dataset) : folder_(folder) {
    if (dataset == "pascalvoc" && has_xml()) {
      for (const std::string& name : vision::voc_splits(folder)) lists_.emplace(usual_name(name), name);
      return;
    }
    const auto [children, files] = detail::visible_entries(folder);
    const std::string year = dataset.starts_with("coco") ? dataset.substr(4) : "";
    add_coco_files(files, "", year);
    for (const std::filesystem::path& child : children) {
      add_coco_files(detail::visible_entries(child).files, usual_name(child.filename().string()), year);
    }
    is_coco_ = dataset != "pascalvoc" || !coco_files_.empty();
  }

  bool is_coco() const { return is_coco_; }

  /// The list of the first of these splits that there is: train, trainval, val or test.
  std::optional<std::string> first_of(std::initializer_list<std::string> splits) const {
    for (const std::string& split : splits) {
      if (lists_.contains(split)) return lists_.at(split);
    }
    return {};
  }

  /// Of a folder without splits.
  std::string everything() const {
    if (!is_coco_) return "";
    if (coco_files_.size() == 1) return coco_files_.front();
    throw IoError(folder_.string() + ": it has " + std::to_string(coco_files_.size()) +
                  " JSON files and no training split; name the COCO files with --train_list and --test_list");
  }

  /// What a flag means: a split's name, or else a file.
  std::string list_for(const std::string& given) const {
    return is_coco_ ? first_of({usual_name(given)}).value_or(given) : given;
  }

  static std::string usual_name(const std::string& name) {
    const std::string lower = detail::lowercased(name);
    if (lower == "training") return "train";
    if (lower == "valid" || lower == "validation") return "val";
    return lower == "testing" ? "test" : lower;
  }

 private:
  bool has_xml() const {
    return std::ranges::any_of(detail::visible_files(folder_, true),
                               [](const auto& path) { return detail::lower_extension(path) == ".xml"; });
  }

  /// A split is named by its file, as in instances_train2017.json or train.json, or else by its folder.
  void add_coco_files(std::vector<std::filesystem::path> files, const std::string& folder_name,
                      const std::string& year) {
    const auto is_split = [](const std::string& name) {
      return name == "train" || name == "trainval" || name == "val" || name == "test";
    };
    std::ranges::sort(files);
    for (const std::filesystem::path& file : files) {
      if (detail::lower_extension(file) != ".json" || !is_regular_file(file) || holds_json_list(file)) continue;
      coco_files_.push_back(file.lexically_relative(folder_).string());
      std::string name = file.stem().string();
      if (!name.ends_with(year)) continue;
      if (name.starts_with("instances_")) name.erase(0, name.find('_') + 1);
      name = usual_name(name.substr(0, name.find_last_not_of("0123456789") + 1));
      if (!is_split(name)) name = folder_name;
      // Of several, such as one file for each image, none is the split's.
      if (is_split(name) && !lists_.emplace(name, coco_files_.back()).second) ambiguous_.push_back(name);
    }
    for (const std::string& name : ambiguous_) lists_.erase(name);
  }

  std::filesystem::path folder_;
  bool is_coco_ = false;
  std::map<std::string, std::string> lists_;
  std::vector<std::string> coco_files_;
  std::vector<std::string> ambiguous_;
};

}  // namespace ssd
