// The bodies of vision/images/resampler.hpp.
#pragma once

#include <sampan/vision/images/resampler.hpp>

namespace sampan::detail {

SAMPAN_BODY Resampler::Resampler(const vision::ImageView& image, const Resampling& job, bool blue_first)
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

SAMPAN_BODY const float* Resampler::next_row() {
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

SAMPAN_BODY void Resampler::filter_band() {
  band_.load(down_.begin() + filtered_);
  if (recolor_) recolor_(band_);
  filter_across();
  cpu::transpose(stride_, PixelBand::rows, turned_.data(), PixelBand::rows, &ring_[filtered_ % capacity_ * stride_],
                 stride_);
  filtered_ += PixelBand::rows;
}

SAMPAN_BODY void Resampler::filter_across() {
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

SAMPAN_BODY void Resampler::filter_down(const ResizeTaps::Output& output) {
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

SAMPAN_BODY vision::Image resampled_image(const vision::ImageView& image, const Resampling& job) {
  vision::Image result = vision::Image::uninitialized(job.size.width, job.size.height);
  Resampler resampler(image, job, false);
  for (Index y = 0; y < job.size.height; ++y) {
    const float* const levels = resampler.next_row();
    std::transform(levels, levels + 3 * job.size.width, result.row(y),
                   [](float level) { return static_cast<std::uint8_t>(level); });
  }
  return result;
}

SAMPAN_BODY void check_region(const char* operation, const vision::Region& region, vision::ImageSize size) {
  if (region.width >= 1 && region.height >= 1 && region.left >= 0 && region.top >= 0 &&
      region.width <= size.width - region.left && region.height <= size.height - region.top) {
    return;
  }
  fail<ValueError>(operation, ": a region of ", region.width, "x", region.height, " at (", region.left, ", ",
                   region.top, ") must have a pixel and lie within ", size.width, "x", size.height);
}

}  // namespace sampan::detail
