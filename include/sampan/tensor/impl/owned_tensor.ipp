// The bodies of tensor/owned_tensor.hpp.
#pragma once

#include <sampan/tensor/owned_tensor.hpp>

namespace sampan::detail {

SAMPAN_BODY void refuse_copy_of_tied(const Value& original, const Holder& holder) {
  if (holder.use_count() <= 1 || thread_context().clones) return;
  fail<ValueError>("a copy of this tensor of ", original.dims(),
                   " would lose its tie to another; copy the module with `auto other = clone(net);`, or move it");
}

SAMPAN_BODY SAMPAN_NOINLINE Holder holder_of_copy(const Value& original, const Value& copy) {
  Holder holder;
  if (original.leaf() != nullptr && original.leaf()->optimizers > 0 && thread_context().copier == nullptr) {
    copy.leaf()->copies_trained = true;
    copy.leaf()->holder = made_if_absent(holder);
  }
  return holder;
}

SAMPAN_BODY const Holder& made_if_absent(Holder& holder) {
  if (holder == nullptr) holder = std::make_shared<char>();
  return holder;
}

SAMPAN_BODY SAMPAN_NOINLINE void check_file_axes(const Dims& file_axes, int rank) {
  AxisSet seen = 0;
  for (const Index axis : file_axes) seen |= axis >= 0 && axis < max_rank ? 1U << axis : 0;
  if (file_axes.rank() != 0 && (file_axes.rank() != rank || seen + 1 != 1U << rank)) {
    fail<ValueError>("file axes must name each of the ", rank, " axes once, but got ", file_axes);
  }
}

}  // namespace sampan::detail
