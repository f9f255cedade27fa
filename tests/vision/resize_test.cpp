#include <array>
#include <sampan/vision/input_format.hpp>
#include <sampan/vision/resize.hpp>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/kernel_check.hpp"
#include "vision/pillow_cases.hpp"

using namespace sampan;

namespace {

/// Each pixel says where it is.
vision::Image coordinate_picture(Index width, Index height) {
  vision::Image image(width, height);
  for (Index y = 0; y < height; ++y) {
    for (Index x = 0; x < width; ++x) {
      image.set_pixel(x, y, {static_cast<std::uint8_t>(x), static_cast<std::uint8_t>(y), 7});
    }
  }
  return image;
}

/// `channels` says which of red, green and blue each byte of a pixel holds; 3 is alpha. The last row has no gap after
/// it, so ASan sees a read past the picture.
std::vector<std::uint8_t> repacked_picture(const vision::Image& image, const std::vector<int>& channels, Index stride) {
  const Index step = std::ssize(channels);
  std::vector<std::uint8_t> bytes(static_cast<std::size_t>((image.height() - 1) * stride + image.width() * step), 99);
  for (Index y = 0; y < image.height(); ++y) {
    for (Index i = 0; i < image.width() * step; ++i) {
      if (channels[i % step] < 3) bytes[y * stride + i] = image.row(y)[i / step * 3 + channels[i % step]];
    }
  }
  return bytes;
}

}  // namespace

TEST_CASE("Resizing is within a level of Pillow's") {
  for (const test::PillowCase& stored : test::pillow_cases("resize")) {
    CAPTURE(stored.name);
    const auto filter = static_cast<vision::ResizeFilter>(static_cast<int>(stored.settings.at(0)));
    test::for_each_instruction_set([&] {
      const auto [largest, share] =
          test::level_difference(vision::resize(stored.source, stored.result.size(), filter), stored.result);
      CHECK(largest <= 1);
      CHECK(share < 0.1);  // exact halves, which bilinear weights often give, may round either way
    });
  }
}

TEST_CASE("Resizing keeps a plain colour, and a picture that has the size already") {
  detail::UniformDraws draws({.seed = 3});
  for (int trial = 0; trial < 30; ++trial) {
    const auto side = [&] { return 1 + draws.below(trial % 2 == 0 ? 4 : 40); };
    const vision::ImageSize from{side(), side()};
    const vision::ImageSize to{side(), side()};
    const auto filter = static_cast<vision::ResizeFilter>(trial % 3);
    CAPTURE(trial, from.width, from.height, to.width, to.height);
    CHECK(vision::resize(vision::Image(from.width, from.height, {255, 0, 77}), to, filter) ==
          vision::Image(to.width, to.height, {255, 0, 77}));
    const vision::Image picture = test::random_picture(draws, from.width, from.height);
    CHECK(vision::resize(picture, from, filter) == picture);
  }
}

TEST_CASE("Crops and flips move the right pixels") {
  const vision::Image picture = coordinate_picture(9, 6);
  const vision::Image part = vision::crop(picture, {.left = 2, .top = 1, .width = 7, .height = 3});
  CHECK(part.size() == vision::ImageSize{7, 3});
  CHECK(part.pixel(0, 0) == vision::Color{2, 1, 7});
  CHECK(part.pixel(6, 2) == vision::Color{8, 3, 7});

  const vision::Image flipped = vision::flip_horizontally(picture);
  for (int x = 0; x < 9; ++x) CHECK(flipped.pixel(x, 5) == picture.pixel(8 - x, 5));

  // Margins of 1.5 and 0.5 pixels round to even.
  CHECK(vision::center_crop(picture, {6, 5}).pixel(0, 0) == vision::Color{2, 0, 7});
  CHECK(vision::center_crop(picture, {5, 4}).pixel(0, 0) == vision::Color{2, 1, 7});
  CHECK(vision::resize_shorter_side(picture, 5) == vision::resize(picture, {7, 5}));
  CHECK(vision::resize_shorter_side(coordinate_picture(4, 10), 6).size() == vision::ImageSize{6, 15});
}

TEST_CASE("An input's mean and scale are red, green, blue in either order of channels") {
  vision::InputFormat format{
      .width = 3, .height = 2, .order = vision::ChannelOrder::bgr, .mean = {10, 20, 30}, .scale = {1, 0.5, -2}};
  const vision::Image plain(5, 4, {110, 60, 33});
  const auto blue_first = vision::to_input(plain, format);
  CHECK(blue_first.dims() == Dims{2, 3, 3});
  CHECK(std::array{blue_first.at(1, 2, 0), blue_first.at(1, 2, 1), blue_first.at(1, 2, 2)} ==
        std::array{-6.0F, 20.0F, 100.0F});
  format.order = vision::ChannelOrder::rgb;
  const auto red_first = vision::to_input(plain, format);
  CHECK(std::array{red_first.at(1, 2, 0), red_first.at(1, 2, 1), red_first.at(1, 2, 2)} ==
        std::array{100.0F, 20.0F, -6.0F});

  CHECK(vision::to_input(vision::Image(1, 1, {255, 0, 0}), vision::mobilenet_ssd_format(1)).at(0, 0, 2) ==
        Approx(127.5 * 0.007843));
}

