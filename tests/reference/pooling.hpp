// Pooling, one output element at a time.
#pragma once

#include <cmath>
#include <sampan/engine/problems/pooling.hpp>
#include <vector>
#include "reference/device.hpp"

namespace sampan::detail {
namespace reference {

/// The places in x, in row-major order, that element `out` of y is taken from.
inline std::vector<Index> pooled_places(const PoolGeometry& geometry, Index out) {
  const SlidingAxis& rows = geometry.rows;
  const SlidingAxis& columns = geometry.columns;
  const Index pixel = out / geometry.channels;
  const Index image = pixel / columns.output() / rows.output();
  const Index top = pixel / columns.output() % rows.output() * rows.stride - rows.padding;
  const Index left = pixel % columns.output() * columns.stride - columns.padding;
  std::vector<Index> places;
  places.reserve(static_cast<std::size_t>(rows.taps * columns.taps));
  for (Index row = top; row < top + rows.taps; ++row) {
    for (Index column = left; column < left + columns.taps; ++column) {
      if (row < 0 || row >= rows.input || column < 0 || column >= columns.input) continue;
      places.push_back(((image * rows.input + row) * columns.input + column) * geometry.channels +
                       out % geometry.channels);
    }
  }
  return places;
}

template <class T>
Index place_of_max(const T* x, const std::vector<Index>& places) {
  Index best = places.front();
  for (const Index place : places) {
    if (std::isnan(convert<double>(x[place]))) return place;
    if (convert<double>(x[place]) > convert<double>(x[best])) best = place;
  }
  return best;
}

inline double pool_divisor(Pooling pooling, const PoolGeometry& geometry, const std::vector<Index>& places) {
  if (pooling == Pooling::average) return static_cast<double>(geometry.rows.taps * geometry.columns.taps);
  return static_cast<double>(places.size());
}

}  // namespace reference

template <Floating T>
void launch(Reference /*device*/, const PoolForward<T>& pool) {
  for (Index out = 0; out < pool.geometry.output_size(); ++out) {
    const std::vector<Index> places = reference::pooled_places(pool.geometry, out);
    if (pool.pooling == Pooling::max) {
      pool.y[out] = pool.x[reference::place_of_max(pool.x, places)];
      continue;
    }
    double sum = 0;
    for (const Index place : places) sum += convert<double>(pool.x[place]);
    pool.y[out] = convert<T>(sum / reference::pool_divisor(pool.pooling, pool.geometry, places));
  }
}

template <Floating T>
void launch(Reference /*device*/, const PoolBackward<T>& pool) {
  std::vector<double> dx(static_cast<std::size_t>(pool.geometry.input_size()));
  for (Index out = 0; out < pool.geometry.output_size(); ++out) {
    const std::vector<Index> places = reference::pooled_places(pool.geometry, out);
    const auto dy = convert<double>(pool.dy[out]);
    if (pool.pooling == Pooling::max) {
      dx[reference::place_of_max(pool.x, places)] += dy;
      continue;
    }
    for (const Index place : places) dx[place] += dy / reference::pool_divisor(pool.pooling, pool.geometry, places);
  }
  for (std::size_t place = 0; place < dx.size(); ++place) pool.dx[place] = convert<T>(dx[place]);
}

}  // namespace sampan::detail
