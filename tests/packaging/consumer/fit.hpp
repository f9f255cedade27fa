#pragma once

#include <sampan/sampan.hpp>
#include <vector>

/// Fits y = 2a - 3b + 1 and returns the last loss. Static, so that each binary runs a copy of its own.
static float fit() {
  sampan::nn::Linear<2, 1> net;
  sampan::optim::Optimizer opt{net, sampan::optim::Sgd{.lr = 0.1}};
  const sampan::Tensor<sampan::Shape<sampan::dyn, 2>> x(std::vector<float>{-1, -1, -1, 1, 1, -1, 1, 1});
  const sampan::Tensor<sampan::Shape<sampan::dyn, 1>> y(std::vector<float>{2, -4, 6, 0});

  float last = 0;
  for (int step = 0; step < 100; ++step) {
    auto loss = mse_loss(net(x), y);
    opt.minimize(loss);
    last = loss.item();
  }
  return last;
}
