// Pooling on a GPU. Averages in float and double are cuDNN's. The rest has a thread for each element, because cuDNN
// does not say which of several equal values or NaNs gets a maximum's gradient, nor in what type it sums 16-bit values.
#pragma once

#include <algorithm>
#include <sampan/engine/cuda/cudnn.hpp>
#include <sampan/engine/cuda/for_each.cuh>
#include <sampan/engine/cuda/staged.cuh>
#include <sampan/engine/cuda/window.cuh>
#include <sampan/engine/lane.hpp>
#include <sampan/engine/long_sum.hpp>
#include <sampan/engine/problems/pooling.hpp>

namespace sampan::detail {
namespace nvidia {

/// Positions [begin, end) of one axis.
struct PoolSpan {
  Index begin;
  Index end;

  /// The inputs under output position `out`.
  SAMPAN_HD static PoolSpan under(const SlidingAxis& axis, Index out) {
    const Index start = out * axis.stride - axis.padding;
    return {start > 0 ? start : 0, start + axis.taps < axis.input ? start + axis.taps : axis.input};
  }
  /// The outputs whose windows hold input position `in`.
  SAMPAN_HD static PoolSpan over(const SlidingAxis& axis, Index in) {
    const Index padded = in + axis.padding;
    const Index beyond = padded / axis.stride + 1;
    return {padded < axis.taps ? 0 : (padded - axis.taps) / axis.stride + 1,
            beyond < axis.output() ? beyond : axis.output()};
  }
};

/// The elements of x that one element of y is taken from.
struct PoolWindow {
  PoolSpan rows;
  PoolSpan columns;
  Index origin;  ///< the channel's first element in the image
  Index row_stride;
  Index column_stride;

  SAMPAN_HD PoolWindow(const PoolGeometry& geometry, Index image, Index row, Index column, Index channel)
      : rows(PoolSpan::under(geometry.rows, row)),
        columns(PoolSpan::under(geometry.columns, column)),
        origin(image * geometry.rows.input * geometry.columns.input * geometry.channels + channel),
        row_stride(geometry.columns.input * geometry.channels),
        column_stride(geometry.channels) {}

  SAMPAN_HD Index at(Index row, Index column) const { return origin + row * row_stride + column * column_stride; }

  SAMPAN_HD Index divisor(Pooling pooling, const PoolGeometry& geometry) const {
    return pooling == Pooling::average ? geometry.rows.taps * geometry.columns.taps
                                       : (rows.end - rows.begin) * (columns.end - columns.begin);
  }

  /// The first NaN, or else the first of the largest values.
  template <Floating T>
  SAMPAN_HD Index place_of_max(const T* x) const {
    Index best = at(rows.begin, columns.begin);
    Compute<T> largest = lowest<Compute<T>>;
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index column = columns.begin; column < columns.end; ++column) {
        const auto value = convert<Compute<T>>(x[at(row, column)]);
        if (value != value) return at(row, column);  // NOLINT(misc-redundant-expression)
        if (value <= largest) continue;
        largest = value;
        best = at(row, column);
      }
    }
    return best;
  }
};

template <Floating T>
struct PoolOutput {
  PoolForward<T> pool;

  SAMPAN_DEVICE void operator()(Index at) const {
    using C = Compute<T>;
    const PoolGeometry& geometry = pool.geometry;
    const ImagePlace y(at, geometry.rows.output(), geometry.columns.output(), geometry.channels);
    const PoolWindow window(geometry, y.image, y.row, y.column, y.channel);
    if (pool.pooling == Pooling::max) {
      pool.y[at] = pool.x[window.place_of_max(pool.x)];
      return;
    }
    LongSum<Lane<C>> sum;
    Index taps = 0;
    for (Index row = window.rows.begin; row < window.rows.end; ++row) {
      for (Index column = window.columns.begin; column < window.columns.end; ++column) {
        sum.add(convert<C>(pool.x[window.at(row, column)]), taps++);
      }
    }
    pool.y[at] = convert<T>(sum.value().value / static_cast<C>(window.divisor(pool.pooling, geometry)));
  }
};

