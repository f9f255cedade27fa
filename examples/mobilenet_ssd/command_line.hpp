// The example's flags, under the names of Paddle's train.py, eval.py and infer.py.
#pragma once

#include <charconv>
#include <map>
#include <sampan/vision/input_format.hpp>
#include <string>
#include <vector>

#include "common/job_command_line.hpp"
#include "common/pixel_range.hpp"
#include "mobilenet_ssd/flags.hpp"

namespace ssd {

/// For a value such as 3,300,300.
inline std::array<double, 3> three_numbers(const std::string& flag, const std::string& given, double most) {
  std::array<double, 3> numbers{};
  const char* next = given.data();
  const char* const end = next + given.size();
  for (double& number : numbers) {
    while (next != end && *next == ' ') ++next;
    const auto [stop, error] = std::from_chars(next, end, number);
    const bool ends_well = &number == &numbers.back() ? stop == end : stop != end && *stop == ',';
    if (error != std::errc{} || !ends_well || !(number >= 0 && number <= most)) {
      throw CLI::ValidationError(flag, "needs three numbers from 0 to " + std::to_string(static_cast<int>(most)) +
                                           " with commas between them, but got '" + given + "'");
    }
    if (stop != end) next = stop + 1;
  }
  return numbers;
}

inline void add_data_flags(CLI::App& app, Flags& flags) {
  app.add_option("--dataset", flags.dataset,
                 "The format to read, if the folder has several; coco2014 and coco2017 also name COCO's own files")
      ->check(CLI::IsMember({"auto", "pascalvoc", "coco", "coco2014", "coco2017", "yolo", "labelme", "cvat"}))
      ->capture_default_str();
  app.add_option("--data_dir", flags.data_dir,
                 "The labelled images; by default data/pascalvoc or data/coco, or else generated ones");
  app.add_option("--train_list", flags.train_list,
                 "A list file, a split's name, a COCO or CVAT file, or a sub-folder; by default it is found");
  CLI::Option* const test_list = app.add_option("--test_list", flags.test_list, "Likewise, for evaluation");
  examples::add_number(
      app, "--val_fraction", flags.val_fraction, 0.0, 0.99,
      "Hold out this share for validation; by default 0.2, or 0.1 beside a test split, if there is no val")
      ->excludes(test_list);
  examples::add_switch(app, "--score_trained_images", flags.score_trained_images,
                       "Let the images that the model was trained on count in the mAP");
  examples::add_number(app, "--is_toy", flags.is_toy, sampan::Index{0}, sampan::Index{1} << 40,
                       "Use only the first so many images; 0 for all");
  examples::add_switch(app, "--skip_bad_files", flags.skip_bad_files,
                       "Leave out and count faulty files instead of stopping");
  examples::add_pixel_range(app, flags.image);
  examples::add_number(app, "--workers", flags.workers, 0, 256, "Threads that decode and augment");
  examples::add_switch(
      app, "--use_multiprocess", [&flags](bool on) { flags.workers = on ? flags.workers : 0; },
      "false means --workers=0")
      ->excludes("--workers");
}

inline void add_input_flags(CLI::App& app, Flags& flags) {
  constexpr sampan::Index longest = sampan::vision::InputFormat::longest_side;
  CLI::Option* const height =
      examples::add_number(app, "--resize_h", flags.resize_h, sampan::Index{1}, longest, "The input's height (300)");
  CLI::Option* const width =
      examples::add_number(app, "--resize_w", flags.resize_w, sampan::Index{1}, longest, "The input's width (300)");
  const auto set_shape = [&flags](const std::string& given) {
    const auto [channels, rows, columns] = three_numbers("--image_shape", given, longest);
    flags.resize_h = static_cast<sampan::Index>(rows);
    flags.resize_w = static_cast<sampan::Index>(columns);
    if (channels != 3 || rows < 1 || columns < 1 || rows != std::floor(rows) || columns != std::floor(columns)) {
      throw CLI::ValidationError("--image_shape", "needs 3,HEIGHT,WIDTH in whole numbers, but got '" + given + "'");
    }
  };
  app.add_option_function<std::string>("--image_shape", set_shape, "Both, as 3,300,300")->excludes(height, width);

  const auto set_means = [&flags](const std::string& given) {
    const auto [blue, green, red] = three_numbers("--mean_BGR", given, 255);
    flags.mean = {red, green, blue};
  };
  CLI::Option* const means = app.add_option_function<std::string>("--mean_BGR", set_means, "The three below, as B,G,R");
  for (const std::size_t channel : {2, 1, 0}) {
    examples::add_number(app, std::string("--mean_value_") + "RGB"[channel], flags.mean.at(channel), 0.0, 255.0,
                         "What is taken from that channel (127.5)")
        ->excludes(means);
  }
}

inline void add_recipe_flags(CLI::App& app, Flags& flags) {
  examples::add_number(app, "--learning_rate", flags.learning_rate, 0.0, 1e30, "RMSProp's first rate");
  examples::add_number(app, "--batch_size", flags.batch_size, sampan::Index{1}, sampan::Index{1'000'000},
                       "Images a step for each trainer, over all its devices (64; 32 for eval, 8 for infer)");
  examples::add_number(app, "--num_passes,--epoc_num", flags.num_passes, sampan::Index{0}, sampan::Index{1'000'000},
                       "Passes over the training images");
  examples::add_number(app, "--width", flags.width, 0.03125, 16.0, "Multiplies the channel counts (1)");
  examples::add_switch(app, "--fit_priors", flags.fit_priors,
                       "Choose the priors from the training set's boxes; by default, unless the heads are pretrained");
  examples::add_switch(app, "--parallel", flags.parallel, "Use every GPU, or CPU_NUM replicas on the CPU");
  examples::add_switch(app, "--apply_distort", flags.apply_distort, "Vary brightness, contrast, saturation and hue");
  examples::add_switch(app, "--apply_expand", flags.apply_expand, "Shrink images onto a larger canvas");
  examples::add_switch(app, "--enable_ce", flags.enable_ce, "Use the seed 111, and do not shuffle");
  app.add_option("--pretrained_model", flags.pretrained_model,
                 "Fine-tune a saved model or checkpoint, Paddle's folder of variables, or timm's MobileNet-v1");
  app.add_option("--model_save_dir", flags.model_save_dir,
                 "Gets best_model/, and a folder for every tenth pass and the last")
      ->capture_default_str();
}

inline void add_flags(CLI::App& app, Flags& flags) {
  app.add_option("--task", flags.task, "What to do")
      ->check(CLI::IsMember({"train", "eval", "infer"}))
      ->capture_default_str();
  examples::add_training_flags(app, flags);
  examples::add_job_flags(app, flags);
  add_data_flags(app, flags);
  add_input_flags(app, flags);
  add_recipe_flags(app, flags);
  app.add_option("--model_dir", flags.model_dir,
                 "The model or checkpoint for eval and infer; by default --model_save_dir's best_model");
  examples::add_number(app, "--nms_threshold", flags.nms_threshold, 0.0, 1.0,
                       "The overlap above which the worse box goes (0.45; 0.5 for cocoMAP)");
  app.add_option("--ap_version", flags.ap_version, "How mAP is computed")
      ->check(CLI::IsMember({"11point", "integral", "voc2010", "cocoMAP"}))
      ->capture_default_str();
  app.add_option("--result_file", flags.result_file,
                 "Where eval writes COCO's results; in other formats, an image's id is its place in its list");
  app.add_option("--image_path", flags.image_path,
                 "The picture for infer, or the folder of them, without its sub-folders");
  app.add_option("--output_dir", flags.output_dir, "Where infer writes the pictures and detections.json")
      ->capture_default_str();
  examples::add_number(app, "--confs_threshold", flags.confs_threshold, 0.0, 1.0,
                       "The score that infer's boxes must exceed");
  app.footer(
      "Training uses RMSProp with an L2 decay of 5e-5, and drops a pass's last, short batch. The rate falls to 0.5,\n"
      "0.25, 0.1 and 0.01 of the first after 40, 60, 80 and 100 passes of the whole job (on COCO itself, to 0.5 and\n"
      "0.25 after 12 and 19). A pretrained model sets the defaults of the width, the priors and the input, but not\n"
      "--pixel_range, and its body learns at a tenth of the rate.\n\n"
      "Training validates on --test_list only if val, valid, validation or dev is a word of its name. With\n"
      "--val_fraction=0, the best model is the latest. Without test images, eval scores all that the model was not\n"
      "trained on; a model with no record of those needs --test_list or --val_fraction.\n\n"
      "A resume with other images, annotations, classes, priors, input, augmentation or --ap_version is refused. It\n"
      "keeps its checkpoint's priors unless --fit_priors is given. A checkpoint with no record of its images goes on\n"
      "with the whole training list, and validates on the test images if there are no others.");
}

/// Refuses the flags that would silently do nothing, and would make their user believe otherwise.
inline void check_flags(const CLI::App& app, const Flags& flags) {
  const std::map<std::string, std::vector<std::string>> tasks_of{
      {"--pretrained_model", {"train"}}, {"--fit_priors", {"train"}},        {"--width", {"train"}},
      {"--checkpoint_dir", {"train"}},   {"--model_dir", {"eval", "infer"}}, {"--result_file", {"eval"}},
      {"--image_path", {"infer"}},       {"--precision", {"train"}}};
  for (const auto& [flag, tasks] : tasks_of) {
    if (app.count(flag) == 0 || std::ranges::count(tasks, flags.task) > 0) continue;
    throw CLI::ValidationError(flag,
                               "is for --task=" + tasks.front() + (tasks.size() > 1 ? " or " + tasks.back() : ""));
  }
  if (flags.task == "infer" && flags.image_path.empty())
    throw CLI::ValidationError("--task=infer", "needs --image_path");
  if (flags.enable_ce && app.count("--seed") > 0)
    throw CLI::ValidationError("--enable_ce", "fixes the seed, so it takes no --seed");
}

}  // namespace ssd
