// Finds the training and the test images in a folder.
#pragma once

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <iostream>
#include <optional>
#include <sampan/vision/coco.hpp>
#include <sampan/vision/split_annotations.hpp>
#include <sampan/vision/voc.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "mobilenet_ssd/flags.hpp"

namespace ssd {

using namespace sampan;

inline std::filesystem::path data_folder(const Flags& flags) {
  if (!flags.data_dir.empty()) return flags.data_dir;
  return flags.reads_coco() ? "data/coco" : "data/pascalvoc";
}

class DataFolder {
 public:
  explicit DataFolder(const Flags& flags) : flags_(flags), folder_(data_folder(flags)) {
    if (!is_directory(folder_))
      throw IoError(folder_.string() + ": there is no such folder; name yours with --data_dir");
    if (!flags.reads_coco()) splits_ = vision::voc_splits(folder_);
  }

  /// The held-out part has no images if there is nothing to evaluate on.
  vision::AnnotationSplit for_training() {
    const std::string list = training_list();
    vision::AnnotationSplit split{read(list, {}), {}};
    const std::optional<std::string> test = flags_.val_fraction ? std::nullopt : validation_list(list);
    if (test) {
      split.held_out = read(*test, split.training.classes);
    } else {
      const double fraction = flags_.val_fraction.value_or(0.2);
      if (!flags_.val_fraction)
        std::cout << "there is no test split, so a fifth is held out; --val_fraction sets that\n";
      split = vision::split_annotations(std::move(split.training), fraction);
    }
    return {shortened(std::move(split.training)), shortened(std::move(split.held_out))};
  }

  vision::Annotations for_evaluation(const std::vector<std::string>& classes) {
    if (flags_.val_fraction.value_or(0) > 0) {
      return shortened(vision::split_annotations(read(training_list(), classes), *flags_.val_fraction).held_out);
    }
    const std::optional<std::string> test =
        flags_.test_list.empty() ? first_of({"test", "val", "valid"}) : flags_.test_list;
    if (!test)
      std::cout
          << "there is no test split, so all images count; --val_fraction=0.2 gives those that training holds out\n";
    return shortened(read(test.value_or(training_list()), classes));
  }

 private:
  /// Where the usual tools put the COCO file of a split.
  std::optional<std::string> coco_file(const std::string& split) const {
    const std::string year = flags_.dataset.substr(std::string("coco").size());
    for (const std::string& name :
         {"annotations/instances_" + split + year + ".json", split + "/_annotations.coco.json",
          "annotations/" + split + ".json", split + ".json"}) {
      if (exists(folder_ / name)) return name;
    }
    return {};
  }

  std::optional<std::string> first_of(std::initializer_list<std::string> splits) const {
    for (const std::string& split : splits) {
      if (std::ranges::count(splits_, split) > 0) return split;
      if (std::optional<std::string> file = flags_.reads_coco() ? coco_file(split) : std::nullopt) return file;
    }
    return {};
  }

  std::string only_coco_file() const {
    std::vector<std::string> found;
    for (const std::filesystem::path& place : {folder_, folder_ / "annotations"}) {
      if (!is_directory(place)) continue;
      for (const std::filesystem::path& path : std::filesystem::directory_iterator(place)) {
        if (path.extension() == ".json" && !path.filename().string().starts_with('.'))
          found.push_back(absolute(path).string());
      }
    }
    if (found.size() == 1) return found.front();
    throw IoError(folder_.string() + ": it has " + std::to_string(found.size()) +
                  " JSON files and no split; name the COCO files with --train_list and --test_list");
  }

  /// Empty for all of a VOC folder.
  std::string training_list() const {
    if (!flags_.train_list.empty()) return flags_.train_list;
    if (const std::optional<std::string> list = first_of({"trainval", "train"})) return *list;
    return flags_.reads_coco() ? only_coco_file() : "";
  }

  /// The best model is chosen on it, so a validation split comes before the test split unless it is trained on.
  std::optional<std::string> validation_list(const std::string& training) const {
    if (!flags_.test_list.empty()) return flags_.test_list;
    if (training.empty()) return {};
    const bool has_validation = std::filesystem::path(training).stem() == "trainval";
    const std::optional<std::string> list = has_validation ? first_of({"test"}) : first_of({"val", "valid", "test"});
    return list == training ? std::nullopt : list;
  }

  vision::Annotations read(const std::string& list, const std::vector<std::string>& classes) {
    const bool is_coco = flags_.reads_coco() || std::filesystem::path(list).extension() == ".json";
    const std::filesystem::path file = exists(folder_ / list) ? folder_ / list : std::filesystem::path(list);
    vision::Annotations annotations =
        is_coco
            ? vision::read_coco(file, {.classes = classes, .skip_bad_files = flags_.skip_bad_files})
            : vision::read_voc(folder_, {.list = list, .classes = classes, .skip_bad_files = flags_.skip_bad_files});
    for (const std::string& note : annotations.notes) {
      if (said_.insert(note).second) std::cout << note << '\n';
    }
    const std::string name = list.empty() ? folder_.string() : list;
    if (annotations.images.empty()) throw IoError(name + ": it has no usable image");
    std::cout << name << ": " << annotations.images.size() << " images" << std::endl;
    return annotations;
  }

  vision::Annotations shortened(vision::Annotations annotations) const {
    if (flags_.is_toy > 0 && std::ssize(annotations.images) > flags_.is_toy) annotations.images.resize(flags_.is_toy);
    return annotations;
  }

  const Flags& flags_;
  std::filesystem::path folder_;
  std::vector<std::string> splits_;
  std::set<std::string> said_;
};

}  // namespace ssd
