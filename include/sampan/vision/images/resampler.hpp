// The one pass over an image that crops, pads, recolours, resizes and mirrors it.
//
// Rows are filtered first and rounded to levels, as in Pillow before 13, then columns. Only the filtered rows that the
// next output needs are kept, so working memory stays in the cache.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <sampan/vision/images/pixel_band.hpp>
#include <sampan/vision/images/resize_filter.hpp>
#include <utility>
#include <vector>

namespace sampan::vision {

/// A rectangle of whole pixels.
struct Region {
  Index left = 0;
  Index top = 0;
  Index width = 0;
  Index height = 0;

  friend bool operator==(const Region&, const Region&) = default;
};

}  // namespace sampan::vision

namespace sampan::detail {

struct Resampling {
  vision::Region window;  ///< may reach past the image, where all is `fill`
  vision::ImageSize size;
  vision::ResizeFilter filter = vision::ResizeFilter::lanczos;
  vision::Color fill{};
  bool mirrored = false;
  std::function<void(PixelBand&)> recolor{};  ///< applied to the image's own pixels, before filtering
};

/// Gives the rows of the result one after another, as floats that are whole levels. The caller checks the arguments.
class Resampler {
 public:
  Resampler(const vision::ImageView& image, const Resampling& job, bool blue_first)
      : across_(job.filter, job.window.left, job.window.width, image.width, job.size.width),
        down_(job.filter, job.window.top, job.window.height, image.height, job.size.height),
        recolor_(job.recolor),
        fill_{static_cast<float>(job.fill.red), static_cast<float>(job.fill.green), static_cast<float>(job.fill.blue)},
        places_{blue_first ? 2 : 0, 1, blue_first ? 0 : 2},
        stride_(round_up(3 * job.size.width, block * PixelBand::rows)),
        capacity_(round_up(down_.most(), PixelBand::rows) + PixelBand::rows),
        band_(image, across_.begin(), across_.used()),
        turned_(stride_ * PixelBand::rows),
        ring_(stride_ * capacity_),
        sources_(static_cast<std::size_t>(down_.most())),
        fill_row_(static_cast<std::size_t>(stride_)),
        row_(stride_) {
    if (job.mirrored) across_.reverse();
    std::fill_n(turned_.data(), stride_ * PixelBand::rows, 0.0F);
    for (Index i = 0; i < 3 * job.size.width; ++i) fill_row_[i] = fill_[places_[i % 3]];
  }

  /// Valid until the next call.
  const float* next_row() {
    const ResizeTaps::Output& output = down_.outputs()[next_++];
    while (filtered_ < output.first + output.count) filter_band();
    Index slot = output.first % capacity_;
    for (Index tap = 0; tap < output.count; ++tap) {
      sources_[tap] = &ring_[slot * stride_];
      if (++slot == capacity_) slot = 0;
    }
    filter_down(output);
    return row_.data();
  }

 private:
  /// Registers summed at once, to cover the latency of a multiply-add.
  static constexpr int block = 4;

  void filter_band() {
    band_.load(down_.begin() + filtered_);
    if (recolor_) recolor_(band_);
    filter_across();
    cpu::transpose(stride_, PixelBand::rows, turned_.data(), PixelBand::rows, &ring_[filtered_ % capacity_ * stride_],
                   stride_);
    filtered_ += PixelBand::rows;
  }

  void filter_across() {
    with_pixel_lanes([this]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      constexpr int parts = PixelBand::rows / L::width;
      float* to = turned_.data();
      for (const ResizeTaps::Output& output : across_.outputs()) {
        const float* const weights = across_.weights(output);
        const float* from = band_.levels() + output.first * PixelBand::column_size;
        L sums[3 * parts];
        SAMPAN_UNROLL
        for (int i = 0; i < 3 * parts; ++i) sums[i] = L(output.outside * fill_[i / parts] + 0.5F);
        for (Index tap = 0; tap < output.count; ++tap, from += PixelBand::column_size) {
          const L weight(weights[tap]);
          SAMPAN_UNROLL
          for (int i = 0; i < 3 * parts; ++i) sums[i] = fma(weight, L::load(from + i * L::width), sums[i]);
        }
        SAMPAN_UNROLL
        for (int i = 0; i < 3 * parts; ++i) {
          level_below(sums[i]).store(to + places_[i / parts] * PixelBand::rows + i % parts * L::width);
        }
        to += PixelBand::column_size;
      }
    });
  }

  void filter_down(const ResizeTaps::Output& output) {
    with_pixel_lanes([output, weights = down_.weights(output), sources = sources_.data(), fill = fill_row_.data(),
                      to = row_.data(), stride = stride_]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      for (Index x = 0; x < stride; x += block * L::width) {
        L sums[block];
        SAMPAN_UNROLL
        for (int i = 0; i < block; ++i) sums[i] = fma(L(output.outside), L::load(fill + x + i * L::width), L(0.5F));
        for (Index tap = 0; tap < output.count; ++tap) {
          const L weight(weights[tap]);
          SAMPAN_UNROLL
          for (int i = 0; i < block; ++i) sums[i] = fma(weight, L::load(sources[tap] + x + i * L::width), sums[i]);
        }
        SAMPAN_UNROLL
        for (int i = 0; i < block; ++i) level_below(sums[i]).store(to + x + i * L::width);
      }
    });
  }

  ResizeTaps across_;
  ResizeTaps down_;
  std::function<void(PixelBand&)> recolor_;
  std::array<float, 3> fill_;
  std::array<Index, 3> places_;  ///< of red, green and blue in a pixel of the result
  Index stride_;
  Index capacity_;
  PixelBand band_;
  Scratch<float> turned_;  ///< the band, filtered
  Scratch<float> ring_;    ///< the last `capacity_` filtered rows
  std::vector<const float*> sources_;
  std::vector<float> fill_row_;
  Scratch<float> row_;
  Index filtered_ = 0;
  Index next_ = 0;
};

inline vision::Image resampled_image(const vision::ImageView& image, const Resampling& job) {
  vision::Image result = vision::Image::uninitialized(job.size.width, job.size.height);
  Resampler resampler(image, job, false);
  for (Index y = 0; y < job.size.height; ++y) {
    const float* const levels = resampler.next_row();
    std::transform(levels, levels + 3 * job.size.width, result.row(y),
                   [](float level) { return static_cast<std::uint8_t>(level); });
  }
  return result;
}

inline vision::Region whole_region(const vision::ImageView& image) { return {0, 0, image.width, image.height}; }

inline void check_region(const char* operation, const vision::Region& region, vision::ImageSize size) {
  if (region.width >= 1 && region.height >= 1 && region.left >= 0 && region.top >= 0 &&
      region.width <= size.width - region.left && region.height <= size.height - region.top) {
    return;
  }
  fail<ValueError>(operation, ": a region of ", region.width, "x", region.height, " at (", region.left, ", ",
                   region.top, ") must have a pixel and lie within ", size.width, "x", size.height);
}

}  // namespace sampan::detail
