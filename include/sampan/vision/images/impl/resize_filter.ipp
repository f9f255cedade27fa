// The bodies of vision/images/resize_filter.hpp.
#pragma once

#include <sampan/vision/images/resize_filter.hpp>

namespace sampan::detail {

SAMPAN_BODY void check_resize_filter(const char* operation, vision::ResizeFilter filter) {
  if (filter >= vision::ResizeFilter::bilinear && filter <= vision::ResizeFilter::lanczos) return;
  fail<ValueError>(operation, ": ", static_cast<int>(filter), " is no ResizeFilter");
}

inline double resize_filter_radius(vision::ResizeFilter filter) {
  if (filter == vision::ResizeFilter::bilinear) return 1;
  return filter == vision::ResizeFilter::bicubic ? 2 : 3;
}

/// Proportional to the filter's value at `x`, which is not negative.
inline double resize_filter_weight(vision::ResizeFilter filter, double x) {
  if (x >= resize_filter_radius(filter)) return 0;
  if (filter == vision::ResizeFilter::bilinear) return 1 - x;
  // Keys' cubic with a = -1/2.
  if (filter == vision::ResizeFilter::bicubic)
    return x < 1 ? 1 + x * x * (1.5 * x - 2.5) : (1 - x) * (x - 2) * (x - 2) / 2;
  if (x < 1e-8) return 1;
  // sinc(x) sinc(x / 3) with one sine, since sin 3t = 3 sin t - 4 sin^3 t.
  const double third = x * std::numbers::pi / 3;
  const double sine = std::sin(third);
  return sine * sine * (1 - sine * sine * 4 / 3) / (third * third);
}

SAMPAN_BODY ResizeTaps::ResizeTaps(vision::ResizeFilter filter, Index start, Index length, Index extent, Index outputs)
    : begin_(std::clamp<Index>(start, 0, extent)), end_(std::clamp<Index>(start + length, 0, extent)) {
  const double step = static_cast<double>(length) / static_cast<double>(outputs);
  const double stretch = std::max(step, 1.0);
  const double reach = length == outputs ? 0.5 : resize_filter_radius(filter) * stretch;
  outputs_.resize(static_cast<std::size_t>(outputs));
  for (Index index = 0; index < outputs; ++index) {
    const double centre = (static_cast<double>(index) + 0.5) * step;
    const Index low = start + std::max<Index>(std::lround(centre - reach), 0);
    const Index high = start + std::min<Index>(std::lround(centre + reach), length);
    const Index first = std::clamp(low, begin_, end_);
    Output& output = outputs_[index];
    output = {first - begin_, std::clamp(high, begin_, end_) - first, static_cast<Index>(weights_.size()), 1};
    if (output.count == 0) continue;
    most_ = std::max(most_, output.count);

    double total = 0;
    double outside = 0;
    for (Index position = low; position < high; ++position) {
      const double distance = std::abs(static_cast<double>(position - start) + 0.5 - centre);
      const double weight = resize_filter_weight(filter, distance / stretch);
      total += weight;
      if (position >= begin_ && position < end_) {
        weights_.push_back(static_cast<float>(weight));
      } else {
        outside += weight;
      }
    }
    for (Index tap = 0; tap < output.count; ++tap) weights_[output.offset + tap] /= static_cast<float>(total);
    output.outside = static_cast<float>(outside / total);
  }
}

}  // namespace sampan::detail
