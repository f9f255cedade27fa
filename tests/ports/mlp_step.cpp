// Prints the microseconds of the fastest step of the benchmarks' `mlp` workload, on one thread.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <sampan/sampan.hpp>

int main() try {
  using namespace sampan;
  using Clock = std::chrono::steady_clock;
  set_num_threads(1);
  nn::Sequential<nn::Linear<784, 256>, nn::Relu, nn::Linear<256, 128>, nn::Relu, nn::Linear<128, 10>> net;
  optim::Optimizer opt{net, optim::Adam{}};
  const auto x = Tensor<Shape<dyn, 784>>::randn({64, 784});
  const auto labels = Tensor<Shape<dyn>, std::int64_t>::ones({64});
  Clock::duration fastest = Clock::duration::max();
  for (int step = 0; step < 300; ++step) {
    const Clock::time_point start = Clock::now();
    opt.minimize(cross_entropy(net(x), labels));
    fastest = std::min(fastest, Clock::now() - start);
  }
  std::printf("%.1f\n", std::chrono::duration<double, std::micro>(fastest).count());
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
