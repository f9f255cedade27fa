// Sends the optimizer's passes to the kernels of sampan::cuda, which take the list of policies as data.
#pragma once

#include <sampan/engine/cuda.hpp>
#include <sampan/optim/runtime_program.hpp>

namespace sampan::detail {

template <class... Policies>
RuntimeProgram runtime_program(const Program<Policies...>& program) {
  static_assert((RuntimeProgram::knows<Policies> && ...),
                "a policy of your own needs a GPU kernel of its own: include <sampan/cuda.cuh> in a .cu file");
  return RuntimeProgram(program);
}

template <class T, class... Policies, int Pass>
Measure<T, RuntimeProgram, Pass> prebuilt_form(const Measure<T, Program<Policies...>, Pass>& measure) {
  return {runtime_program(measure.program), measure.tables, measure.targets};
}

template <class T, class... Policies>
Update<T, RuntimeProgram> prebuilt_form(const Update<T, Program<Policies...>>& update) {
  return {runtime_program(update.program), update.tables, update.targets, update.scaling, update.reporting};
}

}  // namespace sampan::detail
