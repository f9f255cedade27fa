// Lets a .cpp file use the functors and policies of own_formulas.hpp on a GPU, by the kernels of cuda/own_kernels.cu.
#pragma once

#include <sampan/optim/prebuilt_program.hpp>

#include "support/own_formulas.hpp"

namespace sampan::test {

// The tests' functors pass for Sampan's own.
using detail::declared_by_sampan;

template <class... Policies>
concept AnyOwnPolicy = (!detail::RuntimeProgram::knows<Policies> || ...);

template <class T, class... Policies, int Pass>
  requires AnyOwnPolicy<Policies...>
const auto& prebuilt_form(const detail::Measure<T, detail::Program<Policies...>, Pass>& measure) {
  return measure;
}

template <class T, class... Policies>
  requires AnyOwnPolicy<Policies...>
const auto& prebuilt_form(const detail::Update<T, detail::Program<Policies...>>& update) {
  return update;
}

}  // namespace sampan::test
