// Max and average pooling.
#pragma once

#include <cstdint>
#include <sampan/core/element.hpp>
#include <sampan/engine/problems/window.hpp>

namespace sampan::detail {

enum class Pooling : std::uint8_t {
  max,                     ///< NaN wins; among equals, the first in row-major order gets the gradient
  average,                 ///< padding counts as zeros
  average_without_padding  ///< the mean of the taps inside the image
};

/// x is [batch, rows.input, columns.input, channels], and y is [batch, rows.output(), columns.output(), channels].
/// Dilation is 1, the image is not empty, and padding is at most half a window, so every window meets the image.
struct PoolGeometry {
  Index batch;
  SlidingAxis rows;
  SlidingAxis columns;
  Index channels;

  Index input_size() const { return batch * rows.input * columns.input * channels; }
  Index output_size() const { return batch * rows.output() * columns.output() * channels; }
};

template <Floating T>
struct PoolForward {
  Pooling pooling;
  PoolGeometry geometry;
  const T* x;
  T* y;
};

template <Floating T>
struct PoolBackward {
  Pooling pooling;
  PoolGeometry geometry;
  const T* x;  ///< null unless `pooling` is max
  const T* y;  ///< likewise
  const T* dy;
  T* dx;
};

}  // namespace sampan::detail
