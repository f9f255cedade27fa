// Changes of brightness, contrast, saturation and hue.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <sampan/vision/augmentation/uniform_draws.hpp>
#include <sampan/vision/images/resampler.hpp>

namespace sampan::vision {

/// The first three are the factors of Pillow's ImageEnhance: base + factor * (pixel - base), rounded down to a level.
/// They are applied in the order listed. The defaults change nothing.
struct Distortion {
  double brightness = 1;       ///< the base is black
  double contrast = 1;         ///< the base is the whole image's mean grey
  double saturation = 1;       ///< the base is the pixel's own grey
  double hue = 0;              ///< in turns of the colour circle: 1/3 makes red green
  bool contrast_last = false;  ///< moves contrast behind hue

  void validate() const;

  friend bool operator==(const Distortion&, const Distortion&) = default;
};

/// The four amounts say how far each member of a Distortion may lie from its default, either way.
struct DistortOptions {
  double probability = 0.5;  ///< of each of the four changes
  double brightness = 0.125;
  double contrast = 0.5;
  double saturation = 0.5;
  double hue = 18.0 / 255;

  void validate() const;

  friend bool operator==(const DistortOptions&, const DistortOptions&) = default;
};

/// Draws a change of colours, for `distort`. Contrast comes second or last, equally often.
Distortion random_distortion(const DistortOptions& options = {});

}  // namespace sampan::vision

namespace sampan::detail {

/// Distorts any band of `image` as part of the whole.
std::function<void(PixelBand&)> band_distorter(const vision::ImageView& image, const vision::Distortion& distortion);

}  // namespace sampan::detail

namespace sampan::vision {

/// Changes a picture's colours.
Image distort(const ImageView& image, const Distortion& distortion);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/augmentation/impl/distort.ipp>
#endif
