// Pooling of channels-last images, [batch, height, width, channels].
#pragma once

#include <sampan/ops/reduce.hpp>
#include <sampan/ops/window.hpp>

namespace sampan {

/// Options of avg_pool2d.
struct AvgPoolOptions {
  bool count_padding = true;  ///< whether the padding counts in the divisor, as in PyTorch
};

namespace detail {

namespace op {

template <Floating T, AnyDevice Device>
struct Pool {
  using Result = ResultType<T, Device>;
  const char* name;
  Pooling pooling;
  Window window;
  SAMPAN_ATTRIBUTES(pooling, window.size.rows, window.size.columns, window.stride.rows, window.stride.columns,
                    window.padding.rows, window.padding.columns)

  PoolGeometry geometry_for(const Dims& dims) const {
    return {dims[0], along_rows(window, dims[1]), along_columns(window, dims[2]), dims[3]};
  }

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    const Dims& dims = step.input(0).dims();
    check_window(name, window, dims);
    const PoolGeometry geometry = geometry_for(dims);
    for (const SlidingAxis& axis : {geometry.rows, geometry.columns}) {
      if (axis.dilation == 1 && 2 * axis.padding <= axis.taps) continue;
      fail<ValueError>(name, ": needs dilation 1 and padding of at most half the size ", axis.taps, ", but got ",
                       axis.dilation, " and ", axis.padding);
    }
    const Array input = contiguous<T>(device, step.input(0));
    Array y = allocate<T>(device, {dims[0], geometry.rows.output(), geometry.columns.output(), dims[3]});
    launch(device, PoolForward<T>{pooling, geometry, input.data<T>(), y.data<T>()});
    step.keep({keep_if(pooling == Pooling::max, input), keep_if(pooling == Pooling::max, y)});
    return y;
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    Array dx = allocate<T>(device, step.dims(0));
    launch(device, PoolBackward<T>{pooling, geometry_for(step.dims(0)), step.kept(0).data<T>(), step.kept(1).data<T>(),
                                   step.gradient().data<T>(), dx.data<T>()});
    step.give(0, std::move(dx));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Pool<float, Cpu>);

constexpr Pooling average_pooling(AvgPoolOptions options) {
  return options.count_padding ? Pooling::average : Pooling::average_without_padding;
}

template <AnyTensor X>
constexpr void require_images() {
  require_rank<diagnostic::ChannelsLastImage, 4, X::rank>();
  static_assert(FloatingTensor<X>, "pooling needs floating-point elements: convert the tensor with cast<float>");
}

template <AnyTensor X>
auto apply_pool(const X& x, Pooling pooling, const Window& window) {
  require_images<X>();
  const char* const name = pooling == Pooling::max ? "max_pool2d" : "avg_pool2d";
  return tensor_like<X, Shape<extent_of<ShapeOf<X>, 0>, dyn, dyn, extent_of<ShapeOf<X>, -1>>>(
      apply(op::Pool<ElementOf<X>, DeviceOf<X>>{name, pooling, complete_window(window, true)}, {&value_of(x)}));
}

template <auto W, AnyTensor X>
auto apply_static_pool(const X& x, Pooling pooling) {
  constexpr Window window = complete_window(W, true);
  return tensor_like<X, ShapeFrom<SlidRule<ShapeOf<X>, window, extent_of<ShapeOf<X>, -1>>>>(
      value_of(apply_pool(x, pooling, window)));
}

}  // namespace detail

/// The largest value of each window: `max_pool2d<2>(x)`, or `max_pool2d<Window{.size = 3, .stride = 2}>(x)`.
template <WindowOrSize auto W, AnyTensor X>
auto max_pool2d(const X& x) {
  return detail::apply_static_pool<W>(x, detail::Pooling::max);
}

/// The same with a window that is chosen at run time.
template <AnyTensor X>
auto max_pool2d(const X& x, const Window& window) {
  return detail::apply_pool(x, detail::Pooling::max, window);
}

/// The mean of each window.
template <WindowOrSize auto W, AnyTensor X>
auto avg_pool2d(const X& x, AvgPoolOptions options = {}) {
  return detail::apply_static_pool<W>(x, detail::average_pooling(options));
}

template <AnyTensor X>
auto avg_pool2d(const X& x, const Window& window, AvgPoolOptions options = {}) {
  return detail::apply_pool(x, detail::average_pooling(options), window);
}

/// The mean of each channel: [batch, channels].
template <AnyTensor X>
auto global_avg_pool2d(const X& x) {
  detail::require_images<X>();
  return mean<1, 2>(x);
}

/// The largest value of each channel: [batch, channels]. Equals share the gradient.
template <AnyTensor X>
auto global_max_pool2d(const X& x) {
  detail::require_images<X>();
  return sampan::max<1, 2>(x);
}

}  // namespace sampan
