// Kernels on whole arrays, without gradients: the vocabulary in which operations and their backward rules are written.
#pragma once

#include <cstdint>
#include <sampan/core/array.hpp>
#include <sampan/core/shape.hpp>
#include <sampan/engine/cpu.hpp>
#include <sampan/engine/functors/arithmetic.hpp>
#include <sampan/engine/observer.hpp>
#include <sampan/engine/prebuilt.hpp>

namespace sampan::detail {

/// `other` may be absent.
void check_same_device(const char* operation, const Array& first, const Array& other);

/// The device that holds `first`, which must also hold those of `others` that are present.
template <AnyDevice Device, std::same_as<Array>... Others>
Device device_of([[maybe_unused]] const char* operation, const Array& first, [[maybe_unused]] const Others&... others) {
  if constexpr (!std::same_as<Device, Cpu>) (check_same_device(operation, first, others), ...);
  return Device::owning(first.memory());
}

template <Element T, AnyDevice Device>
Array allocate(Device device, const Dims& dims) {
  return Array(device.memory(), dtype_of<T>, dims);
}

template <Element T, AnyDevice Device>
Array zeros(Device device, const Dims& dims) {
  return Array::zeros(device.memory(), dtype_of<T>, dims);
}

template <class>
using ArrayOf = Array;

/// out = function(inputs...), computed in `C`, with the inputs broadcast to the output's extents.
template <class C, Element Out, Element... In>
struct Mapper {
  template <AnyDevice Device, class Function>
  static void into(Device device, const Array& out, const Function& function, const ArrayOf<In>&... inputs);

  template <AnyDevice Device, class Function>
  static Array make(Device device, const Dims& dims, const Function& function, const ArrayOf<In>&... inputs) {
    Array out = allocate<Out>(device, dims);
    into(device, out, function, inputs...);
    return out;
  }
};

// Outside the class, so that it is not inline and a prebuilt instance spares a source all of it.
template <class C, Element Out, Element... In>
template <AnyDevice Device, class Function>
SAMPAN_NOINLINE void Mapper<C, Out, In...>::into(Device device, const Array& out, const Function& function,
                                                 const ArrayOf<In>&... inputs) {
  launch(device, Map<C, Function, Out, In...>{
                     function,
                     out.dims(),
                     {out.data<Out>(), out.strides()},
                     {Strided<const In>{inputs.template data<In>(), inputs.broadcast_strides(out.dims())}...}});
}

template <class T, class>
using Repeat = T;

/// function(inputs...) over `dims`, where everything has the element type `T`.
template <Element T, AnyDevice Device, class Function, std::same_as<Array>... Inputs>
Array map(Device device, const Dims& dims, const Function& function, const Inputs&... inputs) {
  return Mapper<Compute<T>, T, Repeat<T, Inputs>...>::make(device, dims, function, inputs...);
}

template <Element T, AnyDevice Device, Number N>
Array filled(Device device, const Dims& dims, N value) {
  if (dims.product() == 1) {
    const T element = convert<T>(value);
    if (device.memory().is_host()) return Array::from_host(device.memory(), dtype_of<T>, dims, &element);
  }
  return map<T>(device, dims, functor::Constant<Compute<T>>{convert<Compute<T>>(convert<T>(value))});
}

/// Writes `from`, broadcast if need be, through the strides of `to`.
template <Element T, AnyDevice Device>
void copy_into(Device device, const Array& to, const Array& from) {
  Mapper<Compute<T>, T, T>::into(device, to, functor::Identity{}, from);
}

/// `array` as contiguous `To`: the array itself if it already is, or if it is absent.
template <Element To, Element From, AnyDevice Device>
Array converted(Device device, const Array& array) {
  if (!array.defined() || (std::same_as<To, From> && array.is_contiguous())) return array;
  return Mapper<Compute<From>, To, From>::make(device, array.dims(), functor::Identity{}, array);
}

template <Element T, AnyDevice Device>
Array contiguous(Device device, const Array& array) {
  return converted<T, T>(device, array);
}

/// A set of axes: bit i stands for axis i.
using AxisSet = std::uint32_t;

constexpr bool has_axis(AxisSet axes, int axis) { return ((axes >> static_cast<unsigned>(axis)) & 1U) != 0; }

/// `dims` with an extent of one on each of `axes`.
constexpr Dims collapsed(Dims dims, AxisSet axes) {
  for (int axis = 0; axis < dims.rank(); ++axis) {
    if (has_axis(axes, axis)) dims[axis] = 1;
  }
  return dims;
}

/// Reduces `axes` to an extent of one, a run of neighbouring axes at a time. The result is Reduced<Reducer, T>.
template <class Reducer, Element T, AnyDevice Device>
SAMPAN_NOINLINE Array reduce(Device device, const Array& input, AxisSet axes) {
  using C = Reduced<Reducer, T>;
  Array array = contiguous<T>(device, input);
  bool widened = false;
  for (int last = array.rank(); last > 0; --last) {
    if (!has_axis(axes, last - 1)) continue;
    const Dims dims = array.dims();
    int first = last - 1;
    while (first > 0 && has_axis(axes, first - 1)) --first;
    const Index outer = dims.product(0, first);
    const Index extent = dims.product(first, last);
    const Index inner = dims.product(last, dims.rank());
    Array result = allocate<C>(device, collapsed(dims, (1U << last) - (1U << first)));
    if (widened) {
      launch(device, Reduce<Reducer, C, C>{outer, extent, inner, array.data<C>(), result.data<C>()});
    } else {
      launch(device, Reduce<Reducer, T, C>{outer, extent, inner, array.data<T>(), result.data<C>()});
    }
    array = std::move(result);
    widened = true;
    last = first + 1;
  }
  return widened ? array : converted<C, T>(device, array);
}

/// The axes along which `dims` is repeated when it is broadcast to `rank` axes.
constexpr AxisSet repeated_axes(const Dims& dims, int rank) {
  AxisSet axes = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (aligned_extent(dims, rank - 1 - axis) == 1) axes |= 1U << axis;
  }
  return axes;
}

