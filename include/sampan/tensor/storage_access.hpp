// Direct reads and writes of a tensor's elements.
#pragma once

#include <sampan/core/random.hpp>
#include <sampan/engine/array_math.hpp>
#include <sampan/engine/backward.hpp>

namespace sampan::detail {

/// Contiguous, and in host memory.
template <Element T, AnyDevice Device>
Array on_host(Device device, const Array& array) {
  const Array dense = contiguous<T>(device, array);
  return dense.memory().is_host() ? dense : dense.copied_to(Cpu::memory());
}

Index checked_offset(const Array& array, const Dims& position);

template <Element T>
T read_element(const Array& array, Index offset) {
  T element{};
  array.memory().download(&element, array.data<std::byte>() + offset * Index{sizeof(T)}, sizeof(T));
  return element;
}

void* contiguous_address(const Array& array);
void begin_write(const char* operation, const Value& target);
/// The same for a pointer that the program may keep.
void begin_raw_write(const Value& target);

/// Throws if copying `source` into `target` would drop a gradient that the program may expect to pass.
void refuse_cut(const char* operation, const Value& target, const Value& source);

template <Element T, AnyDevice Device>
void write_in_place(const Value& target, const Array& source) {
  const Array& array = target.array;
  const auto device = device_of<Device>("assign", array, source);
  if (checked_broadcast("assign", array.dims(), source.dims()) != array.dims()) {
    fail<ShapeError>("assign: ", source.dims(), " does not fit into ", array.dims());
  }
  for (int axis = 0; axis < array.rank() && array.size() > 0; ++axis) {
    if (array.strides()[axis] == 0 && array.dims()[axis] > 1) {
      fail<ValueError>("assign: the elements of a broadcast view share their memory; use contiguous(tensor) first");
    }
  }
  // Borrowed memory can overlap anything.
  const bool may_overlap = source.shares_storage(array) || !source.storage().owned() || !array.storage().owned();
  const Array values = may_overlap ? map<T>(device, source.dims(), functor::Identity{}, source) : source;
  begin_write("assign", target);
  copy_into<T>(device, array, values);
}

/// draw, or x * draw if there is an x. The first axis counts the samples, unless it is the only one.
template <Floating T, AnyDevice Device, class Draw>
Array drawn(Device device, const Dims& dims, const Draw& draw, const RandomState& state = next_random_call(),
            const Array& x = {}) {
  Array y = allocate<T>(device, dims);
  const int sample_axes = dims.rank() > 1 ? 1 : 0;
  launch(device, RandomMap<Draw, T>{draw, state, dims.product(0, sample_axes), dims.product(sample_axes, dims.rank()),
                                    x.data<T>(), y.data<T>()});
  return y;
}

SAMPAN_PREBUILT(void write_in_place<float, Cpu>(const Value&, const Array&));
SAMPAN_PREBUILT(Array drawn<float>(Cpu, const Dims&, const UniformDraw&, const RandomState&, const Array&));
SAMPAN_PREBUILT(Array drawn<float>(Cpu, const Dims&, const NormalDraw&, const RandomState&, const Array&));

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/tensor/impl/storage_access.ipp>
#endif
