// Trains MobileNet-SSD on a folder of labelled images, evaluates it, and draws its detections.
#include <iomanip>
#include <iostream>
#include <sampan/io/logs/metrics_log.hpp>
#include <sampan/models/ssd/fit_detector.hpp>
#include <sampan/vision/coco_results.hpp>
#include <sampan/vision/generated_scenes.hpp>

#include "mobilenet_ssd/command_line.hpp"
#include "mobilenet_ssd/data.hpp"
#include "mobilenet_ssd/inference.hpp"
#include "mobilenet_ssd/policies.hpp"
#include "mobilenet_ssd/scores.hpp"

namespace ssd {
namespace {

void report_missed_classes(const vision::Annotations& training, const models::DetectorSettings& settings,
                           bool are_fitted) {
  const std::vector<double> coverage =
      vision::prior_coverage(training, vision::prior_boxes(settings.priors, models::ssd_grids(settings)));
  for (std::size_t label = 1; label < coverage.size(); ++label) {
    if (coverage[label] >= 0.25) continue;
    std::cout << "only " << std::lround(100 * coverage[label]) << "% of the boxes of '"
              << io::escape(settings.classes[label]) << "' overlap well with a prior; "
              << (are_fitted ? "a larger --image_shape" : "--fit_priors") << " may help\n";
  }
}

/// Those of the checkpoint that the run resumes from, if any.
std::optional<models::DetectorSettings> resumed_settings(const Flags& flags) {
  if (!flags.resume || !std::filesystem::is_directory(flags.checkpoint_dir)) return {};
  std::vector<io::CheckpointInfo> checkpoints = io::list_checkpoints(flags.checkpoint_dir);
  for (; !checkpoints.empty(); checkpoints.pop_back()) {
    try {
      return models::PretrainedSsd(checkpoints.back().path).settings();
    } catch (const IoError&) {
      continue;  // Resuming says what is damaged.
    }
  }
  return {};
}

Plan make_plan(Flags flags) {
  Plan plan;
  if (!flags.pretrained_model.empty()) plan.settings = plan.pretrained.emplace(flags.pretrained_model).settings();
  if (flags.width && !plan.pretrained) plan.settings.set_width(*flags.width);
  if (flags.width && plan.pretrained && plan.settings.extras != models::ssd_extras(*flags.width)) {
    throw ValueError("--width: the pretrained model has another; leave the flag out to take that");
  }
  const std::optional<models::DetectorSettings> resumed = resumed_settings(flags);
  if (resumed && !flags.image.range) flags.image.range = resumed->input.pixel_range;
  // A pretrained model's range may be another camera's, which would turn these pictures black or white.
  plan.settings.input.pixel_range.reset();
  DataFolder data(flags);
  vision::AnnotationSplit split = resumed && resumed->trained_on.empty() ? data.for_unrecorded_run(plan.settings)
                                                                         : data.for_training(plan.settings);
  plan.training = std::move(split.training);
  plan.validation = std::move(split.held_out);
  if (std::ranges::all_of(plan.training.images, [](const auto& image) { return image.objects.empty(); })) {
    throw IoError(data_folder(flags).string() + ": no training image has a box");
  }
  plan.settings.classes = plan.training.classes;
  plan.settings.input = with_flags(plan.settings.input, flags);
  const bool fits_priors = flags.fit_priors.value_or(!plan.pretrained || !plan.pretrained->has_heads());
  const bool had_these_priors = resumed && !flags.fit_priors && resumed->priors == plan.settings.priors;
  if (fits_priors && !had_these_priors) plan.settings = models::with_fitted_priors(plan.settings, plan.training);
  report_missed_classes(plan.training, plan.settings, fits_priors && !had_these_priors);
  return plan;
}

void evaluate(const Flags& flags, const Model& model) {
  const vision::Annotations truth = DataFolder(flags).for_evaluation(model.settings);
  io::MetricsLog log(flags.metrics_file, flags.log_dir);
  if (std::filesystem::exists(flags.result_file) && !vision::holds_coco_results(flags.result_file)) {
    throw IoError(flags.result_file +
                  ": it exists and holds no results, so it is not replaced; choose another --result_file");
  }
  // Opened and dropped: a path that cannot be written should fail before the work, not after it.
  if (!flags.result_file.empty()) static_cast<void>(io::AtomicFile(flags.result_file));
  const Detections found = model.detect_all(truth);
  if (const double map = report_scores(flags, truth, found, true); !std::isnan(map)) log.evaluation(0, "map", map);
  if (!flags.result_file.empty()) vision::write_coco_results(flags.result_file, truth, found);
}

void run(Flags flags, const Backend& backend, examples::Team& team) {
  if (flags.task == "train") return backend.train(flags, make_plan(flags), team);
  const Model model =
      backend.load(flags, flags.model_dir.empty() ? flags.model_save_dir + "/best_model" : flags.model_dir);
  flags.image.range = model.settings.input.pixel_range;
  flags.task == "eval" ? evaluate(flags, model) : infer(flags, model);
}

/// Trains a small network on generated scenes, and draws what it finds in new ones. Flags that are given still hold.
void run_demo(const CLI::App& app, Flags flags, const Backend& backend, examples::Team& team) {
  const std::filesystem::path folder = "ssd_demo";
  std::cout << "no --data_dir is given, so this uses generated scenes, in " << folder.string() << std::endl;
  flags.data_dir = folder / "scenes";
  if (app.count("--model_save_dir") == 0) flags.model_save_dir = folder / "model";
  if (flags.task == "eval") return run(flags, backend, team);

  vision::write_scenes(flags.data_dir, 640, {160, 160});
  vision::write_scenes(folder / "new_scenes", 4, {480, 480}, 1);
  if (app.count("--num_passes") == 0) flags.num_passes = 20;
  if (app.count("--learning_rate") == 0) flags.learning_rate = 0.01;
  if (app.count("--apply_distort") == 0) flags.apply_distort = false;
  if (app.count("--apply_expand") == 0) flags.apply_expand = false;
  if (flags.pretrained_model.empty()) flags.width = flags.width.value_or(0.25);
  flags.batch_size = flags.batch_size.value_or(16);
  flags.resize_h = flags.resize_h.value_or(96);
  flags.resize_w = flags.resize_w.value_or(96);
  run(flags, backend, team);

  flags.task = "infer";
  flags.image_path = folder / "new_scenes";
  if (app.count("--output_dir") == 0) flags.output_dir = folder / "detections";
  run(flags, backend, team);
}

bool has_no_data(const Flags& flags) {
  return flags.task != "infer" && flags.data_dir.empty() && flags.train_list.empty() && flags.test_list.empty() &&
         (flags.dataset == "auto" || flags.dataset == "pascalvoc") && !exists(data_folder(flags));
}

}  // namespace
}  // namespace ssd

int main(int argc, char** argv) {
  CLI::App app("Trains MobileNet-SSD on a folder of labelled images, evaluates it, and draws its detections.",
               "mobilenet_ssd");
  ssd::Flags flags;
  ssd::add_flags(app, flags);
  return examples::run(app, argc, argv, [&] {
    ssd::check_flags(app, flags);
    examples::settle_job_flags(app, flags, flags.task == "train");
    if (flags.enable_ce) flags.seed = 111;
    flags.apply();
    std::cout << std::fixed << std::setprecision(4);
    if (examples::is_server(flags)) return ssd::serve(flags);
    if (flags.is_job() && ssd::has_no_data(flags)) {
      throw CLI::ValidationError("--update_method", "needs --data_dir; a run without either writes ssd_demo/scenes");
    }
    examples::Team team(flags, ssd::backends.gpu.nccl_job);
    const ssd::Backend& backend = ssd::backends.chosen_by(flags);
    ssd::has_no_data(flags) ? ssd::run_demo(app, flags, backend, team) : ssd::run(flags, backend, team);
  });
}
