// The bodies of vision/input_format.hpp.
#pragma once

#include <sampan/core/exact_math.hpp>
#include <sampan/vision/input_format.hpp>

namespace sampan::vision {

SAMPAN_BODY void InputFormat::validate() const {
  for (const auto& [name, side] : {std::pair{"height", height}, std::pair{"width", width}}) {
    if (side >= 1 && side <= longest_side) continue;
    detail::fail<ValueError>("InputFormat: ", name, " is ", side, ", but must be from 1 to ", longest_side);
  }
  if (order < ChannelOrder::rgb || order > ChannelOrder::unstated) {
    detail::fail<ValueError>("InputFormat: ", static_cast<int>(order), " is no ChannelOrder");
  }
  detail::check_resize_filter("InputFormat", filter);
  detail::check_image_options({.range = pixel_range});
  for (std::size_t channel = 0; channel < 3; ++channel) {
    if (!detail::is_within(mean[channel], 0, 255)) {
      detail::fail<ValueError>("InputFormat: mean[", channel, "] is ", mean[channel],
                               ", but must be a pixel's level, from 0 to 255");
    }
    const double size = std::abs(scale[channel]);
    if (!detail::is_within(size, std::numeric_limits<float>::min(), std::numeric_limits<float>::max() / 256)) {
      detail::fail<ValueError>("InputFormat: scale[", channel, "] is ", scale[channel],
                               ", but must be a finite float other than 0; give one for each of the three channels");
    }
  }
}

SAMPAN_BODY InputFormat mobilenet_ssd_format(Index side) {
  return {.width = side, .height = side, .order = ChannelOrder::bgr};
}

SAMPAN_BODY InputFormat imagenet_format(Index side) {
  return {.width = side,
          .height = side,
          .order = ChannelOrder::rgb,
          .mean = {255 * 0.485, 255 * 0.456, 255 * 0.406},
          .scale = {1 / (255 * 0.229), 1 / (255 * 0.224), 1 / (255 * 0.225)},
          .filter = ResizeFilter::bicubic};
}

}  // namespace sampan::vision

namespace sampan::detail {

SAMPAN_BODY vision::InputFormat with_detector_order(vision::InputFormat format) {
  if (format.order == vision::ChannelOrder::unstated) format.order = vision::ChannelOrder::bgr;
  return format;
}

SAMPAN_BODY Tensor<Shape<dyn, dyn, 3>> resampled_input(const vision::ImageView& image, const Resampling& job,
                                                       const vision::InputFormat& format) {
  if (format.order == vision::ChannelOrder::unstated) {
    fail<ValueError>(
        "InputFormat: the order of the channels is not stated; add `.order = vision::ChannelOrder::rgb`, or `bgr` for "
        "a network that was trained through a DetectionDataset without one. vision::imagenet_format(), "
        "vision::mobilenet_ssd_format() and a detector's settings().input have theirs");
  }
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

SAMPAN_BODY Tensor<Shape<dyn, dyn, 3>> to_input(const ImageView& image, const InputFormat& format) {
  detail::check_image_view("to_input", image);
  format.validate();
  return detail::resampled_input(image, {detail::whole_region(image), {format.width, format.height}, format.filter},
                                 format);
}

}  // namespace sampan::vision
