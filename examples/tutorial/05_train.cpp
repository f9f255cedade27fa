// From a CSV file to a saved model. make_fruit.py generates the file.
#include <cstdint>
#include <iostream>

#include "fruit.hpp"

int main() try {
  const auto table = io::read_csv("fruit.csv", {.targets = {"kind"}});
  const auto labels = cast<std::int64_t>(select<1>(table.targets, 0));
  const auto [training, test] = data::split(data::TensorDataset{table.features, labels}, 0.8);
  data::DataLoader loader{training, data::BatchSampler{data::Shuffle{training.size()}, 32}};

  Classifier net;
  net.categories = table.categories;
  net.scale.fit(loader, [](const auto& batch) {
    const auto& [x, y] = batch;
    return x;
  });

  optim::Optimizer opt{net, optim::Adam{.lr = 0.01}};
  while (loader.epoch() < 20) {
    double total = 0;
    for (auto [x, y] : loader) {
      const auto loss = cross_entropy(net(x), y);
      opt.minimize(loss);
      total += loss.item();
    }
    if (loader.epoch() % 5 == 0) std::cout << "epoch " << loader.epoch() << ", loss " << total / loader.size() << '\n';
  }

  nn::eval(net);
  const NoGrad no_grad;
  metrics::Accuracy accuracy;
  data::DataLoader test_loader{test, data::BatchSampler{data::InOrder{test.size()}, 100}};
  for (auto [x, y] : test_loader) accuracy.update(net(x), y);
  std::cout << "accuracy " << accuracy.value() << " on " << accuracy.count() << " held-out rows\n";

  io::save_weights("fruit.safetensors", net);
  if (!std::cout.flush()) throw IoError("cannot write to standard output");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
