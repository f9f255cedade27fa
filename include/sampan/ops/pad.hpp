// Longer axes, filled in at both ends.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sampan/ops/resample.hpp>
#include <vector>

namespace sampan {

/// What continues 1 2 3. Except for `constant`, they need floating-point elements.
enum class PadMode : std::uint8_t {
  constant,
  reflect,    ///< 2 1
  replicate,  ///< 3 3
  circular    ///< 1 2
};

/// Options of pad.
struct PadOptions {
  PadMode mode = PadMode::constant;
  double value = 0;  ///< of a constant padding
};

namespace detail {

inline std::vector<Tap> padding_taps(PadMode mode, const Dims& dims, int axis, Index before, Index after) {
  const Index extent = dims[axis];
  const Index most = mode == PadMode::reflect ? extent - 1 : extent;
  if (extent == 0 || (mode != PadMode::replicate && std::max(before, after) > most)) {
    fail<ShapeError>("pad: axis ", axis, " of ", dims, " is too short to give ", std::max(before, after),
                     " more positions in this mode");
  }
  std::vector<Tap> taps;
  for (Index place = -before; place < extent + after; ++place) {
    Index from = std::clamp<Index>(place, 0, extent - 1);
    if (mode == PadMode::reflect) from = 2 * from - place;
    if (mode == PadMode::circular) from = (place + extent) % extent;
    taps.push_back({place + before, from, 1});
  }
  return taps;
}

template <Element T, AnyDevice Device>
Value pad_value(const Value& x, int axis, Index before, Index after, const PadOptions& options) {
  if (before < 0 || after < 0) {
    fail<ValueError>("pad: cannot add ", before, " and ", after, " positions; to remove some, use slice");
  }
  const Index extent = x.dims()[axis];
  const Dims dims = x.dims().with(axis, checked_size({before}) + extent + checked_size({after}));
  if (options.mode != PadMode::constant) {
    if constexpr (Floating<T>) {
      return resample<T, Device>("pad", x, axis, dims[axis], padding_taps(options.mode, x.dims(), axis, before, after));
    } else {
      fail<ValueError>("pad: a tensor of ", name_of(dtype_of<T>), " takes only a constant; cast it to float");
    }
  }
  const Device device = device_of<Device>("pad", x.array);
  const Array y = filled<T>(device, dims, checked_element<T>(options.value));
  copy_into<T>(device, y.sliced(axis, before, extent), x.array);
  return record<T, Device>("pad", y, {&x}, {},
                           [=](BackwardStep& step) { step.give(0, step.gradient().sliced(axis, before, extent)); });
}

}  // namespace detail

/// Adds positions at the start and at the end of each of the axes: `pad<1, 2>(images, 1, 1, {PadMode::reflect})`.
template <int Axis, int... More, AnyTensor X>
auto pad(const X& x, Index before, Index after, const PadOptions& options = {}) {
  using S = detail::ShapeOf<X>;
  auto y = detail::tensor_like<X, detail::WithExtent<S, Axis, dyn>>(
      detail::pad_value<detail::ElementOf<X>, detail::DeviceOf<X>>(detail::value_of(x), detail::resolve_axis<S, Axis>(),
                                                                   before, after, options));
  if constexpr (sizeof...(More) == 0) {
    return y;
  } else {
    return pad<More...>(y, before, after, options);
  }
}

}  // namespace sampan
