// Longer axes, filled in at both ends.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sampan/ops/gather.hpp>
#include <sampan/ops/ranges.hpp>
#include <sampan/ops/take_rows.hpp>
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
template <Element T, AnyDevice Device>
Value pad_value(const Value& x, int axis, Index before, Index after, const PadOptions& options);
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

namespace detail {

/// For each position of the padded axis, the one that it repeats.
std::vector<Index> padding_sources(PadMode mode, const Dims& dims, int axis, Index before, Index after);

namespace op {

/// With a constant.
template <Element T, AnyDevice Device>
struct Pad {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "pad";
  int axis;
  Index before;
  Index after;
  double value;
  SAMPAN_ATTRIBUTES(axis, before, after, value)

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    const Array& x = step.input(0);
    const Index extent = x.dims()[axis];
    Array y = filled<T>(device, x.dims().with(axis, before + extent + after), checked_element<T>(value));
    copy_into<T>(device, y.sliced(axis, before, extent), x);
    return y;
  }

  void backward(BackwardStep& step) const { step.give(0, step.gradient().sliced(axis, before, step.dims(0)[axis])); }
};

}  // namespace op

SAMPAN_OPERATION(op::Pad<float, Cpu>);

template <Element T, AnyDevice Device>
Value pad_value(const Value& x, int axis, Index before, Index after, const PadOptions& options) {
  if (before < 0 || after < 0) {
    fail<ValueError>("pad: cannot add ", before, " and ", after, " positions; to remove some, use slice");
  }
  checked_size({checked_size({before}) + x.dims()[axis] + checked_size({after})});
  if (options.mode != PadMode::constant) {
    if constexpr (Floating<T>) {
      const Value sources{index_array(x.array.memory(), padding_sources(options.mode, x.dims(), axis, before, after))};
      return apply(op::Pick<T, Device>{"pad", axis, false}, {&x, &sources});
    } else {
      fail<ValueError>("pad: a tensor of ", name_of(dtype_of<T>), " takes only a constant; cast it to float");
    }
  }
  return apply(op::Pad<T, Device>{axis, before, after, checked_filler<T>("pad", options.value)}, {&x});
}
SAMPAN_PREBUILT(Value pad_value<float, Cpu>(const Value&, int, Index, Index, const PadOptions&));

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/ops/impl/pad.ipp>
#endif
