// Chooses and reads the training, the validation and the test images.
#pragma once

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <map>
#include <optional>
#include <sampan/models/ssd/detector_settings.hpp>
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
  std::filesystem::path usual = flags.dataset.starts_with("coco") ? "data/coco" : "data/pascalvoc";
  const std::filesystem::path list = flags.train_list.empty() ? flags.test_list : flags.train_list;
  return !exists(usual) && is_regular_file(list) ? absolute(list).parent_path() : usual;
}

class DataFolder {
 public:
  explicit DataFolder(const Flags& flags)
      : flags_(flags), folder_(existing(data_folder(flags))), splits_(folder_, split_options(flags)) {}

  /// The held-out part is for validation, and has no images if there is nothing to validate on. If `model` has the
  /// classes in another order, they take that order. The training images are added to its `trained_on`.
  vision::AnnotationSplit for_training(models::DetectorSettings& model) {
    const std::string list = training_list();
    vision::AnnotationSplit split{read_in_order_of(model, list), {}};
    const std::optional<std::string> validation = flags_.val_fraction ? std::nullopt : validation_list(list);
    const std::optional<std::string> test = evaluation_list();
    const bool has_test = test && *test != list && !splits_.is_validation(*test);
    // A folder that lists its training and its validation images need not have labels for its test images.
    if (has_test && (list.empty() || !validation || !flags_.test_list.empty())) {
      set_aside(read(*test, split.training.classes), split.training);
    }
    if (validation) {
      split.held_out = read(*validation, split.training.classes);
      set_aside(split.held_out, split.training);
    } else {
      if (!flags_.val_fraction) {
        say(std::string("there is no validation split beside the training images, so ") +
            (has_test ? "a tenth" : "a fifth") + " of them is held out; --val_fraction sets that");
      }
      split = vision::hold_out(std::move(split.training), flags_.val_fraction.value_or(has_test ? 0.1 : 0.2));
    }
    if (has_test) say("the best model is not chosen on the test images; --task=eval scores those");
    split.training = shortened(std::move(split.training));
    model.trained_on.add(split.training);
    split.held_out = shortened(unseen_by(model, std::move(split.held_out)));
    return split;
  }

  /// For a checkpoint that has no record of its images. Its run trained on the whole list wherever there were test
  /// images, and validated on those. It goes on so, and without a record, by which it is known the next time.
  vision::AnnotationSplit for_unrecorded_run(models::DetectorSettings& model) {
    const std::string list = training_list();
    vision::AnnotationSplit split{read_in_order_of(model, list), {}};
    model.trained_on = {};
    std::optional<std::string> scored = flags_.test_list.empty() ? splits_.validation(list) : evaluation_list();
    if (const auto test = splits_.test(); !scored && test && *test != list && !splits_.is_validation(*test))
      scored = test;
    if (scored && !flags_.val_fraction) {
      say("this run chooses its best model on " + *scored + ", as it did before the checkpoint");
      split.held_out = read(*scored, split.training.classes);
      set_aside(split.held_out, split.training);
    } else {
      split = vision::hold_out(std::move(split.training), flags_.val_fraction.value_or(0.2));
    }
    return {shortened(std::move(split.training)), shortened(std::move(split.held_out))};
  }

  vision::Annotations for_evaluation(const models::DetectorSettings& model) {
    const std::optional<std::string> list = flags_.val_fraction ? std::nullopt : evaluation_list();
    const bool is_chosen = flags_.val_fraction || !flags_.test_list.empty() || (list && !splits_.is_validation(*list));
    if (model.trained_on.empty() && !is_chosen && !flags_.score_trained_images) {
      throw IoError(
          "the model does not record its training images, so they cannot be left out; name other images with "
          "--test_list=NAME, or add the --val_fraction that its training had (0.2 by default; 0 scores all images)");
    }
    vision::Annotations images = read(list ? *list : training_list(), model.classes);
    if (flags_.val_fraction > 0.0) images = vision::hold_out(std::move(images), *flags_.val_fraction).held_out;
    images = unseen_by(model, std::move(images));
    if (images.images.empty()) {
      throw IoError(
          "the model was trained on all of these images; name others with --test_list or --data_dir, or add "
          "--score_trained_images");
    }
    return shortened(std::move(images));
  }

