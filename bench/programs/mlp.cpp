// The `mlp` workload as a whole program, for build_cost.py. mlp_libtorch.cpp is its twin.
#include <cstdint>
#include <cstdio>
#include <sampan/sampan.hpp>

int main() try {
  using namespace sampan;
  nn::Sequential<nn::Linear<784, 256>, nn::Relu, nn::Linear<256, 128>, nn::Relu, nn::Linear<128, 10>> net;
  optim::Optimizer opt{net, optim::Adam{}};
  const auto x = Tensor<Shape<dyn, 784>>::randn({64, 784});
  const auto labels = Tensor<Shape<dyn>, std::int64_t>::ones({64});
  for (int step = 0; step < 3; ++step) {
    const auto loss = cross_entropy(net(x), labels);
    opt.minimize(loss);
    std::printf("%f\n", loss.item());
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
