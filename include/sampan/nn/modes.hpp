// Switches that reach every layer of a module.
#pragma once

#include <sampan/nn/mode.hpp>
#include <string>

namespace sampan::nn {

/// Calls `set_training(bool)` on each part that has it. Until then a layer trains, and refuses to run under NoGrad.
template <Module M>
void set_training(M& module, bool training) {
  static_assert(!std::is_const_v<M>, "the mode of a const module cannot be changed");
  detail::visit(module, [&](const std::string& /*name*/, [[maybe_unused]] auto& part) {
    if constexpr (requires { part.set_training(training); }) part.set_training(training);
  });
}

/// Dropout drops, and batch norm uses and learns from each batch's statistics.
template <Module M>
void train(M& module) {
  set_training(module, true);
}

/// Dropout does nothing, and batch norm uses its running statistics. Gradients are still recorded: see NoGrad.
template <Module M>
void eval(M& module) {
  set_training(module, false);
}

/// Eval mode, for weights that will now stay as they are: on the CPU, each convolution keeps a copy of its weight in
/// the order that its kernel reads, which it would otherwise make in each call. A later change of the weight is safe,
/// and drops the gain. So does taking its `mutable_data()`, before or after.
template <Module M>
void prepare_for_inference(M& module) {
  eval(module);
  detail::visit(module, [](const std::string& /*name*/, [[maybe_unused]] auto& part) {
    if constexpr (requires { part.prepare_for_inference(); }) part.prepare_for_inference();
  });
}

/// Stops the training of every parameter in `module`. A frozen batch norm keeps its statistics, and uses them.
template <Module M>
void freeze(M& module) {
  for_each_parameter(module, [](const std::string& /*name*/, auto& parameter) { parameter.set_frozen(true); });
}

/// Undoes freeze.
template <Module M>
void unfreeze(M& module) {
  for_each_parameter(module, [](const std::string& /*name*/, auto& parameter) { parameter.set_frozen(false); });
}

}  // namespace sampan::nn
