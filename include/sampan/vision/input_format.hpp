// How a picture becomes a network's input.
#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <sampan/tensor/tensor.hpp>
#include <sampan/vision/images/resampler.hpp>
#include <vector>

namespace sampan::vision {

/// Whether red or blue comes first.
enum class ChannelOrder { rgb, bgr };

/// A value is (pixel - mean) * scale, for pixels from 0 to 255. The defaults are MobileNet-SSD's.
struct InputFormat {
  Index width = 300;
  Index height = 300;
  ChannelOrder order = ChannelOrder::bgr;                        ///< of the tensor's last axis
  std::array<double, 3> mean = {127.5, 127.5, 127.5};            ///< red, green, blue, whatever the order
  std::array<double, 3> scale = {0.007843, 0.007843, 0.007843};  ///< likewise
  ResizeFilter filter = ResizeFilter::lanczos;

  static constexpr Index longest_side = 16384;

  /// Throws ValueError, naming the member that is out of range.
  void validate() const;

  friend bool operator==(const InputFormat&, const InputFormat&) = default;
};

/// What most networks that were trained on ImageNet expect, those of torchvision and timm's ResNets among them.
InputFormat imagenet_format(Index side = 224);

}  // namespace sampan::vision

namespace sampan::detail {

/// `job` has the size of `format`.
Tensor<Shape<dyn, dyn, 3>> resampled_input(const vision::ImageView& image, const Resampling& job,
                                           const vision::InputFormat& format);

}  // namespace sampan::detail

namespace sampan::vision {

/// Resizes and normalises: [height, width, 3]. It runs on the calling thread, and on any number of them at once.
Tensor<Shape<dyn, dyn, 3>> to_input(const ImageView& image, const InputFormat& format);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/input_format.ipp>
#endif
