// Sixteen rows of an image, turned so that vector code can work on them.
//
// A register holds one channel of one column, for as many rows as it has lanes. Colour formulas and horizontal filters
// then need no shuffle, and a pixel format is only a choice of bytes.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <sampan/core/array.hpp>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/transpose.hpp>
#include <sampan/vision/image.hpp>

namespace sampan::detail {

/// with_lanes<float> for a kernel that uses the bits of its lanes, which the single values of nvcc's device pass lack.
template <class Kernel>
void with_pixel_lanes([[maybe_unused]] const Kernel& kernel) {
#if !defined(__CUDA_ARCH__)
  cpu::with_lanes<float>(kernel);
#endif
}

/// The low byte of each lane's bits, as a number: it becomes the end of the mantissa of 2^23.
template <class L>
SAMPAN_INLINE L low_byte_level(const L& bits) {
  return bits.masked_bits(0xffU, 0x4b000000U) - L(0x1p23F);
}

/// The nearest of the levels 0 to 255.
template <class L>
SAMPAN_INLINE L nearest_level(const L& value) {
  return low_byte_level(min(max(value, L(0)), L(255)) + L(0x1p23F));
}

/// Clamps to the levels 0 to 255, and rounds down.
template <class L>
SAMPAN_INLINE L level_below(const L& value) {
  const L nearest = nearest_level(value);
  return where(nearest > max(value, L(0)), nearest - L(1), nearest);
}

/// Floats laid out as [column][red, green, blue][row].
class PixelBand {
 public:
  static constexpr Index rows = 16;
  static constexpr Index column_size = 3 * rows;

  /// For the columns [left, left + width) of a checked view.
  PixelBand(const vision::ImageView& image, Index left, Index width);

  Index width() const { return width_; }
  float* levels() const { return levels_.data(); }

  /// Reads the rows from `top` on. Where the image ends, its last row is repeated.
  void load(Index top);

 private:
  vision::ImageView image_;
  Index left_;
  Index width_;
  Index words_;
  Scratch<float> packed_;
  Scratch<float> levels_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/pixel_band.ipp>
#endif
