// Element-wise work on a GPU: a thread for each element.
#pragma once

#include <cstddef>
#include <cstdint>
#include <sampan/engine/cuda/for_each.cuh>
#include <sampan/engine/cuda/prebuilt.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

namespace sampan::detail {
namespace nvidia {

/// Finds an operand's element from its position in row-major order. A contiguous operand has one axis, and so costs
/// no division.
class Offsets {
 public:
  Offsets(const Dims& dims, const Dims& strides) {
    const Walk walk(dims, strides);
    rank_ = walk.dims.rank();
    for (int axis = 0; axis < rank_; ++axis) {
      extents_[axis] = walk.dims[axis];
      strides_[axis] = walk.strides[axis];
    }
  }

  SAMPAN_HD Index operator[](Index position) const {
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
    return offset + position * strides_[0];
  }

 private:
  int rank_;
  Index extents_[max_rank] = {};  // NOLINT(modernize-avoid-c-arrays): device code cannot index a std::array
  Index strides_[max_rank] = {};  // NOLINT(modernize-avoid-c-arrays)
};

/// Reads and writes the elements of an operand, converting them.
template <class T>
struct Addressed {
  Addressed(const Dims& dims, const Strided<T>& operand) : data(operand.data), offsets(dims, operand.strides) {}

  template <class C>
  SAMPAN_HD C load(Index position) const {
    return convert<C>(data[offsets[position]]);
  }
  template <class C>
  SAMPAN_HD void store(Index position, C value) const {
    data[offsets[position]] = convert<T>(value);
  }

  T* data;
  Offsets offsets;
};

/// Calls `use(T{})` for the element type `T` that `dtype` names. All threads take the same branch.
template <class Use>
SAMPAN_DEVICE auto with_element_type(DType dtype, const Use& use) {
  switch (dtype) {
    case DType::f32:
      return use(float{});
    case DType::f64:
      return use(double{});
    case DType::bf16:
      return use(bfloat16{});
    case DType::f16:
      return use(float16{});
    case DType::u8:
      return use(std::uint8_t{});
    case DType::i8:
      return use(std::int8_t{});
    case DType::i16:
      return use(std::int16_t{});
    case DType::i32:
      return use(std::int32_t{});
    case DType::i64:
      return use(std::int64_t{});
    default:
      return use(bool{});
  }
}

// Not inlined: each operand of each kernel would get its own copy of all the conversions.

template <class C>
SAMPAN_DEVICE SAMPAN_NOINLINE C load_converted(const void* data, DType dtype, Index offset) {
  return with_element_type(
      dtype, [&](auto element) { return convert<C>(static_cast<const decltype(element)*>(data)[offset]); });
}

template <class C>
SAMPAN_DEVICE SAMPAN_NOINLINE void store_converted(void* data, DType dtype, Index offset, C value) {
  with_element_type(
      dtype, [&](auto element) { static_cast<decltype(element)*>(data)[offset] = convert<decltype(element)>(value); });
}

template <class Untyped>
  requires std::is_void_v<Untyped>
struct Addressed<Untyped> {
  Addressed(const Dims& dims, const Strided<Untyped>& operand)
      : data(operand.data), dtype(operand.dtype), offsets(dims, operand.strides) {}

  template <class C>
  SAMPAN_DEVICE C load(Index position) const {
    const Index offset = offsets[position];
    return dtype == dtype_of<C> ? static_cast<const C*>(data)[offset] : load_converted<C>(data, dtype, offset);
  }
  template <class C>
  SAMPAN_DEVICE void store(Index position, C value) const {
    const Index offset = offsets[position];
    if (dtype != dtype_of<C>) return store_converted(data, dtype, offset, value);
    static_cast<C*>(data)[offset] = value;
  }

  Untyped* data;
  DType dtype;
  Offsets offsets;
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
    const Lane<C> result =
        function.template operator()<Lane<C>>(Lane<C>(Inputs::elements.template load<C>(position))...);
    out.store(position, result.value);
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
