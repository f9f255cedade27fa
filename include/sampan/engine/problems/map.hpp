// Element-wise work, which also covers fills, casts and strided copies.
#pragma once

#include <sampan/core/dims.hpp>
#include <sampan/engine/lane.hpp>
#include <tuple>

namespace sampan::detail {

/// Strides are in elements. On an input, a stride of zero repeats it along that axis.
template <class T>
struct Strided {
  T* data;
  Dims strides;
};

/// out = function(inputs...) at every position of `dims`. Inputs are converted to `C` (float, double or int64) and
/// the result to `Out`. The output may be one of the inputs, with the same strides.
template <class C, class Function, class Out, class... In>
struct Map {
  Function function;
  Dims dims;
  Strided<Out> out;
  std::tuple<Strided<const In>...> inputs;
};

/// Extents and strides that visit the same addresses in the same order, with as few axes as possible (at least one).
struct Walk {
  Dims dims;
  Dims strides;

  Walk(const Dims& all_dims, const Dims& all_strides) {
    for (int axis = 0; axis < all_dims.rank(); ++axis) {
      if (all_dims[axis] == 1) continue;
      if (dims.rank() > 0 && strides.back() == all_dims[axis] * all_strides[axis]) {
        dims[dims.rank() - 1] *= all_dims[axis];
        strides[dims.rank() - 1] = all_strides[axis];
      } else {
        dims.push_back(all_dims[axis]);
        strides.push_back(all_strides[axis]);
      }
    }
    if (dims.rank() == 0) dims = strides = {1};
  }
};

}  // namespace sampan::detail
