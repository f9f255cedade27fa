// The bodies of tensor/tensor.hpp.
#pragma once

#include <sampan/tensor/tensor.hpp>

namespace sampan::detail {

SAMPAN_BODY SAMPAN_NOINLINE const Dims& checked_extents(const Dims& pattern, const Dims& extents) {
  checked_size(extents);
  check_dims("Tensor", pattern, extents);
  return extents;
}

SAMPAN_BODY void TensorBase::clear_grad() {
  if (value_.leaf() != nullptr) value_.leaf()->clear_gradient();
}

SAMPAN_BODY SAMPAN_NOINLINE TensorBase::TensorBase(Value&& value) : value_(std::move(value)) {}

SAMPAN_BODY const Value& TensorBase::checked() const {
  if (!defined()) fail<ValueError>("this tensor holds nothing: it was default-constructed or moved from");
  return value_;
}

}  // namespace sampan::detail
