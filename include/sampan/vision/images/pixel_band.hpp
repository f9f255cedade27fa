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
  PixelBand(const vision::ImageView& image, Index left, Index width)
      : image_(image),
        left_(left),
        width_(width),
        words_(round_up(divide_up(width * bytes_per_pixel(image.format), 4), 4)),
        packed_(2 * rows * words_),
        levels_(width * column_size) {
    std::fill_n(packed_.data(), rows * words_, 0.0F);
  }

  Index width() const { return width_; }
  float* levels() const { return levels_.data(); }

  /// Reads the rows from `top` on. Where the image ends, its last row is repeated.
  void load(Index top) {
    static_assert(std::endian::native == std::endian::little);
    using enum vision::PixelFormat;
    const Index step = bytes_per_pixel(image_.format);
    for (Index row = 0; row < rows; ++row) {
      std::memcpy(packed_.data() + row * words_, image_.row(std::min(top + row, image_.height - 1)) + left_ * step,
                  static_cast<std::size_t>(width_ * step));
    }
    // Four bytes travel together, as the bits of a float.
    float* const turned = packed_.data() + rows * words_;
    cpu::transpose(rows, words_, packed_.data(), words_, turned, rows);

    std::array<Index, 3> places{0, 1, 2};
    if (image_.format == bgr || image_.format == bgra) places = {2, 1, 0};
    if (image_.format == gray) places = {0, 0, 0};
    with_pixel_lanes([=, width = width_, levels = levels()]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      for (Index x = 0; x < width; ++x) {
        SAMPAN_UNROLL
        for (int channel = 0; channel < 3; ++channel) {
          const Index byte = x * step + places[channel];
          const auto shift = static_cast<unsigned>(8 * (byte & 3));
          SAMPAN_UNROLL
          for (Index row = 0; row < rows; row += L::width) {
            low_byte_level(L::load(turned + (byte >> 2) * rows + row).bits_shifted_right(shift))
                .store(levels + x * column_size + channel * rows + row);
          }
        }
      }
    });
  }

 private:
  vision::ImageView image_;
  Index left_;
  Index width_;
  Index words_;
  Scratch<float> packed_;
  Scratch<float> levels_;
};

}  // namespace sampan::detail
