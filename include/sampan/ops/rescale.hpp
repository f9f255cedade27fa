// Channels-last images at another height and width: interpolation and adaptive pooling.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sampan/ops/reduce.hpp>
#include <sampan/ops/resample.hpp>
#include <sampan/ops/reshape.hpp>
#include <sampan/ops/window.hpp>
#include <vector>

namespace sampan {

/// As in PyTorch's `interpolate`. None of them smooths before it shrinks.
enum class Interpolation : std::uint8_t {
  nearest,
  bilinear,         ///< the images' edges coincide
  bilinear_aligned  ///< the centres of their corner pixels do: `align_corners=True`
};

namespace detail {

std::vector<Tap> interpolation_taps(Interpolation how, Index inputs, Index outputs);

/// The positions that one output of an adaptive pooling covers. Neighbours can overlap.
struct AdaptiveWindow {
  AdaptiveWindow(Index output, Index inputs, Index outputs);

  Index first;
  Index size;
};

std::vector<Tap> averaging_taps(Index inputs, Index outputs);

template <Floating T, AnyDevice Device>
Value adaptive_max(const Value& x, int axis, Index outputs) {
  const Index inputs = x.dims()[axis];
  // Windows differ in size; a short one repeats its last position.
  const Index widest = divide_up(inputs, outputs) + (inputs % outputs == 0 ? 0 : 1);
  std::vector<Tap> taps;
  for (Index to = 0; to < outputs; ++to) {
    const AdaptiveWindow window(to, inputs, outputs);
    for (Index i = 0; i < widest; ++i)
      taps.push_back({to * widest + i, window.first + std::min(i, window.size - 1), 1});
  }
  const Dims dims = x.dims().with(axis, outputs);
  constexpr const char* name = "adaptive_max_pool2d";
  const Value windows = reshape_value<T, Device>(resample<T, Device>(name, x, axis, outputs * widest, std::move(taps)),
                                                 dims.inserted(axis + 1, widest));
  return apply(op::Extreme<T, Device, MaxReducer>{name, 2U << axis, false}, {&windows});
}

/// Calls `along(value, axis, inputs, outputs)` for the height, and then for the width.
template <Index Rows, Index Columns, AnyTensor X, class Along>
auto rescale(const char* operation, const X& x, Size2d size, const Along& along) {
  require_rank<diagnostic::ChannelsLastImage, 4, X::rank>();
  static_assert(FloatingTensor<X>, "this operation needs floating-point elements: convert the tensor with cast<float>");
  const Dims dims = value_of(x).dims();
  if (size.rows < 1 || size.columns < 1 || dims[1] < 1 || dims[2] < 1) {
    fail<ShapeError>(operation, ": cannot make ", size.rows, " by ", size.columns, " pixels of ", dims,
                     "; images are [batch, height, width, channels]");
  }
  checked_size(dims.with(1, size.rows).with(2, size.columns));
  return tensor_like<X, Shape<extent_of<ShapeOf<X>, 0>, Rows, Columns, extent_of<ShapeOf<X>, 3>>>(
      along(along(value_of(x), 1, dims[1], size.rows), 2, dims[2], size.columns));
}

template <Index Rows, Index Columns, AnyTensor X>
auto apply_interpolation(const X& x, Size2d size, Interpolation how) {
  return rescale<Rows, Columns>("interpolate2d", x, size, [how](const Value& in, int axis, Index from, Index to) {
    return resample<ElementOf<X>, DeviceOf<X>>("interpolate2d", in, axis, to, interpolation_taps(how, from, to));
  });
}

template <Index Rows, Index Columns, AnyTensor X>
auto apply_adaptive_average(const X& x, Size2d size) {
  return rescale<Rows, Columns>("adaptive_avg_pool2d", x, size, [](const Value& in, int axis, Index from, Index to) {
    return resample<ElementOf<X>, DeviceOf<X>>("adaptive_avg_pool2d", in, axis, to, averaging_taps(from, to));
  });
}

template <Index Rows, Index Columns, AnyTensor X>
auto apply_adaptive_max(const X& x, Size2d size) {
  return rescale<Rows, Columns>("adaptive_max_pool2d", x, size, [](const Value& in, int axis, Index, Index to) {
    return adaptive_max<ElementOf<X>, DeviceOf<X>>(in, axis, to);
  });
}

}  // namespace detail

/// The images at `size`, larger or smaller.
template <AnyTensor X>
auto interpolate2d(const X& x, Size2d size, Interpolation how = Interpolation::nearest) {
  return detail::apply_interpolation<dyn, dyn>(x, size, how);
}

/// The images at `Factor` times their height and width.
template <Index Factor, AnyTensor X>
auto upsample2d(const X& x, Interpolation how = Interpolation::nearest) {
  static_assert(Factor >= 1, "the factor must be positive");
  detail::require_rank<diagnostic::ChannelsLastImage, 4, X::rank>();
  constexpr Index rows = detail::extent_of<detail::ShapeOf<X>, 1>;
  constexpr Index columns = detail::extent_of<detail::ShapeOf<X>, 2>;
  constexpr Index new_rows = rows == dyn ? dyn : Factor * rows;
  constexpr Index new_columns = columns == dyn ? dyn : Factor * columns;
  return detail::apply_interpolation<new_rows, new_columns>(x, {Factor * x.dims()[1], Factor * x.dims()[2]}, how);
}

/// The means of as many windows as give `Rows` by `Columns` pixels, whatever the size of the images.
template <Index Rows, Index Columns = Rows, AnyTensor X>
auto adaptive_avg_pool2d(const X& x) {
  return detail::apply_adaptive_average<Rows, Columns>(x, {Rows, Columns});
}

template <AnyTensor X>
auto adaptive_avg_pool2d(const X& x, Size2d size) {
  return detail::apply_adaptive_average<dyn, dyn>(x, size);
}

/// The largest values of those windows. Equals share the gradient.
template <Index Rows, Index Columns = Rows, AnyTensor X>
auto adaptive_max_pool2d(const X& x) {
  return detail::apply_adaptive_max<Rows, Columns>(x, {Rows, Columns});
}

template <AnyTensor X>
auto adaptive_max_pool2d(const X& x, Size2d size) {
  return detail::apply_adaptive_max<dyn, dyn>(x, size);
}

}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/ops/impl/rescale.ipp>
#endif
