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
  void validate() const {
    for (const auto& [name, side] : {std::pair{"height", height}, std::pair{"width", width}}) {
      if (side >= 1 && side <= longest_side) continue;
      detail::fail<ValueError>("InputFormat: ", name, " is ", side, ", but must be from 1 to ", longest_side);
    }
    if (order != ChannelOrder::rgb && order != ChannelOrder::bgr) {
      detail::fail<ValueError>("InputFormat: ", static_cast<int>(order), " is no ChannelOrder");
    }
    detail::check_resize_filter("InputFormat", filter);
    for (std::size_t channel = 0; channel < 3; ++channel) {
      if (!(mean[channel] >= 0 && mean[channel] <= 255)) {
        detail::fail<ValueError>("InputFormat: mean[", channel, "] is ", mean[channel],
                                 ", but must be a pixel's level, from 0 to 255");
      }
      const double size = std::abs(scale[channel]);
      if (!(size >= std::numeric_limits<float>::min() && size <= std::numeric_limits<float>::max() / 256)) {
        detail::fail<ValueError>("InputFormat: scale[", channel, "] is ", scale[channel],
                                 ", but must be a finite float other than 0; give one for each of the three channels");
      }
    }
  }

  friend bool operator==(const InputFormat&, const InputFormat&) = default;
};

/// What most networks that were trained on ImageNet expect, those of torchvision and timm's ResNets among them.
inline InputFormat imagenet_format(Index side = 224) {
  return {.width = side,
          .height = side,
          .order = ChannelOrder::rgb,
          .mean = {255 * 0.485, 255 * 0.456, 255 * 0.406},
          .scale = {1 / (255 * 0.229), 1 / (255 * 0.224), 1 / (255 * 0.225)},
          .filter = ResizeFilter::bicubic};
}

}  // namespace sampan::vision

namespace sampan::detail {

/// `job` has the size of `format`.
inline Tensor<Shape<dyn, dyn, 3>> resampled_input(const vision::ImageView& image, const Resampling& job,
                                                  const vision::InputFormat& format) {
  const bool blue_first = format.order == vision::ChannelOrder::bgr;
  const Index length = 3 * format.width;
  std::vector<float> means(static_cast<std::size_t>(length));
  std::vector<float> scales(means.size());
  for (Index i = 0; i < length; ++i) {
    const Index channel = blue_first ? 2 - i % 3 : i % 3;
    means[i] = static_cast<float>(format.mean[channel]);
    scales[i] = static_cast<float>(format.scale[channel]);
  }
  const Array result = allocate<float>(Cpu{}, {format.height, format.width, 3});
  Resampler resampler(image, job, blue_first);
  for (Index y = 0; y < format.height; ++y) {
    with_pixel_lanes([length, levels = resampler.next_row(), mean = means.data(), scale = scales.data(),
                      to = result.data<float>() + y * length]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      cpu::for_each_run<L>(length, [&](auto run) SAMPAN_INLINE_LAMBDA {
        run.store(to, (run.load(levels) - run.load(mean)) * run.load(scale));
      });
    });
  }
  return make_tensor<Shape<dyn, dyn, 3>, float, Cpu>({result});
}

}  // namespace sampan::detail

namespace sampan::vision {

/// Resizes and normalises: [height, width, 3]. It runs on the calling thread, and on any number of them at once.
inline Tensor<Shape<dyn, dyn, 3>> to_input(const ImageView& image, const InputFormat& format) {
  detail::check_image_view("to_input", image);
  format.validate();
  return detail::resampled_input(image, {detail::whole_region(image), {format.width, format.height}, format.filter},
                                 format);
}

}  // namespace sampan::vision
