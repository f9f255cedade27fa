// The bodies of vision/augmentation/distort.hpp.
#pragma once

#include <sampan/vision/augmentation/distort.hpp>

namespace sampan::vision {

SAMPAN_BODY void Distortion::validate() const {
  detail::check_augment_setting("Distortion", "brightness", brightness, 0, 255);
  detail::check_augment_setting("Distortion", "contrast", contrast, 0, 255);
  detail::check_augment_setting("Distortion", "saturation", saturation, 0, 255);
  detail::check_augment_setting("Distortion", "hue", hue, -1, 1);
}

SAMPAN_BODY void DistortOptions::validate() const {
  detail::check_augment_setting("DistortOptions", "probability", probability, 0, 1);
  detail::check_augment_setting("DistortOptions", "brightness", brightness, 0, 1);
  detail::check_augment_setting("DistortOptions", "contrast", contrast, 0, 1);
  detail::check_augment_setting("DistortOptions", "saturation", saturation, 0, 1);
  detail::check_augment_setting("DistortOptions", "hue", hue, 0, 0.5);
}

SAMPAN_BODY Distortion random_distortion(const DistortOptions& options) {
  options.validate();
  detail::UniformDraws draws;
  const auto change = [&](double most) { return draws.chance(options.probability) ? draws.between(-most, most) : 0; };
  return {1 + change(options.brightness), 1 + change(options.contrast), 1 + change(options.saturation),
          change(options.hue), draws.chance(0.5)};
}

}  // namespace sampan::vision

namespace sampan::detail {

/// Calls `body(rgb, row)` with three registers of each column of the band, and the first row that they hold.
template <class L, class Body>
SAMPAN_INLINE void for_each_band_pixel(const PixelBand& band, const Body& body) {
  float* const end = band.levels() + band.width() * PixelBand::column_size;
  for (float* column = band.levels(); column != end; column += PixelBand::column_size) {
    for (Index row = 0; row < PixelBand::rows; row += L::width) {
      float* const red = column + row;
      L rgb[3] = {L::load(red), L::load(red + PixelBand::rows), L::load(red + 2 * PixelBand::rows)};
      body(rgb, row);
      SAMPAN_UNROLL
      for (int channel = 0; channel < 3; ++channel) rgb[channel].store(red + channel * PixelBand::rows);
    }
  }
}

/// ITU-R 601 luma with Pillow's 16-bit weights, whose sums are exact in float.
template <class L>
SAMPAN_INLINE L grey_level(const L (&rgb)[3]) {
  return level_below(rgb[0] * L(19595 * 0x1p-16F) + rgb[1] * L(38470 * 0x1p-16F) + rgb[2] * L(7471 * 0x1p-16F) +
                     L(0.5F));
}

/// Without a `base`, each pixel's is its own grey.
inline void blend_band(PixelBand& band, double factor, std::optional<float> base) {
  if (factor == 1) return;
  with_pixel_lanes([&band, factor, base]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const bool own = !base;
    const L shared(base.value_or(0));
    const L weight(factor);
    for_each_band_pixel<L>(band, [&](L(&rgb)[3], Index /*row*/) SAMPAN_INLINE_LAMBDA {
      const L from = own ? grey_level(rgb) : shared;
      SAMPAN_UNROLL
      for (L& channel : rgb) channel = level_below(fma(weight, channel - from, from));
    });
  });
}

/// Keeps HSV's value and saturation. With hue in sixths of a turn, red, green and blue peak at 0, 2 and 4; a channel
/// is at its highest within 1 of its peak, and at its lowest from 2 away.
inline void turn_band_hue(PixelBand& band, double turns) {
  if (turns == 0) return;
  std::array<float, 3> offsets{};
  for (int channel = 0; channel < 3; ++channel) {
    offsets[channel] = static_cast<float>(std::remainder(6 * turns - 2 * channel, 6));
  }
  with_pixel_lanes([&band, offsets]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    for_each_band_pixel<L>(band, [&](L(&rgb)[3], Index /*row*/) SAMPAN_INLINE_LAMBDA {
      const auto& [red, green, blue] = rgb;
      const L high = max(max(red, green), blue);
      const L chroma = high - min(min(red, green), blue);
      // Hues and distances are kept multiplied by the chroma, which saves dividing by it.
      const L hue = where(high == red, green - blue,
                          where(high == green, fma(L(2), chroma, blue - red), fma(L(4), chroma, red - green)));
      SAMPAN_UNROLL
      for (int channel = 0; channel < 3; ++channel) {
        const L one_way = abs(fma(L(offsets[channel]), chroma, hue));
        const L distance = min(one_way, abs(fma(L(-6), chroma, one_way)));
        rgb[channel] = nearest_level(high - min(max(distance - chroma, L(0)), chroma));
      }
    });
  });
}

inline void distort_band_before_contrast(PixelBand& band, const vision::Distortion& distortion) {
  blend_band(band, distortion.brightness, 0.0F);
  if (!distortion.contrast_last) return;
  blend_band(band, distortion.saturation, std::nullopt);
  turn_band_hue(band, distortion.hue);
}

/// The rounded mean grey that the whole image has when its contrast is changed.
inline float contrast_base(const vision::ImageView& image, const vision::Distortion& distortion) {
  PixelBand band(image, 0, image.width);
  double total = 0;
  for (Index top = 0; top < image.height; top += PixelBand::rows) {
    band.load(top);
    distort_band_before_contrast(band, distortion);
    std::array<float, PixelBand::rows> sums{};
    with_pixel_lanes([&band, row_sums = sums.data()]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      for_each_band_pixel<L>(band, [&](L(&rgb)[3], Index row) SAMPAN_INLINE_LAMBDA {
        (L::load(row_sums + row) + grey_level(rgb)).store(row_sums + row);
      });
    });
    for (Index row = 0; row < std::min(PixelBand::rows, image.height - top); ++row) total += sums[row];
  }
  return static_cast<float>(std::floor(total / static_cast<double>(image.width * image.height) + 0.5));
}

SAMPAN_BODY std::function<void(PixelBand&)> band_distorter(const vision::ImageView& image,
                                                           const vision::Distortion& distortion) {
  const float base = distortion.contrast == 1 ? 0 : contrast_base(image, distortion);
  return [distortion, base](PixelBand& band) {
    distort_band_before_contrast(band, distortion);
    blend_band(band, distortion.contrast, base);
    if (distortion.contrast_last) return;
    blend_band(band, distortion.saturation, std::nullopt);
    turn_band_hue(band, distortion.hue);
  };
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY Image distort(const ImageView& image, const Distortion& distortion) {
  detail::check_image_view("distort", image);
  distortion.validate();
  return detail::resampled_image(image, {.window = detail::whole_region(image),
                                         .size = {image.width, image.height},
                                         .recolor = detail::band_distorter(image, distortion)});
}

}  // namespace sampan::vision