/// Undoes a broadcast for a gradient: sums over the axes along which `dims` was repeated.
template <Floating T, class Out = T, AnyDevice Device>
SAMPAN_NOINLINE Array sum_to(Device device, const Array& gradient, const Dims& dims) {
  if (std::same_as<T, Out> && gradient.dims() == dims) return gradient;
  const AxisSet axes = repeated_axes(dims, gradient.rank());
  return converted<Out, Compute<T>>(device, reduce<SumReducer, T>(device, gradient, axes)).reshaped(dims);
}

/// The extents to which both broadcast.
Dims checked_broadcast(const char* operation, const Dims& a, const Dims& b);

SAMPAN_PREBUILT(void Mapper<float, float, float>::into(Cpu, const Array&, const functor::Identity&, const Array&));
SAMPAN_PREBUILT(void Mapper<double, float, double>::into(Cpu, const Array&, const functor::Identity&, const Array&));
SAMPAN_PREBUILT(void Mapper<std::int64_t, std::int64_t, std::int64_t>::into(Cpu, const Array&, const functor::Identity&,
                                                                            const Array&));
SAMPAN_PREBUILT(void Mapper<std::int64_t, std::int32_t, std::int32_t>::into(Cpu, const Array&, const functor::Identity&,
                                                                            const Array&));
SAMPAN_PREBUILT(void Mapper<std::int64_t, std::int64_t>::into(Cpu, const Array&,
                                                              const functor::Constant<std::int64_t>&));
SAMPAN_PREBUILT(void Mapper<double, double, double, float>::into(Cpu, const Array&, const functor::Add&, const Array&,
                                                                 const Array&));
SAMPAN_PREBUILT(Array filled<float>(Cpu, const Dims&, float));
SAMPAN_PREBUILT(Array filled<float>(Cpu, const Dims&, double));
SAMPAN_PREBUILT(Array filled<float>(Cpu, const Dims&, int));
SAMPAN_PREBUILT(Array filled<float>(Cpu, const Dims&, Index));
SAMPAN_PREBUILT(Array filled<std::int64_t>(Cpu, const Dims&, int));
SAMPAN_PREBUILT(void copy_into<float>(Cpu, const Array&, const Array&));
SAMPAN_PREBUILT(Array converted<float, float>(Cpu, const Array&));
SAMPAN_PREBUILT(Array converted<std::int64_t, std::int64_t>(Cpu, const Array&));
SAMPAN_PREBUILT(Array converted<std::int64_t, std::int32_t>(Cpu, const Array&));
SAMPAN_PREBUILT(Array reduce<SumReducer, float>(Cpu, const Array&, AxisSet));

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/engine/impl/array_math.ipp>
#endif
