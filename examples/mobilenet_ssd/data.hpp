// Chooses and reads the training and the test images.
#pragma once

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <optional>
#include <sampan/vision/datasets/splits.hpp>
#include <sampan/vision/hold_out.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "mobilenet_ssd/flags.hpp"

namespace ssd {

using namespace sampan;

inline std::filesystem::path data_folder(const Flags& flags) {
  if (!flags.data_dir.empty()) return flags.data_dir;
  std::filesystem::path usual = flags.dataset == "pascalvoc" ? "data/pascalvoc" : "data/coco";
  const std::filesystem::path list = flags.train_list.empty() ? flags.test_list : flags.train_list;
  return !exists(usual) && is_regular_file(list) ? absolute(list).parent_path() : usual;
}

class DataFolder {
 public:
  explicit DataFolder(const Flags& flags)
      : flags_(flags), folder_(existing(data_folder(flags))), splits_(folder_, split_options(flags)) {}

  /// The held-out part has no images if there is nothing to evaluate on. If the classes are `known` in another order,
  /// they take that order.
  vision::AnnotationSplit for_training(const std::vector<std::string>& known) {
    const std::string list = training_list();
    vision::AnnotationSplit split{read(list, {}), {}};
    if (split.training.classes != known && std::ranges::is_permutation(split.training.classes, known)) {
      split.training = read(list, known);
    }
    if (const std::optional<std::string> test = flags_.val_fraction ? std::nullopt : validation_list(list)) {
      split.held_out = read(*test, split.training.classes);
      separate(split);
    } else {
      if (!flags_.val_fraction) say("there is no test split, so a fifth is held out; --val_fraction sets that");
      split = vision::hold_out(std::move(split.training), flags_.val_fraction.value_or(usual_fraction));
    }
    return {shortened(std::move(split.training)), shortened(std::move(split.held_out))};
  }

  vision::Annotations for_evaluation(const std::vector<std::string>& classes) {
    if (!flags_.test_list.empty()) return shortened(read(splits_.list_for(flags_.test_list), classes));
    if (const std::optional<std::string> test = flags_.val_fraction ? std::nullopt : splits_.test()) {
      return shortened(read(*test, classes));
    }
    vision::Annotations all = read(training_list(), classes);
    const double fraction = flags_.val_fraction.value_or(usual_fraction);
    if (fraction == 0) return shortened(std::move(all));
    say("only the images that training holds out count; give the --val_fraction that it had, or 0 for all images");
    return shortened(vision::hold_out(std::move(all), fraction).held_out);
  }

 private:
  static constexpr double usual_fraction = 0.2;

  static std::filesystem::path existing(std::filesystem::path folder) {
    if (!is_directory(folder)) throw IoError(folder.string() + ": there is no such folder; name yours with --data_dir");
    return folder;
  }

  static vision::FolderSplitsOptions split_options(const Flags& flags) {
    const bool coco = flags.dataset.starts_with("coco");
    return {.coco = coco, .year = coco ? flags.dataset.substr(4) : "", .skip_bad_files = flags.skip_bad_files};
  }

  std::string training_list() const {
    if (!flags_.train_list.empty()) return splits_.list_for(flags_.train_list);
    if (const std::optional<std::string> list = splits_.training(flags_.test_list.empty())) return *list;
    throw IoError(folder_.string() + ": it has " + std::to_string(splits_.coco_files().size()) +
                  " JSON files and no training split; name the COCO files with --train_list and --test_list");
  }

  std::optional<std::string> validation_list(const std::string& training) const {
    return flags_.test_list.empty() ? splits_.validation(training) : splits_.list_for(flags_.test_list);
  }

  /// Takes the test images out of the training set, unless the user has named that set.
  void separate(vision::AnnotationSplit& split) {
    vision::Annotations rest = vision::without_images_of(split.held_out, split.training);
    const std::size_t shared = split.training.images.size() - rest.images.size();
    if (shared == 0) return;
    if (!flags_.train_list.empty() || rest.images.empty()) {
      return say(std::to_string(shared) + " test images are trained on too, so the mAP will be too high");
    }
    split.training = std::move(rest);
    say(std::to_string(shared) + " test images are left out of the training");
  }

  vision::Annotations read(const std::string& list, const std::vector<std::string>& classes) {
    vision::Annotations annotations = splits_.read(list, classes);
    for (const std::string& note : annotations.notes) say(note);
    say((list.empty() ? folder_.string() : list) + ": " + std::to_string(annotations.images.size()) + " images");
    return annotations;
  }

  vision::Annotations shortened(vision::Annotations annotations) const {
    if (flags_.is_toy > 0 && std::ssize(annotations.images) > flags_.is_toy) annotations.images.resize(flags_.is_toy);
    return annotations;
  }

  void say(const std::string& note) {
    if (said_.insert(note).second) std::cout << note << std::endl;
  }

  const Flags& flags_;
  std::filesystem::path folder_;
  vision::FolderSplits splits_;
  std::set<std::string> said_;
};

}  // namespace ssd
