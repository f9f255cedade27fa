// Learns whether a point lies inside a circle. Put your own data and model here.
#include <cstdint>
#include <iostream>
#include <sampan/sampan.hpp>

using namespace sampan;

struct Net {
  nn::Linear<2, 32> hidden;
  nn::Linear<32, 2> out;
  SAMPAN_MEMBERS(hidden, out)

  auto operator()(const auto& x) const { return out(relu(hidden(x))); }
};

int main() try {
  const auto points = Tensor<Shape<dyn, 2>>::randn({2000, 2});
  const data::TensorDataset samples{points, cast<std::int64_t>(sum<1>(square(points)) < 1.4)};
  const auto [training, test] = data::split(samples, 0.8);

  Net net;
  optim::Optimizer opt{net, optim::Adam{.lr = 0.01}};
  data::DataLoader loader{training, data::BatchSampler{data::Shuffle{training.size()}, 32}};
  while (loader.epoch() < 10)
    for (auto [x, y] : loader) opt.minimize(cross_entropy(net(x), y));

  metrics::Accuracy accuracy;
  data::DataLoader test_loader{test, data::BatchSampler{data::InOrder{test.size()}, 100}};
  for (auto [x, y] : test_loader) accuracy.update(net(x), y);
  std::cout << "accuracy " << accuracy.value() << '\n';
  if (!std::cout.flush()) throw IoError("cannot write to standard output");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
