// From a photograph to the network's input, and pictures to train on when none are given.
#pragma once

#include <algorithm>
#include <filesystem>
#include <sampan/vision.hpp>
#include <string>

namespace resnet {

using namespace sampan;

/// The middle of a picture, as timm evaluates these weights; or, for training, a random square that may be mirrored.
struct Framing {
  Index side;
  bool random = false;

  Tensor<Shape<dyn, dyn, 3>> operator()(const vision::Image& picture) const {
    const vision::InputFormat format = vision::imagenet_format(side);
    if (!random) {
      const vision::Image scaled = vision::resize_shorter_side(picture, side * 100 / 95, format.filter);
      return vision::to_input(vision::center_crop(scaled, {side, side}), format);
    }
    const auto draws = Tensor<Shape<4>, double>::rand().to_vector();
    const auto share_of = [](double share, Index whole) {
      return static_cast<Index>(share * static_cast<double>(whole));
    };
    const Index size = std::max<Index>(share_of(0.7 + 0.3 * draws[0], std::min(picture.width(), picture.height())), 1);
    const vision::Image part = vision::crop(picture, {share_of(draws[1], picture.width() - size + 1),
                                                      share_of(draws[2], picture.height() - size + 1), size, size});
    return vision::to_input(draws[3] < 0.5 ? vision::flip_horizontally(part) : part, format);
  }
};

/// Stripes and checks of various sizes and colours.
inline void generate_pictures(const std::filesystem::path& folder) {
  constexpr Index side = 96;
  for (Index number = 0; number < 80; ++number) {
    const bool checked = number % 2 == 0;
    const Index period = 5 + number % 7;
    const auto level = [&](Index factor) { return static_cast<std::uint8_t>(100 + number * factor % 156); };
    vision::Image picture(side, side);
    for (Index y = 0; y < side; ++y) {
      for (Index x = 0; x < side; ++x) {
        if ((x / period + (checked ? y / period : 0)) % 2 == 0)
          picture.set_pixel(x, y, {level(37), level(59), level(83)});
      }
    }
    vision::write_image(folder / (checked ? "checks" : "stripes") / (std::to_string(number) + ".png"), picture);
  }
}

}  // namespace resnet
