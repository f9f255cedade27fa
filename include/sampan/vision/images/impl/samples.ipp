// The bodies of vision/images/samples.hpp.
#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>
#include <sampan/vision/images/samples.hpp>
#include <vector>

namespace sampan::detail {

SAMPAN_BODY std::unique_ptr<std::uint8_t[]> allocate_samples(Index bytes) {
  std::unique_ptr<std::uint8_t[]> samples(new (std::nothrow) std::uint8_t[static_cast<std::size_t>(bytes)]);
  if (samples == nullptr) fail<OutOfMemory>("cannot allocate ", bytes, " bytes to decode an image");
  return samples;
}

SAMPAN_BODY vision::Image composite_on_white(const std::uint8_t* rgba, Index width, Index height) {
  vision::Image image = vision::Image::uninitialized(width, height);
  std::uint8_t* rgb = image.data();
  for (const std::uint8_t* const end = rgba + 4 * width * height; rgba != end; rgba += 4) {
    const int alpha = rgba[3];
    for (int channel = 0; channel < 3; ++channel)
      *rgb++ = static_cast<std::uint8_t>(255 - ((255 - rgba[channel]) * alpha + 127) / 255);
  }
  return image;
}

inline constexpr int largest_16_bit = 65535;

inline int sample_16(const std::uint8_t* samples, Index place, bool is_signed) {
  std::uint16_t value = 0;
  std::memcpy(&value, samples + 2 * place, 2);
  return is_signed ? static_cast<std::int16_t>(value) : value;
}

/// Where the values lie that `counts` counts from `first` on, without that percentage of them at each end.
inline vision::PixelRange range_of_counts(std::span<const Index> counts, int first, Index percent) {
  const Index outliers = std::accumulate(counts.begin(), counts.end(), Index{0}) * percent / 100;
  const auto steps_in = [&](auto from, auto end) {
    Index seen = 0;
    return static_cast<int>(std::find_if(from, end, [&](Index count) { return (seen += count) > outliers; }) - from);
  };
  return {first + steps_in(counts.begin(), counts.end()),
          first + static_cast<int>(counts.size()) - 1 - steps_in(counts.rbegin(), counts.rend())};
}

/// Thermal cameras, microscopes and scanners use a small part of 16 bits. Stretching each picture by itself would give
/// one value different shades within a data set, so the range has to come from the user.
inline void require_contrast(const std::uint8_t* samples, const SampleLayout& layout, const ByteSource& source) {
  constexpr int fewest_levels = 32;
  const int first = layout.is_signed ? -32768 : 0;
  std::vector<Index> counts(largest_16_bit + 1);
  bool was_8_bit = true;
  for (Index pixel = 0; pixel < layout.width * layout.height; ++pixel) {
    for (Index channel = 0; channel < 3; ++channel) {
      const int value = sample_16(samples, pixel * layout.channels() + channel, layout.is_signed);
      ++counts[static_cast<std::size_t>(value - first)];
      was_8_bit &= value % 257 == 0;
    }
  }
  const auto refuse = [&](const char* which, vision::PixelRange range, const char* fault) {
    source.refuse(which, " 16-bit values lie from ", range.black, " to ", range.white, fault,
                  "; state the values of black and white for the whole data set, as in ImageOptions{.range = {{",
                  range.black, ", ", range.white, "}}}, or --pixel_range=", range.black, ",", range.white,
                  " in the examples");
  };
  const auto is_narrow = [](vision::PixelRange range) {
    return range.white > range.black && range.white - range.black < 256 * fewest_levels;
  };
  constexpr const char* flat = ", so their high bytes would have little contrast";
  const vision::PixelRange whole = range_of_counts(counts, first, 0);
  if (layout.is_signed) refuse("its signed", whole, ", and signed values have no usual range");
  if (was_8_bit) return;
  if (is_narrow(whole)) refuse("its", whole, flat);
  // Borders without data, saturated areas and a few stray pixels widen the range, but add no contrast to the rest.
  const vision::PixelRange bulk = range_of_counts(std::span(counts).subspan(1, largest_16_bit - 1), 1, 1);
  if (is_narrow(bulk)) refuse("most of its", bulk, flat);
}

/// In place. Alpha always keeps its high byte.
inline void narrow_samples(std::uint8_t* samples, const SampleLayout& layout,
                           const std::optional<vision::PixelRange>& range) {
  const auto level = [&](int value) {
    if (!range) return value >> 8;
    const int span = range->white - range->black;
    return (std::clamp(value - range->black, 0, span) * 255 + span / 2) / span;
  };
  for (Index place = 0; place < layout.bytes() / 2;) {
    for (Index channel = 0; channel < layout.channels(); ++channel, ++place) {
      const int value = sample_16(samples, place, layout.is_signed && channel < 3);
      samples[place] = static_cast<std::uint8_t>(channel < 3 ? level(value) : value >> 8);
    }
  }
}

SAMPAN_BODY vision::Image image_of_samples(std::uint8_t* samples, const SampleLayout& layout, const ByteSource& source,
                                           const vision::ImageOptions& options) {
  if (layout.sample_bytes == 2) {
    if (!options.range) require_contrast(samples, layout, source);
    narrow_samples(samples, layout, options.range);
  }
  if (layout.is_inverted || layout.alpha == Alpha::premultiplied) {
    for (Index pixel = 0; pixel < layout.width * layout.height; ++pixel) {
      std::uint8_t* const color = samples + pixel * layout.channels();
      const int white_behind = layout.alpha == Alpha::premultiplied ? 255 - color[3] : 0;
      for (int channel = 0; channel < 3; ++channel) {
        const int value = layout.is_inverted ? 255 - color[channel] : color[channel] + white_behind;
        color[channel] = static_cast<std::uint8_t>(std::min(value, 255));
      }
    }
  }
  if (layout.alpha == Alpha::straight) return composite_on_white(samples, layout.width, layout.height);
  const auto format = layout.alpha == Alpha::none ? vision::PixelFormat::rgb : vision::PixelFormat::rgba;
  return vision::Image(vision::ImageView{samples, layout.width, layout.height, format});
}

}  // namespace sampan::detail
