// Element-wise work, with each address computed from the position.
#pragma once

#include <sampan/engine/problems/map.hpp>
#include <tuple>
#include <type_traits>
#include "reference/device.hpp"

namespace sampan::detail {
namespace reference {

/// Element number `at`, counted in row-major order over `dims`.
template <class T>
T& element_at(const Strided<T>& array, const Dims& dims, Index at) {
  Index offset = 0;
  for (int axis = dims.rank() - 1; axis >= 0; --axis) {
    offset += at % dims[axis] * array.strides[axis];
    at /= dims[axis];
  }
  return array.data[offset];
}

}  // namespace reference

template <class C, class Function, class Out, class... In>
void launch(Reference /*device*/, const Map<C, Function, Out, In...>& map) {
  using L = Lane<std::conditional_t<Floating<C>, double, C>>;
  const Index size = map.dims.product();
  for (Index at = 0; at < size; ++at) {
    const auto evaluate = [&](const auto&... inputs) {
      return map.function.template operator()<L>(L(convert<C>(reference::element_at(inputs, map.dims, at)))...);
    };
    reference::element_at(map.out, map.dims, at) = convert<Out>(static_cast<C>(std::apply(evaluate, map.inputs).value));
  }
}

}  // namespace sampan::detail
