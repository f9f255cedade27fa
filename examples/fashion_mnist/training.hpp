// The model and its training, for any device.
#pragma once

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <sampan/io.hpp>
#include <sampan/sampan.hpp>
#include <string>

#include "common/metrics_log.hpp"
#include "fashion_mnist/dataset.hpp"
#include "fashion_mnist/flags.hpp"

namespace fashion_mnist {

using namespace sampan;

template <class Device>
auto make_cnn() {
  constexpr Window padded{.size = 3, .padding = 1};
  constexpr nn::ConvOptions no_bias{.bias = false};
  // clang-format off
  return nn::Sequential{
      nn::Conv2d<1, 32, padded, Device>{no_bias},  nn::BatchNorm<32, Device>{}, nn::Relu{}, nn::MaxPool2d<2>{},
      nn::Conv2d<32, 64, padded, Device>{no_bias}, nn::BatchNorm<64, Device>{}, nn::Relu{}, nn::MaxPool2d<2>{},
      nn::Flatten{}, nn::Linear<7 * 7 * 64, 128, Device>{}, nn::Relu{}, nn::Linear<128, classes, Device>{}};
  // clang-format on
}
template <class Device>
using Cnn = decltype(make_cnn<Device>());

/// [batch, 28, 28, 1], from 0 to 1.
auto to_input(const auto& images) { return unsqueeze<3>(cast<float>(images) / 255); }

/// Returns the number of steps taken.
template <class Device>
Index train(Cnn<Device>& cnn, const Dataset& samples, const Flags& flags, examples::MetricsLog& log) {
  optim::Optimizer opt{cnn, optim::Adam{.lr = flags.lr}};
  data::DataLoader loader{samples, data::BatchSampler{data::Shuffle{samples.size()}, flags.batch_size}, {}, Device{}};
  const Index planned_steps = flags.epochs * loader.size();
  const Index last_step = std::min(planned_steps, flags.iterations.value_or(planned_steps));

  Index step = 0;
  while (step < last_step) {
    const Index epoch = loader.epoch();
    io::ProgressBar bar("epoch " + std::to_string(epoch + 1) + "/" + std::to_string(flags.epochs),
                        std::min(loader.size(), last_step - step));
    for (const auto& [images, labels] : loader) {
      // A rate that falls to zero lets the weights settle, so the result depends little on the last few batches.
      opt.set_lr(flags.lr * (1 - static_cast<double>(step) / static_cast<double>(planned_steps)));
      const auto loss = cross_entropy(cnn(to_input(images)), labels);
      const float value = loss.item();
      log.step(++step, epoch, value);
      opt.minimize(loss);
      bar.step(labels.size(), value);
      if (step == last_step) break;
    }
  }
  return step;
}

template <class Device>
double accuracy(Cnn<Device>& cnn, const Dataset& samples) {
  nn::eval(cnn);
  const NoGrad no_grad;
  data::DataLoader loader{samples, data::BatchSampler{data::InOrder{samples.size()}, 100}, {}, Device{}};
  double correct = 0;
  for (const auto& [images, labels] : loader)
    correct += sum(cast<float>(argmax(cnn(to_input(images))) == labels)).item();
  return correct / static_cast<double>(samples.size());
}

template <class Device>
void train_and_test(const Flags& flags) {
  flags.apply();
  const std::filesystem::path folder =
      flags.data_dir.empty() ? default_folder(flags.mirror) : std::filesystem::path(flags.data_dir);
  const Dataset train_set = read_split(folder, "train");
  const Dataset test_set = read_split(folder, "t10k");
  examples::MetricsLog log(flags.metrics_file);
  // Opened and dropped: a path that cannot be written should fail before the training, not after it.
  static_cast<void>(io::AtomicFile(flags.weights));
  std::cout << std::fixed << std::setprecision(4) << train_set.size() << " training and " << test_set.size()
            << " test images from " << folder.string() << "; training on " << Device{}.memory().name() << std::endl;

  auto cnn = make_cnn<Device>();
  const Index steps = train<Device>(cnn, train_set, flags, log);
  const double trained_accuracy = accuracy<Device>(cnn, test_set);
  log.evaluation(steps, "accuracy", trained_accuracy);
  io::save_weights(flags.weights, cnn);
  std::cout << "accuracy " << trained_accuracy << " after " << steps << " steps; saved " << flags.weights
            << ", and reloading it" << std::endl;

  auto reloaded = make_cnn<Device>();
  io::load_weights(flags.weights, reloaded);
  const double reloaded_accuracy = accuracy<Device>(reloaded, test_set);
  std::cout << "test accuracy " << reloaded_accuracy << '\n';
}

}  // namespace fashion_mnist
