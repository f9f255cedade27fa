// Element-wise work on a GPU: a thread for each element.
#pragma once

#include <cstddef>
#include <sampan/engine/cuda/for_each.cuh>
#include <sampan/engine/problems/map.hpp>
#include <tuple>
#include <utility>

namespace sampan::detail {
namespace nvidia {

/// Finds an operand's element from its position in row-major order. A contiguous operand has one axis, and so costs
/// no division.
template <class T>
class Addressed {
 public:
  Addressed(const Dims& dims, const Strided<T>& operand) : data_(operand.data) {
    const Walk walk(dims, operand.strides);
    rank_ = walk.dims.rank();
    for (int axis = 0; axis < rank_; ++axis) {
      extents_[axis] = walk.dims[axis];
      strides_[axis] = walk.strides[axis];
    }
  }

  SAMPAN_HD T& operator[](Index position) const {
    Index offset = 0;
    if (rank_ > 1) {
      // With an index that is not a constant, every thread would copy the kernel's whole argument to local memory.
#if defined(__CUDA_ARCH__)
#pragma unroll
#endif
      for (int axis = max_rank - 1; axis > 0; --axis) {
        if (axis >= rank_) continue;
        // nvcc divides in 32 bits whenever both numbers fit.
        const Index above = position / extents_[axis];
        offset += (position - above * extents_[axis]) * strides_[axis];
        position = above;
      }
    }
    return data_[offset + position * strides_[0]];
  }

 private:
  T* data_;
  int rank_;
  Index extents_[max_rank] = {};  // NOLINT(modernize-avoid-c-arrays): device code cannot index a std::array
  Index strides_[max_rank] = {};  // NOLINT(modernize-avoid-c-arrays)
};

/// Numbered, so that a struct can inherit several of one type; device code cannot use std::tuple.
template <std::size_t Position, class T>
struct MapInput {
  Addressed<const T> elements;
};

template <class C, class Function, class Out, class... Inputs>
struct MapElement : Inputs... {
  Function function;
  Addressed<Out> out;

  SAMPAN_DEVICE void operator()(Index position) const {
    const Lane<C> result = function.template operator()<Lane<C>>(Lane<C>(convert<C>(Inputs::elements[position]))...);
    out[position] = convert<Out>(result.value);
  }
};

template <class C, class Function, class Out, class... In, std::size_t... I>
void run_map(Cuda device, const Map<C, Function, Out, In...>& map, std::index_sequence<I...> /*inputs*/) {
  const MapElement<C, Function, Out, MapInput<I, In>...> body{
      MapInput<I, In>{Addressed<const In>(map.dims, std::get<I>(map.inputs))}..., map.function,
      Addressed<Out>(map.dims, map.out)};
  for_each_index(device, map.dims.product(), body);
}

}  // namespace nvidia

template <class C, class Function, class Out, class... In>
void launch(Cuda device, const Map<C, Function, Out, In...>& map) {
  nvidia::run_map(device, map, std::index_sequence_for<In...>{});
}

}  // namespace sampan::detail
