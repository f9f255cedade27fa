// How a picture becomes a network's input.
#pragma once
#include <sampan/core/begin_header.inc>

#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <sampan/tensor/tensor.hpp>
#include <sampan/vision/images/image_info.hpp>
#include <sampan/vision/images/resampler.hpp>
#include <vector>

namespace sampan::vision {

/// Whether red or blue comes first. A network cannot tell that it gets the wrong order, so making a tensor in an
/// `unstated` one is a ValueError. A DetectionDataset and a Detector use MobileNet-SSD's order, `bgr`, in its place.
enum class ChannelOrder { rgb, bgr, unstated };

/// A value is (pixel - mean) * scale, for pixels from 0 to 255. But for the order, the defaults are MobileNet-SSD's.
/// For a deviation d on a scale of 0 to 1, the scale is 1 / (255 d).
struct InputFormat {
  Index width = 300;
  Index height = 300;
  ChannelOrder order = ChannelOrder::unstated;                   ///< of the tensor's last axis
  std::array<double, 3> mean = {127.5, 127.5, 127.5};            ///< red, green, blue, whatever the order
  std::array<double, 3> scale = {0.007843, 0.007843, 0.007843};  ///< likewise
  ResizeFilter filter = ResizeFilter::lanczos;
  /// With which a DetectionDataset and a Detector decode 16-bit files; see ImageOptions::range.
  std::optional<PixelRange> pixel_range{};

  static constexpr Index longest_side = 16384;

  /// Throws ValueError, naming the member that is out of range.
  void validate() const;

  /// An unstated order equals `bgr`, so that a detector's settings equal those that are read back.
  friend bool operator==(const InputFormat& a, const InputFormat& b) {
    return a.width == b.width && a.height == b.height &&
           (a.order == ChannelOrder::rgb) == (b.order == ChannelOrder::rgb) && a.mean == b.mean && a.scale == b.scale &&
           a.filter == b.filter && a.pixel_range == b.pixel_range;
  }
};

/// What Paddle's MobileNet-SSD expects: blue first, and values from -1 to 1.
InputFormat mobilenet_ssd_format(Index side = 300);

/// What most networks that were trained on ImageNet expect, those of torchvision and timm's ResNets among them.
InputFormat imagenet_format(Index side = 224);

}  // namespace sampan::vision

namespace sampan::detail {

/// With MobileNet-SSD's order, if it has none.
vision::InputFormat with_detector_order(vision::InputFormat format);

/// `job` has the size of `format`.
Tensor<Shape<dyn, dyn, 3>> resampled_input(const vision::ImageView& image, const Resampling& job,
                                           const vision::InputFormat& format);

}  // namespace sampan::detail

namespace sampan::vision {

/// Resizes, without keeping the aspect ratio, and normalises: [height, width, 3]. It runs on the calling thread, and on
/// any number of them at once.
Tensor<Shape<dyn, dyn, 3>> to_input(const ImageView& image, const InputFormat& format);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/input_format.ipp>
#endif

#include <sampan/core/end_header.inc>
