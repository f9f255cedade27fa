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
  Resampler(const vision::ImageView& image, const Resampling& job, bool blue_first);

  /// Valid until the next call.
  const float* next_row();

 private:
  /// Registers summed at once, to cover the latency of a multiply-add.
  static constexpr int block = 4;

  void filter_band();
  void filter_across();
  void filter_down(const ResizeTaps::Output& output);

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

vision::Image resampled_image(const vision::ImageView& image, const Resampling& job);

inline vision::Region whole_region(const vision::ImageView& image) { return {0, 0, image.width, image.height}; }

void check_region(const char* operation, const vision::Region& region, vision::ImageSize size);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/resampler.ipp>
#endif