 private:
  static std::filesystem::path existing(std::filesystem::path folder) {
    if (!is_directory(folder)) throw IoError(folder.string() + ": there is no such folder; name yours with --data_dir");
    return folder;
  }

  static vision::FolderSplitsOptions split_options(const Flags& flags) {
    using enum vision::AnnotationFormat;
    const std::map<std::string, vision::AnnotationFormat> formats{
        {"pascalvoc", voc}, {"coco", coco}, {"yolo", yolo}, {"labelme", labelme}, {"cvat", cvat}};
    const bool is_coco = flags.dataset.starts_with("coco");
    vision::FolderSplitsOptions options{
        .year = is_coco ? flags.dataset.substr(4) : "", .skip_bad_files = flags.skip_bad_files, .image = flags.image};
    if (flags.dataset != "auto") options.format = formats.at(is_coco ? "coco" : flags.dataset);
    return options;
  }

  std::string training_list() const {
    if (!flags_.train_list.empty()) return splits_.list_for(flags_.train_list);
    if (const std::optional<std::string> list = splits_.training(flags_.test_list.empty())) return *list;
    const std::vector<std::string>& files = splits_.coco_files();
    throw IoError(folder_.string() + ": it has " + std::to_string(files.size()) + " COCO files, such as " +
                  files.at(0) + " and " + files.at(1) +
                  ", and no one of them is named for training; choose with --train_list and --test_list");
  }

  std::optional<std::string> evaluation_list() const {
    return flags_.test_list.empty() ? splits_.test() : splits_.list_for(flags_.test_list);
  }

  /// What eval would score, if that is a list for validation.
  std::optional<std::string> validation_list(const std::string& training) const {
    const std::optional<std::string> list = evaluation_list();
    const bool suits = !flags_.test_list.empty() || (flags_.train_list.empty() && list != training);
    return list && suits && splits_.is_validation(*list) ? list : splits_.validation(training);
  }

  /// Takes these images out of the training set, unless the user has named that set.
  void set_aside(const vision::Annotations& images, vision::Annotations& training) {
    if (!flags_.train_list.empty()) return;
    vision::Annotations rest = vision::without_images_of(images, training);
    const std::size_t shared = training.images.size() - rest.images.size();
    if (shared == 0 || rest.images.empty()) return;
    training = std::move(rest);
    say(std::to_string(shared) + " images for evaluation are left out of the training");
  }

  vision::Annotations unseen_by(const models::DetectorSettings& model, vision::Annotations images) {
    vision::Annotations rest = vision::without_images_of(model.trained_on, images);
    const std::size_t seen = images.images.size() - rest.images.size();
    if (seen == 0) return images;
    say(std::to_string(seen) + " of the " + std::to_string(images.images.size()) + " to be scored are trained on, so " +
        (flags_.score_trained_images ? "the mAP will be too high" : "they are left out"));
    return flags_.score_trained_images ? images : rest;
  }

  vision::Annotations read(const std::string& list, const std::vector<std::string>& classes) {
    vision::Annotations annotations = splits_.read(list, classes);
    for (const std::string& note : annotations.notes) say(note);
    say((list.empty() ? folder_.string() : list) + ": " + std::to_string(annotations.images.size()) + " images");
    return annotations;
  }

  vision::Annotations read_in_order_of(const models::DetectorSettings& model, const std::string& list) {
    const vision::Annotations images = read(list, {});
    const bool is_reordered =
        images.classes != model.classes && std::ranges::is_permutation(images.classes, model.classes);
    return is_reordered ? read(list, model.classes) : images;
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
