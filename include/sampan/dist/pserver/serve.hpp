// The only part of a server that is compiled for each list of policies.
#pragma once

#include <concepts>
#include <sampan/dist/pserver/server.hpp>
#include <sampan/optim/optimizer.hpp>
#include <tuple>

namespace sampan::detail::pserver {

/// Serves parameters of the types `T...`.
template <std::floating_point... T, optim::Policy... Policies>
void serve_over(Transport& transport, const dist::ServerSettings& settings, const Policies&... policies) {
  // These never get a gradient. They give the optimizer its kernels for each type, before the model is known.
  std::tuple placeholders{Parameter<Shape<1>, T>(Tensor<Shape<1>, T>::zeros())...};
  optim::Optimizer optimizer{placeholders, policies...};
  OptimizerEngine& engine = *OptimizerAccess::engine(optimizer);
  const auto& program = OptimizerAccess::program(optimizer);
  Server(transport, settings, engine, &program, optimizer_signature(program, engine)).run();
}

}  // namespace sampan::detail::pserver
