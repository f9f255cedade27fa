// Training ResNet-18 as a whole program, for build_cost.py. resnet_libtorch.cpp is its twin.
#include <cstdint>
#include <cstdio>
#include <sampan/models/resnet.hpp>
#include <sampan/sampan.hpp>

int main() try {
  using namespace sampan;
  models::ResNet18 net;
  optim::Optimizer opt{net, optim::Adam{}};
  const auto x = Tensor<Shape<dyn, 64, 64, 3>>::randn({2, 64, 64, 3});
  const auto labels = Tensor<Shape<dyn>, std::int64_t>::ones({2});
  for (int step = 0; step < 3; ++step) {
    const auto loss = cross_entropy(net(x), labels);
    opt.minimize(loss);
    std::printf("%f\n", loss.item());
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
