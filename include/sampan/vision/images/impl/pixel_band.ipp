// The bodies of vision/images/pixel_band.hpp.
#pragma once

#include <sampan/vision/images/pixel_band.hpp>

namespace sampan::detail {

SAMPAN_BODY PixelBand::PixelBand(const vision::ImageView& image, Index left, Index width)
    : image_(image),
      left_(left),
      width_(width),
      words_(round_up(divide_up(width * bytes_per_pixel(image.format), 4), 4)),
      packed_(2 * rows * words_),
      levels_(width * column_size) {
  std::fill_n(packed_.data(), rows * words_, 0.0F);
}

SAMPAN_BODY void PixelBand::load(Index top) {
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

}  // namespace sampan::detail
