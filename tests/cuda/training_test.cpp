#include <cstddef>
#include <vector>

#include "support/catch.hpp"
#include "support/gpu_models.hpp"

namespace sampan::test {
namespace {

template <class On>
std::vector<float> losses_of_a_cnn() {
  manual_seed(8);
  const auto images = Tensor<Shape<dyn, 6, 6, 2>>::randn({40, 6, 6, 2});
  const data::TensorDataset dataset(images, argmax(mean<1, 2>(images)));
  data::DataLoader loader{dataset, data::BatchSampler{data::Shuffle{dataset.size()}, 16}, {}, On{}};
  nn::Sequential<nn::Conv2d<2, 4, Window{.size = 3, .padding = 1}, On>, nn::BatchNorm<4, On>, nn::Relu,
                 nn::MaxPool2d<2>, nn::Flatten, nn::Dropout, nn::Linear<36, 2, On>>
      net;
  // Adam would blow up the rounding noise in the gradient of the bias that batch norm cancels.
  optim::Optimizer opt{net, optim::Momentum{.lr = 0.02}};
  std::vector<float> losses;
  while (loader.epoch() < 5) {
    for (auto [x, y] : loader) {
      const auto loss = cross_entropy(net(x), y);
      opt.minimize(loss);
      losses.push_back(loss.item());
    }
  }
  return losses;
}

}  // namespace

TEST_CASE("a convolutional network on the GPU follows the CPU's losses") {
  const std::vector<float> expected = losses_of_a_cnn<Cpu>();
  const std::vector<float> actual = losses_of_a_cnn<Cuda>();
  REQUIRE(actual.size() == 15);
  for (std::size_t step = 0; step < actual.size(); ++step) {
    CAPTURE(step);
    CHECK(actual[step] == Approx(expected[step]).epsilon(1e-3));
  }
}

}  // namespace sampan::test
