// Classifying and fine-tuning, for any device.
#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sampan/io.hpp>
#include <sampan/models/resnet.hpp>
#include <sampan/sampan.hpp>
#include <string>
#include <vector>

#include "common/device.hpp"
#include "common/model_file.hpp"
#include "common/training_loop.hpp"
#include "resnet/flags.hpp"
#include "resnet/pictures.hpp"
#include "resnet/published.hpp"

namespace resnet {
namespace {

using Names = std::vector<std::string>;

std::filesystem::path weights_path(const Flags& flags) {
  if (flags.weights.empty()) return published_weights();
  const std::filesystem::path path = flags.weights;
  return is_directory(path) ? path / "model.safetensors" : path;
}

Names class_names(const Flags& flags, const io::SafetensorsReader& file) {
  const Index classes = file.read<Shape<dyn>>("fc.bias").size();
  Names names;
  if (!flags.labels.empty()) {
    for (auto lines = io::TextLines(flags.labels).open(); const auto line = lines.next();) names.push_back(*line);
  } else if (const auto saved = file.metadata().find("classes"); saved != file.metadata().end()) {
    names = nlohmann::json::parse(saved->second).get<Names>();
  } else if (flags.weights.empty()) {
    names = imagenet_names();
  } else {
    while (std::ssize(names) < classes) names.push_back("class " + std::to_string(names.size()));
  }
  if (std::ssize(names) != classes) {
    throw IoError("the weights have " + std::to_string(classes) + " classes, but there are " +
                  std::to_string(names.size()) + " names");
  }
  return names;
}

template <class Device>
void classify(const Flags& flags) {
  const io::SafetensorsReader file(weights_path(flags));
  const Names names = class_names(flags, file);
  models::ResNet18<Device> net({.classes = std::ssize(names)});
  io::load_weights(file, net);
  nn::prepare_for_inference(net);
  const NoGrad no_grad;
  for (const std::string& photo : flags.photos) {
    const auto input = to_device<Device>(unsqueeze<0>(Framing{flags.image_size}(vision::read_image(photo))));
    const auto [chances, labels] = top_k(softmax(net(input)), std::min<Index>(std::ssize(names), 5));
    std::cout << photo << '\n' << std::fixed << std::setprecision(3);
    for (Index rank = 0; rank < labels.size(); ++rank) {
      std::cout << "  " << chances.at(0, rank) << ' ' << names[static_cast<std::size_t>(labels.at(0, rank))] << '\n';
    }
  }
}

/// With their own `train` and `val` folders; or else a fifth of the pictures, drawn once, is held out.
struct Pictures {
  using Folder = vision::ImageFolder<Framing>;

  Pictures(const std::filesystem::path& root, Index side)
      : is_split(is_directory(root / "train") && is_directory(root / "val")),
        varied(is_split ? root / "train" : root, {side, true}),
        plain(is_split ? root / "val" : root, {side}, {.classes = varied.classes()}) {}

  auto training() const { return data::split(varied, is_split ? 1 : 0.8).first; }
  auto held_out() const { return data::split(plain, is_split ? 0 : 0.8).second; }

  bool is_split;
  Folder varied;
  Folder plain;
};

template <class Device>
double accuracy_on(const auto& samples, models::ResNet18<Device>& net) {
  nn::eval(net);
  const NoGrad no_grad;
  metrics::Accuracy accuracy;
  data::DataLoader loader{samples, data::BatchSampler{data::InOrder{samples.size()}, 16}, {.seed = 0}, Device{}};
  for (const auto& [images, labels] : loader) accuracy.update(net(images), labels);
  return accuracy.value();
}

template <class Device>
void fine_tune(const Flags& flags) {
  const std::filesystem::path folder = flags.data_dir.empty() ? "resnet_demo" : flags.data_dir;
  if (flags.data_dir.empty()) generate_pictures(folder);
  const Pictures pictures(folder, flags.image_size);
  for (const std::string& note : pictures.varied.notes()) std::cerr << note << '\n';
  const auto training = pictures.training();
  const auto held_out = pictures.held_out();
  const Names& classes = pictures.varied.classes();
  if (classes.size() < 2 || held_out.size() == 0) {
    throw IoError(folder.string() + ": needs a folder for each of at least two classes, and at least three pictures");
  }
  const std::string class_list = nlohmann::json(classes).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  io::MetricsLog log(flags.metrics_file, flags.log_dir);
  const std::filesystem::path weights = weights_path(flags);
  examples::check_model_path(flags.model, weights);

  models::ResNet18<Device> net({.classes = 0});
  io::load_weights(weights, net, {.map = io::WeightMap{}.ignore("fc.*")});
  if (flags.freeze_backbone) {
    nn::freeze(net);
    nn::eval(net);  // or batch norm's statistics would still move
  }
  net.fc.emplace(512, std::ssize(classes));
  std::cout << training.size() << " training and " << held_out.size() << " held-out"
            << (flags.data_dir.empty() ? " generated" : "") << " pictures of " << classes.size() << " classes; "
            << nn::count_parameters(net).trainable << " weights to train on " << Device{}.memory().name() << std::endl;

  data::DataLoader loader{
      training, data::BatchSampler{data::Shuffle{training.size()}, flags.batch_size}, {.workers = 1}, Device{}};
  const Index planned_steps = flags.epochs * loader.size();
  optim::Optimizer opt{net, optim::AdamW{.lr = flags.lr}};
  opt.set_group([](const std::string& name) { return !name.starts_with("fc."); }, {.lr_factor = 0.1});
  opt.set_schedule(optim::Cosine{.steps = planned_steps});

  io::FixedSettings settings{{{"the list of classes", class_list},
                              {"--freeze_backbone", flags.freeze_backbone ? "true" : "false"},
                              {"--image_size", std::to_string(flags.image_size)}}};
  dist::RunCheckpoints checkpoints(examples::checkpoint_options(flags), settings, net, opt, loader, log);
  const Index first_step = examples::start_run(flags, checkpoints);
  const io::StopSignals stop_signals;
  const Index steps = examples::train_steps(
      flags, first_step, planned_steps, loader, checkpoints, log,
      [&](const auto& x, const auto& y) { return cross_entropy(net(x), y); },
      [&](const auto& loss, Index /*step*/) { opt.minimize(loss); });
  if (first_step == 0) examples::keep_earlier_model(flags.model);
  io::save_weights(flags.model, net, {{"classes", class_list}});
  const double accuracy = accuracy_on(held_out, net);
  log.evaluation(steps, "accuracy", accuracy);
  std::cout << "held-out accuracy " << accuracy << " after " << steps << " steps; saved " << flags.model << '\n';
}

template <class Device>
void run(const Flags& flags) {
  flags.apply();
  examples::make_runs_repeat();
  if (flags.photos.empty()) {
    fine_tune<Device>(flags);
  } else {
    classify<Device>(flags);
  }
}

[[maybe_unused]] const bool added = examples::add_backend(backends, &run<examples::Device>);

}  // namespace
}  // namespace resnet
