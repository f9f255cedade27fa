// The update rules that --optimizer chooses from.
#pragma once

#include <sampan/optim/adagrad.hpp>
#include <sampan/optim/adam.hpp>
#include <sampan/optim/ftrl.hpp>
#include <sampan/optim/layerwise.hpp>
#include <sampan/optim/sgd.hpp>
#include <string>
#include <vector>

namespace fashion_mnist {

/// Calls `visit(name, rule)` for each value of --optimizer. A rule's rate is the default of --lr.
void for_each_rule(const auto& visit) {
  namespace optim = sampan::optim;
  visit("sgd", optim::Sgd{.lr = 0.05});
  visit("momentum", optim::Momentum{.lr = 0.01});
  visit("adam", optim::Adam{.lr = 1e-3});
  visit("adamw", optim::AdamW{.lr = 1e-3});
  visit("adamax", optim::Adamax{.lr = 2e-3});
  visit("adagrad", optim::Adagrad{.lr = 5e-3});
  visit("decayed_adagrad", optim::DecayedAdagrad{.lr = 5e-4});
  visit("rmsprop", optim::RmsProp{.lr = 5e-4});
  visit("ftrl", optim::Ftrl{.lr = 5e-3});
  visit("lamb", optim::Lamb{.lr = 0.02});
  visit("lars", optim::LarsMomentum{.lr = 2});
}

inline std::vector<std::string> optimizer_names() {
  std::vector<std::string> names;
  for_each_rule([&](const char* name, const auto& /*rule*/) { names.emplace_back(name); });
  return names;
}

}  // namespace fashion_mnist
