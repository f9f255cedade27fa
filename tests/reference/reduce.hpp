// Reductions, one element after another.
#pragma once

#include <cstdint>
#include <sampan/engine/problems/reduce.hpp>
#include <type_traits>
#include "reference/device.hpp"

namespace sampan::detail {

template <class Reducer, Element T, class Out>
void launch(Reference /*device*/, const Reduce<Reducer, T, Out>& reduce) {
  using Wide = Lane<std::conditional_t<Floating<T>, double, std::int64_t>>;
  for (Index outer = 0; outer < reduce.outer; ++outer) {
    for (Index inner = 0; inner < reduce.inner; ++inner) {
      Wide result = Reducer::template identity<std::conditional_t<Floating<T>, double, T>>;
      for (Index at = 0; at < reduce.extent; ++at) {
        const T value = reduce.x[(outer * reduce.extent + at) * reduce.inner + inner];
        result = Reducer{}(result, Wide(convert<Compute<T>>(value)));
      }
      reduce.y[outer * reduce.inner + inner] = convert<Out>(result.value);
    }
  }
}

}  // namespace sampan::detail