TEST_CASE("An input is the resized picture, whatever its pixel format and stride") {
  using enum vision::PixelFormat;
  const auto [pixel_format, channels] = GENERATE(table<vision::PixelFormat, std::vector<int>>(
      {{rgb, {0, 1, 2}}, {bgr, {2, 1, 0}}, {rgba, {0, 1, 2, 3}}, {bgra, {2, 1, 0, 3}}, {gray, {0}}}));
  const Index gap = GENERATE(0, 5);
  detail::UniformDraws draws({.seed = 4});
  vision::Image picture = test::random_picture(draws, 21, 19);
  if (pixel_format == gray) {
    for (Index i = 0; i < 3 * 21 * 19; ++i) picture.data()[i] = picture.data()[i / 3 * 3];
  }
  const Index stride = 21 * std::ssize(channels) + gap;
  const std::vector<std::uint8_t> bytes = repacked_picture(picture, channels, stride);
  const vision::ImageView view{bytes.data(), 21, 19, pixel_format, gap == 0 ? 0 : stride};

  const vision::InputFormat levels{13,        9,         vision::ChannelOrder::rgb,
                                   {0, 0, 0}, {1, 1, 1}, vision::ResizeFilter::bicubic};
  test::for_each_instruction_set([&] {
    const vision::Image resized = vision::resize(picture, {13, 9}, levels.filter);
    CHECK(vision::to_input(view, levels).to_vector() ==
          std::vector<float>(resized.data(), resized.data() + 3 * 13 * 9));
  });
  CHECK(vision::crop(view, {3, 4, 18, 15}) == vision::crop(picture, {3, 4, 18, 15}));
  CHECK(vision::flip_horizontally(view) == vision::flip_horizontally(picture));
}

TEST_CASE("Several threads make inputs at once", "[threads]") {
  const vision::Image picture = coordinate_picture(40, 30);
  const vision::InputFormat format{.width = 20, .height = 12, .order = vision::ChannelOrder::bgr};
  std::array<std::vector<float>, 4> results;
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (auto& result : results) threads.emplace_back([&] { result = vision::to_input(picture, format).to_vector(); });
  for (std::thread& thread : threads) thread.join();
  for (const auto& result : results) CHECK(result == vision::to_input(picture, format).to_vector());
}

TEST_CASE("Bad sizes, regions and input formats are refused") {
  const vision::Image picture(8, 6);
  CHECK_THROWS_WITH(vision::resize(picture, {0, 4}), ContainsSubstring("0x4"));
  CHECK_THROWS_AS(vision::resize(vision::Image(), {4, 4}), ValueError);
  CHECK_THROWS_AS(vision::resize_shorter_side(picture, -1), ValueError);
  CHECK_THROWS_WITH(vision::crop(picture, {5, 0, 4, 6}),
                    ContainsSubstring("4x6 at (5, 0)") && ContainsSubstring("8x6"));
  CHECK_THROWS_AS(vision::crop(picture, {0, -1, 4, 4}), ValueError);
  CHECK_THROWS_AS(vision::crop(picture, {0, 0, 4, 0}), ValueError);
  CHECK_THROWS_WITH(vision::center_crop(picture, {7, 7}), StartsWith("center_crop"));
  CHECK_THROWS_WITH(vision::to_input({picture.data(), 8, 6, vision::PixelFormat::rgb, 8}, {}),
                    ContainsSubstring("row_stride"));
  CHECK_THROWS_WITH(vision::to_input(picture, {.height = 0}), ContainsSubstring("height is 0"));
  CHECK_THROWS_WITH(vision::to_input(picture, {.width = 1 << 20}), ContainsSubstring("width is 1048576"));
  CHECK_THROWS_WITH(vision::to_input(picture, {.mean = {0, test::not_a_number, 0}}), ContainsSubstring("mean[1]"));
  CHECK_THROWS_WITH(vision::to_input(picture, {.scale = {0.5}}), ContainsSubstring("scale[1] is 0"));
  CHECK_THROWS_WITH(vision::to_input(picture, {.scale = {1e300, 1, 1}}), ContainsSubstring("scale[0]"));
}

TEST_CASE("No input is made in an order of channels that nobody stated") {
  const vision::Image red(2, 2, {255, 0, 0});
  vision::InputFormat format{.width = 1, .height = 1, .mean = {0, 0, 0}, .scale = {1, 1, 1}};
  CHECK_THROWS_WITH(vision::to_input(red, format), ContainsSubstring(".order = vision::ChannelOrder::rgb"));
  format.order = vision::ChannelOrder::rgb;
  CHECK(vision::to_input(red, format).to_vector() == std::vector<float>{255, 0, 0});
}
