// The example's settings. Those that are empty follow the pretrained or the saved model, or else the recipe.
#pragma once

#include <array>
#include <optional>
#include <sampan/vision/images/image_info.hpp>
#include <string>

#include "common/job_flags.hpp"

namespace ssd {

struct Flags : examples::JobFlags {
  std::string task = "train";

  std::string dataset = "auto";
  std::string data_dir;
  std::string train_list;
  std::string test_list;
  std::optional<double> val_fraction;
  bool score_trained_images = false;
  sampan::Index is_toy = 0;
  bool skip_bad_files = false;
  sampan::vision::ImageOptions image;
  int workers = 1;

  std::optional<double> width;
  std::optional<bool> fit_priors;
  std::optional<sampan::Index> resize_h;
  std::optional<sampan::Index> resize_w;
  std::array<std::optional<double>, 3> mean;  ///< red, green, blue

  double learning_rate = 0.001;
  std::optional<sampan::Index> batch_size;
  sampan::Index num_passes = 120;
  bool parallel = true;
  bool apply_distort = true;
  bool apply_expand = true;
  bool enable_ce = false;
  std::string pretrained_model;
  std::string model_save_dir = "model";

  std::string model_dir;
  std::optional<double> nms_threshold;
  std::string ap_version = "11point";
  std::string result_file;

  std::string image_path;
  std::string output_dir = "detections";
  double confs_threshold = 0.5;

  bool scores_as_coco() const { return ap_version == "cocoMAP"; }
  double suppression() const { return nms_threshold.value_or(scores_as_coco() ? 0.5 : 0.45); }
};

}  // namespace ssd
