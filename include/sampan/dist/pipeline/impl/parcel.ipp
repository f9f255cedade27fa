// The bodies of dist/pipeline/parcel.hpp.
#pragma once

#include <sampan/dist/pipeline/parcel.hpp>

namespace sampan::detail {

SAMPAN_BODY Parcel parcel_of(const std::vector<Value>& values, std::uint64_t seed) {
  Parcel parcel{.items = {}, .seed = seed};
  for (const Value& value : values) parcel.items.push_back({value.array, value.requires_grad()});
  return parcel;
}

SAMPAN_BODY Parcel::Item& Unpacker::next_item() {
  if (leaves_.size() == items_.size()) {
    fail<ShapeError>("Pipeline: a stage needs more than the ", items_.size(), " tensors that it was sent");
  }
  return items_[leaves_.size()];
}

SAMPAN_BODY SAMPAN_NOINLINE Value Unpacker::take_value(DType dtype, const Dims& pattern, Memory* memory,
                                                       Node::Accumulate accumulate) {
  auto [array, needs_gradient] = std::exchange(next_item(), {});
  std::shared_ptr<Leaf>& leaf = leaves_.emplace_back();
  if (!array.defined()) return {};
  if (array.dtype() != dtype || !dims_agree(pattern, array.dims())) {
    fail<ShapeError>("Pipeline: a stage needs ", name_of(dtype), " ", pattern_text(pattern), ", but was sent ",
                     name_of(array.dtype()), " ", array.dims(), "; all ranks must run the same program");
  }
  if (memory != nullptr && memory != &array.memory()) array = array.copied_to(*memory);
  if (needs_gradient && accumulate != nullptr) leaf = std::make_shared<Leaf>(array, accumulate);
  return {array, leaf};
}

}  // namespace sampan::detail
