// The training loop, for any device.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <optional>
#include <sampan/dist/replicas.hpp>
#include <sampan/io/progress_bar.hpp>
#include <sampan/models/detect_all.hpp>
#include <sampan/models/pretrained_ssd.hpp>
#include <sampan/nn/summary.hpp>
#include <sampan/optim/adagrad.hpp>
#include <sampan/optim/decay.hpp>
#include <sampan/optim/optimizer.hpp>
#include <sampan/optim/schedules.hpp>
#include <set>
#include <string>
#include <vector>

#include "common/checkpoints.hpp"
#include "common/metrics_log.hpp"
#include "common/order.hpp"
#include "mobilenet_ssd/scores.hpp"

namespace ssd {

/// All that a training run starts from.
struct Plan {
  vision::Annotations training;
  vision::Annotations test;
  models::DetectorSettings settings;
  std::optional<models::PretrainedSsd> pretrained;
};

/// Of the images' names and boxes, but not of their pixels.
inline std::string checksum_of(const vision::Annotations& annotations) {
  uLong checksum = 0;
  for (const vision::AnnotatedImage& image : annotations.images) {
    std::string record = std::filesystem::path(image.path).filename().string();
    for (const vision::Object& object : image.objects) {
      const auto [xmin, ymin, xmax, ymax] = object.box;
      for (const double value : {static_cast<double>(object.label), xmin, ymin, xmax, ymax})
        record += ' ' + std::to_string(value);
    }
    checksum = ::crc32_z(checksum, reinterpret_cast<const Bytef*>(record.data()), record.size());
  }
  return std::to_string(checksum);
}

inline optim::Piecewise schedule_for(const Flags& flags, Index steps_per_pass) {
  // A small set that merely has COCO's format needs the longer schedule.
  if (flags.dataset == "coco2014" || flags.dataset == "coco2017") {
    return {{12 * steps_per_pass, 19 * steps_per_pass}, {1, 0.5, 0.25}};
  }
  return {{40 * steps_per_pass, 60 * steps_per_pass, 80 * steps_per_pass, 100 * steps_per_pass},
          {1, 0.5, 0.25, 0.1, 0.01}};
}

template <class Device>
class Training {
 public:
  Training(const Flags& flags, const Plan& plan, const std::vector<Device>& devices)
      : flags_(flags), plan_(plan), net_(first_network(plan)), replicas_(net_, devices) {
    opt_.set_schedule(schedule_for(flags, steps_per_pass_));
    if (plan.pretrained) opt_.set_group(is_body_convolution, {.lr_factor = 0.1});
  }

  void run() {
    const vision::DetectionDataset samples(
        plan_.training, plan_.settings.input,
        vision::Augmentation{.distort = flags_.apply_distort, .expand = flags_.apply_expand});
    // A short last batch would leave batch norm's statistics at their noisiest just before each evaluation.
    data::DataLoader loader{
        samples,
        data::BatchSampler{examples::Order{samples.size(), !flags_.enable_ce}, batch_size_, data::LastBatch::drop},
        {.workers = flags_.workers}};
    // Opened and dropped: a path that cannot be written should fail before the training, not after it.
    static_cast<void>(io::AtomicFile(model_file("best_model")));
    std::cout << samples.size() << " training and " << plan_.test.images.size() << " test images, "
              << plan_.settings.classes.size() - 1 << " classes, " << nn::count_parameters(net_).trainable
              << " weights; batches of " << batch_size_ << " on " << Device{}.memory().name() << " with "
              << replicas_.size() << " replica(s)" << std::endl;

    examples::FixedSettings fixed = fixed_settings();
    models::DetectorSettings settings = plan_.settings;
    auto best = io::named("best_map", best_map_);
    examples::Checkpoints checkpoints(flags_, fixed, settings, net_, opt_, loader, log_, best);
    const examples::StopSignals stop_signals;
    step_ = checkpoints.start();
    is_resumed_ = step_ > 0;
    if (!exists(model_file("best_model"))) best_map_ = -1;
    if (step_ >= last_step_) finish_pass();
    while (step_ < last_step_) run_pass(loader, checkpoints);
    std::cout << "the last model is in " << model_file(std::to_string(pass())).parent_path().string()
              << ", and the best in " << model_file("best_model").parent_path().string() << std::endl;
  }

 private:
  using Net = models::MobileNetSsd<Device>;

