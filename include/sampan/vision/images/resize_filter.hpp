// The filters of resizing, and the weights that they give to the pixels along one axis.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <sampan/core/error.hpp>
#include <vector>

namespace sampan::vision {

/// Pillow's filters of these names. When shrinking, each is widened so that every pixel counts.
enum class ResizeFilter { bilinear, bicubic, lanczos };

}  // namespace sampan::vision

namespace sampan::detail {

void check_resize_filter(const char* operation, vision::ResizeFilter filter);

/// How `outputs` pixels are made of the `length` positions from `start` on, along an axis on which the image has the
/// positions [0, extent). All others hold one colour, so their weights are only summed.
class ResizeTaps {
 public:
  struct Output {
    Index first = 0;  ///< counted from `begin()`
    Index count = 0;
    Index offset = 0;   ///< of its weights
    float outside = 0;  ///< the weight of what is not in the image
  };

  ResizeTaps(vision::ResizeFilter filter, Index start, Index length, Index extent, Index outputs);

  /// The positions of the image that are used.
  Index begin() const { return begin_; }
  Index used() const { return end_ - begin_; }
  /// The largest `count`.
  Index most() const { return most_; }

  const std::vector<Output>& outputs() const { return outputs_; }
  const float* weights(const Output& output) const { return weights_.data() + output.offset; }
  void reverse() { std::reverse(outputs_.begin(), outputs_.end()); }

 private:
  Index begin_;
  Index end_;
  Index most_ = 0;
  std::vector<Output> outputs_;
  std::vector<float> weights_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/resize_filter.ipp>
#endif
