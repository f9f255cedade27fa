// Trains a small convolutional network on Fashion-MNIST, saves it, and tests the saved weights.
#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <sampan/io.hpp>
#include <sampan/sampan.hpp>
#include <string>

#include "common/command_line.hpp"
#include "common/metrics_log.hpp"
#include "fashion_mnist/dataset.hpp"

namespace {

using namespace sampan;
using fashion_mnist::Dataset;

struct Flags : examples::TrainingFlags {
  std::string data_dir;
  std::string mirror;
  std::string weights = "fashion_mnist.safetensors";
  int epochs = 2;
  int batch_size = 64;
  double lr = 1e-3;
};

auto make_cnn() {
  constexpr Window padded{.size = 3, .padding = 1};
  constexpr nn::ConvOptions no_bias{.bias = false};
  // clang-format off
  return nn::Sequential{
      nn::Conv2d<1, 32, padded>{no_bias},  nn::BatchNorm<32>{}, nn::Relu{}, nn::MaxPool2d<2>{},
      nn::Conv2d<32, 64, padded>{no_bias}, nn::BatchNorm<64>{}, nn::Relu{}, nn::MaxPool2d<2>{},
      nn::Flatten{}, nn::Linear<7 * 7 * 64, 128>{}, nn::Relu{}, nn::Linear<128, fashion_mnist::classes>{}};
  // clang-format on
}
using Cnn = decltype(make_cnn());

/// [batch, 28, 28, 1], from 0 to 1.
auto to_input(const fashion_mnist::Images& images) { return unsqueeze<3>(cast<float>(images) / 255); }

/// Returns the number of steps taken.
Index train(Cnn& cnn, const Dataset& samples, const Flags& flags, examples::MetricsLog& log) {
  optim::Optimizer opt{cnn, optim::Adam{.lr = flags.lr}};
  data::DataLoader loader{samples, data::BatchSampler{data::Shuffle{samples.size()}, flags.batch_size}};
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
      log.step(++step, epoch, loss.item());
      opt.minimize(loss);
      bar.step(labels.size(), loss.item());
      if (step == last_step) break;
    }
  }
  return step;
}

double accuracy(Cnn& cnn, const Dataset& samples) {
  nn::eval(cnn);
  const NoGrad no_grad;
  data::DataLoader loader{samples, data::BatchSampler{data::InOrder{samples.size()}, 100}};
  double correct = 0;
  for (const auto& [images, labels] : loader)
    correct += sum(cast<float>(argmax(cnn(to_input(images))) == labels)).item();
  return correct / static_cast<double>(samples.size());
}

void train_and_test(const Flags& flags) {
  flags.apply();
  const std::filesystem::path folder =
      flags.data_dir.empty() ? fashion_mnist::default_folder(flags.mirror) : std::filesystem::path(flags.data_dir);
  const Dataset train_set = fashion_mnist::read_split(folder, "train");
  const Dataset test_set = fashion_mnist::read_split(folder, "t10k");
  examples::MetricsLog log(flags.metrics_file);
  // Opened and dropped: a path that cannot be written should fail before the training, not after it.
  static_cast<void>(io::AtomicFile(flags.weights));
  std::cout << std::fixed << std::setprecision(4) << train_set.size() << " training and " << test_set.size()
            << " test images from " << folder.string() << std::endl;

  Cnn cnn = make_cnn();
  const Index steps = train(cnn, train_set, flags, log);
  const double trained_accuracy = accuracy(cnn, test_set);
  log.evaluation(steps, "accuracy", trained_accuracy);
  io::save_weights(flags.weights, cnn);
  std::cout << "accuracy " << trained_accuracy << " after " << steps << " steps; saved " << flags.weights
            << ", and reloading it" << std::endl;

  Cnn reloaded = make_cnn();
  io::load_weights(flags.weights, reloaded);
  const double reloaded_accuracy = accuracy(reloaded, test_set);
  std::cout << "test accuracy " << reloaded_accuracy << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Trains a convolutional network on Fashion-MNIST, saves it, and tests the saved weights.",
               "fashion_mnist");
  Flags flags;
  flags.add_to(app);
  examples::add_number(app, "--epochs", flags.epochs, 1, 1'000'000, "Passes over the training images");
  examples::add_number(app, "--batch_size", flags.batch_size, 1, 1'000'000, "Images a step");
  examples::add_number(app, "--lr", flags.lr, 0.0, 1e30,
                       "Adam's first learning rate; it falls to zero over the epochs");
  app.add_option("--weights", flags.weights, "Where to save the weights")->capture_default_str();
  CLI::Option* const data_dir =
      app.add_option("--data_dir", flags.data_dir,
                     "A folder with the four IDX files; by default Debian's dataset-fashion-mnist, or a download");
  app.add_option("--mirror", flags.mirror, "Use the cache of downloads, and fetch what it lacks from this URL")
      ->excludes(data_dir);
  return examples::run(app, argc, argv, [&] { train_and_test(flags); });
}
