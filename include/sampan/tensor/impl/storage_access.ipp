// The bodies of tensor/storage_access.hpp.
#pragma once

#include <sampan/tensor/storage_access.hpp>

namespace sampan::detail {

SAMPAN_BODY Index checked_offset(const Array& array, const Dims& position) {
  Index offset = 0;
  for (int axis = 0; axis < array.rank(); ++axis) {
    if (position[axis] < 0 || position[axis] >= array.dims()[axis]) {
      fail<ValueError>("at: position ", position, " is outside a tensor of ", array.dims());
    }
    offset += position[axis] * array.strides()[axis];
  }
  return offset;
}

SAMPAN_BODY void* contiguous_address(const Array& array) {
  if (!array.is_contiguous()) {
    fail<ValueError>("data: this view of ", array.dims(), " has the strides ", array.strides(),
                     "; use contiguous(tensor) or to_vector()");
  }
  return array.data<void>();
}

SAMPAN_BODY void begin_write(const char* operation, const Value& target) {
  if (target.node != nullptr && target.leaf() == nullptr) {
    fail<AutogradError>(
        operation, ": this tensor is the result of ", target.node->name,
        ", whose gradient would not know of the write; write to its detach(), or compute it under NoGrad");
  }
  target.array.mark_changed();
}

SAMPAN_BODY void begin_raw_write(const Value& target) {
  begin_write("mutable_data", target);
  // Weights that were only initialised through a pointer are not to be read twice more in every step of a run.
  if (target.leaf() != nullptr && target.leaf()->is_parameter) {
    target.array.storage().expose_until_next_change();
  } else {
    target.array.storage().expose();
  }
}

/// Whether the write sets a parameter or an input: to another's value, or to something computed from its own.
inline bool sets_leaf(const Leaf& target, const Value& source) {
  if (target.frozen || source.leaf() != nullptr) return true;
  // The usual `w - step` needs no search.
  for (const std::shared_ptr<Node>& input : source.node->inputs) {
    if (input.get() == &target) return true;
  }
  const BackwardPass graph(Value{source.array, source.node});
  for (const std::shared_ptr<Leaf>& leaf : graph.leaves()) {
    if (leaf.get() == &target) return true;
  }
  return false;
}

SAMPAN_BODY SAMPAN_NOINLINE void refuse_cut(const char* operation, const Value& target, const Value& source) {
  if (!source.requires_grad() || !grad_enabled() || target.from_gradient) return;
  if (target.leaf() != nullptr && sets_leaf(*target.leaf(), source)) return;
  fail<AutogradError>(
      operation,
      ": the source needs a gradient, but none can pass through a copy of its elements; to keep it, use "
      "the source itself, or concat, stack or scatter; to drop it, pass source.detach()");
}

}  // namespace sampan::detail
