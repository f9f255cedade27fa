// For the norms that are composed of other operations. Squares that overflow would silently make their result zero.
#pragma once

#include <algorithm>
#include <concepts>
#include <sampan/ops/arithmetic.hpp>

namespace sampan::detail {

/// Nothing, unless some of `squares`, which are contiguous, have overflowed. Otherwise a factor for each: one, or a
/// power of two that brings values of any size into range. It does not wait for a GPU, and so gives nothing there.
template <FloatingTensor Squares>
auto overflow_factors(const Squares& squares) {
  using C = ElementOf<Squares>;
  using Factors = Tensor<ShapeOf<Squares>, C, DeviceOf<Squares>>;
  const Array& array = value_of(squares).array;
  const auto is_right = [](C value) { return is_finite(value); };
  if (!array.memory().is_host() || std::all_of(array.data<C>(), array.data<C>() + array.size(), is_right)) {
    return Factors{};
  }
  const Array factors = allocate<C>(squares.device(), array.dims());
  constexpr auto small = static_cast<C>(std::same_as<C, float> ? 0x1p-80 : 0x1p-560);
  for (Index i = 0; i < array.size(); ++i) factors.data<C>()[i] = is_right(array.data<C>()[i]) ? 1 : small;
  return tensor_like<Factors>({factors});
}

/// squares + epsilon. On a GPU it is NaN for those that have overflowed.
template <FloatingTensor Squares>
auto plus_epsilon(const Squares& squares, double epsilon) {
  if constexpr (std::same_as<DeviceOf<Squares>, Cpu>) {
    return squares + epsilon;
  } else {
    return squares + (squares.detach() * 0 + epsilon);
  }
}

}  // namespace sampan::detail