/// Each element of dx gathers from the windows that hold it, so there are no atomics and the order is fixed.
template <Floating T>
struct PoolGradient {
  PoolBackward<T> pool;

  SAMPAN_DEVICE void operator()(Index at) const {
    using C = Compute<T>;
    const PoolGeometry& geometry = pool.geometry;
    const ImagePlace x(at, geometry.rows.input, geometry.columns.input, geometry.channels);
    const PoolSpan rows = PoolSpan::over(geometry.rows, x.row);
    const PoolSpan columns = PoolSpan::over(geometry.columns, x.column);
    C sum = 0;
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Index line = (x.image * geometry.rows.output() + row) * geometry.columns.output();
      for (Index column = columns.begin; column < columns.end; ++column) {
        const Index out = (line + column) * geometry.channels + x.channel;
        if (pool.pooling == Pooling::max && convert<C>(pool.x[at]) < convert<C>(pool.y[out])) continue;
        const PoolWindow window(geometry, x.image, row, column, x.channel);
        if (pool.pooling != Pooling::max) {
          sum += convert<C>(pool.dy[out]) / static_cast<C>(window.divisor(pool.pooling, geometry));
        } else if (window.place_of_max(pool.x) == at) {
          sum += convert<C>(pool.dy[out]);
        }
      }
    }
    pool.dx[at] = convert<T>(sum);
  }
};

/// Returns `call(handle, descriptors)` if the problem is one for cuDNN, and otherwise false.
template <Floating T, class Call>
bool pool_with_cudnn(Gpu& gpu, Pooling pooling, const PoolGeometry& geometry, const Call& call) {
  if (SmallFloat<T> || pooling == Pooling::max) return false;
  const Gpu::Turn turn(gpu);
  const Cudnn& cudnn = gpu.library<Cudnn>();
  if (std::max(geometry.input_size(), geometry.output_size()) > cudnn.element_limit) return false;
  return call(cudnn.handle(), PoolDescriptors(pooling, geometry, cudnn_type<T>));
}

}  // namespace nvidia

template <Floating T>
void launch(Cuda device, const PoolForward<T>& pool) {
  if (pool.geometry.output_size() == 0) return;
  const auto call = [&](cudnnHandle_t handle, const nvidia::PoolDescriptors& of) {
    const Compute<T> one = 1;
    const Compute<T> zero = 0;
    const nvidia::Staged<T, const T> x(device, pool.x, pool.geometry.input_size());
    const nvidia::Staged<T, T> y(device, pool.y, pool.geometry.output_size());
    const bool done = nvidia::supported(
        cudnnPoolingForward(handle, of.pool.get(), &one, of.x.get(), x.data(), &zero, of.y.get(), y.data()),
        "cudnnPoolingForward");
    if (done) y.commit();
    return done;
  };
  if (nvidia::pool_with_cudnn<T>(device.memory(), pool.pooling, pool.geometry, call)) return;
  nvidia::for_each_index(device, pool.geometry.output_size(), nvidia::PoolOutput<T>{pool});
}

template <Floating T>
void launch(Cuda device, const PoolBackward<T>& pool) {
  if (pool.geometry.input_size() == 0) return;
  const auto call = [&](cudnnHandle_t handle, const nvidia::PoolDescriptors& of) {
    const Compute<T> one = 1;
    const Compute<T> zero = 0;
    const nvidia::Staged<T, const T> dy(device, pool.dy, pool.geometry.output_size());
    const nvidia::Staged<T, T> dx(device, pool.dx, pool.geometry.input_size());
    // An average's gradient depends on neither y nor x, so arrays of their sizes stand in for them.
    const bool done =
        nvidia::supported(cudnnPoolingBackward(handle, of.pool.get(), &one, of.y.get(), dy.data(), of.y.get(),
                                               dy.data(), of.x.get(), dx.data(), &zero, of.x.get(), dx.data()),
                          "cudnnPoolingBackward");
    if (done) dx.commit();
    return done;
  };
  if (nvidia::pool_with_cudnn<T>(device.memory(), pool.pooling, pool.geometry, call)) return;
  nvidia::for_each_index(device, pool.geometry.input_size(), nvidia::PoolGradient<T>{pool});
}

}  // namespace sampan::detail
