// The bodies of tensor/gradient_check.hpp.
#pragma once

#include <sampan/tensor/gradient_check.hpp>

namespace sampan::detail {

SAMPAN_BODY Index offset_of(const Array& array, Index position) {
  Index offset = 0;
  for (int axis = array.rank() - 1; axis >= 0; --axis) {
    offset += position % array.dims()[axis] * array.strides()[axis];
    position /= array.dims()[axis];
  }
  return offset;
}

SAMPAN_BODY std::vector<Array> gradients_by_backward(const Value& output, const Array& weights,
                                                     const std::vector<CheckedLeaf>& leaves) {
  std::vector<Array> gradients;
  for (const CheckedLeaf& each : leaves) {
    Leaf& leaf = each.leaf();
    Array dense = std::exchange(leaf.gradient, {});
    std::vector<RowGradient> rows = std::exchange(leaf.row_gradients, {});
    if (output.requires_grad()) {
      BackwardPass pass(output);
      pass.want([&](const Leaf& reached) { return &reached == &leaf; });
      pass.run(weights, {.keep_graph = true});
    }
    leaf.settle_gradient(true);
    gradients.push_back(leaf.gradient.defined() ? leaf.gradient.copied_to(Cpu::memory())
                                                : zeros<double>(Cpu{}, leaf.value.dims()));
    leaf.gradient = std::move(dense);
    leaf.row_gradients = std::move(rows);
  }
  return gradients;
}

}  // namespace sampan::detail
