// The optimizer's write pass, one element at a time, with sparse gradients made dense first.
#pragma once

#include <array>
#include <sampan/kernels/lane.hpp>
#include <sampan/kernels/problems/indexing.hpp>
#include <sampan/kernels/problems/update.hpp>
#include <sampan/kernels/reference/device.hpp>
#include <vector>

namespace sampan::detail {
namespace reference {

template <class T>
std::vector<double> dense_gradient(const UpdateTarget<T>& target) {
  if (target.rows == nullptr) return std::vector<double>(target.gradient, target.gradient + target.size);
  std::vector<double> dense(static_cast<std::size_t>(target.size));
  for (Index at = 0; at < target.row_count && target.rows[at] != no_row; ++at) {
    for (Index i = 0; i < target.row_width; ++i) {
      dense[target.rows[at] * target.row_width + i] = target.gradient[at * target.row_width + i];
    }
  }
  return dense;
}

}  // namespace reference

template <class T, class Program>
void launch(Reference /*device*/, const Update<T, Program>& update) {
  using L = Lane<double>;
  for (const UpdateTarget<T>& target : update.targets) {
    const auto prepared = update.program.prepare(*update.lr, ++*target.updates);
    const std::vector<double> gradients = reference::dense_gradient(target);
    for (Index at = 0; at < target.size; ++at) {
      L value = target.value[at];
      L gradient = gradients[at];
      std::array<L, Program::states> state{};
      for (int i = 0; i < Program::states; ++i) state[i] = target.state[i * target.state_stride + at];
      update.program.apply(prepared, value, gradient, state.data());
      for (int i = 0; i < Program::states; ++i)
        target.state[i * target.state_stride + at] = static_cast<T>(state[i].value);
      target.value[at] = static_cast<T>(value.value);
    }
  }
}

}  // namespace sampan::detail
