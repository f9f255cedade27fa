// Trains on a GPU from a file that an ordinary compiler builds, or says why no GPU can be used.
#include <iostream>
#include <sampan/cuda.hpp>
#include <vector>

#if defined(WITH_OWN_POLICY)
bool own_policy_works();
#endif

int main() {
  using namespace sampan;
  if (const gpu::Diagnosis found = gpu::diagnose(); !found) {
    std::cout << "nothing ran on a GPU: " << found.message << '\n';
    return 0;
  }
  nn::Linear<2, 1, Cuda> net;
  optim::Optimizer opt{net, optim::ClipByGlobalNorm{1.0}, optim::Sgd{.lr = 0.1}};
  const Tensor<Shape<dyn, 2>, float, Cuda> x(std::vector<float>{-1, -1, -1, 1, 1, -1, 1, 1});
  const Tensor<Shape<dyn, 1>, float, Cuda> y(std::vector<float>{2, -4, 6, 0});
  for (int step = 0; step < 100; ++step) opt.minimize(mse_loss(net(x), y));
  if (!(mse_loss(net(x), y).item() < 1e-4F)) return 1;
#if defined(WITH_OWN_POLICY)
  if (!own_policy_works()) return 1;
#endif
  std::cout << "trained on a GPU\n";
}
