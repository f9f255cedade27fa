// What sampan_doctor tries on each device, and how it reports.
#pragma once

#include <cstdint>
#include <exception>
#include <iomanip>
#include <iostream>
#include <sampan/sampan.hpp>
#include <string>

namespace doctor {

/// Flushed, so that a crash in a library loses no earlier line.
inline void print_row(const std::string& topic, const std::string& finding) {
  std::cout << std::left << std::setw(14) << topic << finding << std::endl;
}

/// Takes a step that uses a convolution, a product and the update, and prints whether the loss fell.
template <class Device>
bool try_training(const std::string& topic) {
  using namespace sampan;
  try {
    manual_seed(0);
    nn::Sequential model{nn::Conv2d<2, 4, 3, Device>{}, nn::Flatten{}, nn::Linear<4 * 4 * 4, 3, Device>{}};
    optim::Optimizer opt{model, optim::Sgd{.lr = 0.02}};
    const auto x = Tensor<Shape<3, 6, 6, 2>, float, Device>::randn();
    const Tensor<Shape<3>, std::int64_t, Device> labels{0, 1, 2};
    const auto step = [&] {
      const auto loss = cross_entropy(model(x), labels);
      opt.minimize(loss);
      return loss.item();
    };
    const float before = step();
    const float after = step();
    const bool fell = after < before;
    print_row(topic,
              detail::text(fell ? "ok" : "FAILED", ": a training step took the loss from ", before, " to ", after));
    return fell;
  } catch (const std::exception& error) {
    print_row(topic, std::string("FAILED: ") + error.what());
    return false;
  }
}

}  // namespace doctor