  static Net first_network(const Plan& plan) {
    Net net = models::mobilenet_ssd<Device>(plan.settings);
    if (!plan.pretrained) return net;
    for (const std::string& note : plan.pretrained->load_into(net, plan.settings)) std::cout << note << '\n';
    return net;
  }

  static bool is_body_convolution(const std::string& name, const Dims& dims) {
    return dims.rank() == 4 && !name.starts_with("heads.");
  }

  examples::FixedSettings fixed_settings() const {
    const auto yes_or_no = [](bool value) { return value ? "true" : "false"; };
    return {{{"the checksum of the training annotations", checksum_of(plan_.training)},
             {"the checksum of the test annotations", checksum_of(plan_.test)},
             {"--apply_distort", yes_or_no(flags_.apply_distort)},
             {"--apply_expand", yes_or_no(flags_.apply_expand)},
             {"--ap_version", flags_.ap_version},
             {"fine-tuning", yes_or_no(plan_.pretrained.has_value())}}};
  }

  /// That of the last step, from 0.
  Index pass() const { return std::max<Index>(step_ - 1, 0) / steps_per_pass_; }

  std::filesystem::path model_file(const std::string& name) const {
    return std::filesystem::path(flags_.model_save_dir) / name / models::detector_file_name;
  }

  /// An earlier run's model, which may be the pretrained one, is kept beside the new.
  void save(const std::string& name) {
    const std::filesystem::path file = model_file(name);
    if (saved_.insert(name).second && !is_resumed_ && exists(file)) {
      std::filesystem::path kept = file;
      for (int number = 1; exists(kept); ++number)
        kept.replace_filename("earlier-" + std::to_string(number) + ".safetensors");
      copy_file(file, kept);
      std::cout << "an earlier run's model is kept as " << kept.string() << '\n';
    }
    models::save_detector(file, net_, plan_.settings);
  }

  void run_pass(auto& loader, auto& checkpoints) {
    const auto loss_of = [](const Net& net, const auto& share) {
      const auto& [images, boxes, labels] = share;
      return net.loss(images, boxes, labels);
    };
    io::ProgressBar bar("pass " + std::to_string(loader.epoch()),
                        std::min(steps_per_pass_ - loader.state().batch, last_step_ - step_), {.log_every = 30});
    for (const auto& batch : loader) {
      const float loss = opt_.minimize(replicas_, batch, loss_of).item();
      ++step_;
      log_.step(step_, pass(), loss);
      bar.step(batch.size(), loss);
      const bool ends_pass = step_ % steps_per_pass_ == 0 || step_ == last_step_;
      if (ends_pass) bar.finish();
      // Before the checkpoint, or a run that is killed in between would never save this pass's model.
      const double map = ends_pass ? finish_pass() : NAN;
      checkpoints.after_step(step_, step_ == last_step_);
      if (!std::isnan(map)) checkpoints.after_evaluation(step_, map);
      if (step_ == last_step_) break;
    }
  }

  /// Evaluates and saves. Returns the mAP, or NaN if there is none; the best model is then the latest.
  double finish_pass() {
    const bool is_last = step_ >= last_step_;
    if (is_last || pass() % 10 == 0) save(std::to_string(pass()));
    double map = NAN;
    if (!plan_.test.images.empty()) {
      nn::eval(net_);
      const Detections found =
          models::detect_all(net_, plan_.test, plan_.settings.input,
                             {batch_size_, flags_.workers, {.nms_threshold = flags_.suppression()}});
      nn::train(net_);
      map = report_scores(flags_, plan_.test, found, is_last);
    }
    if (!std::isnan(map)) log_.evaluation(step_, "map", map);
    if (!(map <= best_map_)) save("best_model");
    if (map > best_map_) best_map_ = map;
    return map;
  }

  const Flags& flags_;
  const Plan& plan_;
  Index batch_size_ = std::min(flags_.batch_size.value_or(64), std::ssize(plan_.training.images));
  Index steps_per_pass_ = std::ssize(plan_.training.images) / batch_size_;
  Index last_step_ = std::min(flags_.num_passes * steps_per_pass_, flags_.iterations.value_or(INT64_MAX));
  Net net_;
  dist::Replicas<Net&, Device> replicas_;
  optim::Optimizer<optim::RmsProp, optim::L2Decay> opt_{net_, optim::RmsProp{.lr = flags_.learning_rate},
                                                        optim::L2Decay{5e-5}};
  examples::MetricsLog log_{flags_.metrics_file};
  Index step_ = 0;
  double best_map_ = -1;
  bool is_resumed_ = false;
  std::set<std::string> saved_;
};

}  // namespace ssd
