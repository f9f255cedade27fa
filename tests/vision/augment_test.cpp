#include <algorithm>
#include <array>
#include <cmath>
#include <sampan/vision/datasets/detection_sample.hpp>
#include <sampan/vision/generated_scenes.hpp>
#include <vector>

#include "support/catch.hpp"
#include "support/kernel_check.hpp"
#include "vision/pillow_cases.hpp"

using namespace sampan;

namespace {

using AugmentedBoxes = std::vector<std::array<float, 4>>;

vision::LabeledImage augmented_step_by_step(vision::LabeledImage scene, const vision::InputFormat& format,
                                            const vision::AugmentationPlan& plan, vision::Color fill) {
  scene.image = vision::distort(scene.image, plan.distortion);
  if (plan.expansion) scene = vision::expand(scene, *plan.expansion, fill);
  if (plan.crop) scene = vision::crop(scene, *plan.crop);
  scene = vision::resize(scene, {format.width, format.height}, format.filter);
  return plan.flip ? vision::flip_horizontally(scene) : scene;
}

/// The share of the pixels with their centres in `box` that have some channel above `level`.
double bright_share_of(const Tensor<Shape<dyn, dyn, 3>>& image, const vision::Box& box, float level) {
  double inside = 0;
  double bright = 0;
  const Index width = image.extent<1>();
  const float* const values = image.data();
  for (Index y = std::lround(box.ymin); y < std::lround(box.ymax); ++y) {
    for (Index x = std::lround(box.xmin); x < std::lround(box.xmax); ++x) {
      const float* const pixel = values + 3 * (y * width + x);
      inside += 1;
      bright += *std::max_element(pixel, pixel + 3) > level ? 1 : 0;
    }
  }
  return bright / inside;
}

}  // namespace

TEST_CASE("A crop keeps the objects whose centres it holds, and the other steps move them all") {
  const vision::LabeledImage scene{vision::Image(20, 10, {1, 2, 3}),
                                   {{.box = {6, 3, 8, 5}, .label = 1, .difficult = true, .area = 3},
                                    {.box = {0, 0, 8, 6}, .label = 2, .area = 40},  // its centre is on the edge
                                    {.box = {0, 0, 7.9, 6}, .label = 3},
                                    {.box = {7, 4, 7, 6}, .label = 4}}};
  CHECK(vision::crop(scene, {4, 2, 10, 8}).objects ==
        std::vector<vision::Object>{{.box = {2, 1, 4, 3}, .label = 1, .difficult = true, .area = 3},
                                    {.box = {0, 0, 4, 4}, .label = 2}});
  CHECK(vision::flip_horizontally(scene).objects[0].box == vision::Box{12, 3, 14, 5});
  CHECK(vision::resize(scene, {10, 30}).objects[0] ==
        vision::Object{.box = {3, 9, 4, 15}, .label = 1, .difficult = true, .area = 4.5});

  const vision::LabeledImage expanded = vision::expand(scene, {{30, 15}, 10, 2}, {9, 8, 7});
  CHECK(expanded.objects[0].box == vision::Box{16, 5, 18, 7});
  CHECK(vision::crop(expanded.image, {10, 2, 20, 10}) == scene.image);
  CHECK(expanded.image.pixel(9, 2) == vision::Color{9, 8, 7});
  CHECK(expanded.image.pixel(29, 12) == vision::Color{9, 8, 7});
}

TEST_CASE("One pass gives what the separate steps give") {
  const detail::PrivateRandom random({.seed = 6});
  detail::UniformDraws draws({.seed = 7});
  for (int trial = 0; trial < 36; ++trial) {
    CAPTURE(trial);
    vision::LabeledImage scene = vision::generate_scene(8, trial, {16 + draws.below(20), 16 + draws.below(20)});
    scene.image = test::random_picture(draws, scene.image.width(), scene.image.height());
    if (trial % 6 == 0) scene.objects.clear();
    const vision::InputFormat format{.width = 1 + draws.below(24),
                                     .height = 1 + draws.below(24),
                                     .order = static_cast<vision::ChannelOrder>(trial % 2),
                                     .mean = {200.5, 100, 30.9},
                                     .scale = {1, 1, 1},
                                     .filter = static_cast<vision::ResizeFilter>(trial % 3)};
    const vision::AugmentationPlan plan = vision::plan_augmentation(scene.image.size(), scene.objects);
    test::for_each_instruction_set([&] {
      const vision::DetectionSample fused = vision::apply_augmentation(scene.image, scene.objects, format, plan);
      const vision::LabeledImage stepped = augmented_step_by_step(scene, format, plan, {200, 100, 30});
      const std::vector<float> expected = vision::to_input(stepped.image, format).to_vector();
      REQUIRE(fused.image.dims() == Dims{format.height, format.width, 3});
      float largest = 0;
      for (std::size_t i = 0; i < expected.size(); ++i) {
        largest = std::max(largest, std::abs(fused.image.data()[i] - expected[i]));
      }
      CHECK(largest <= 1.001);

      REQUIRE(fused.boxes.size() == stepped.objects.size());
      for (std::size_t i = 0; i < fused.boxes.size(); ++i) {
        const auto& [xmin, ymin, xmax, ymax] = fused.boxes[i];
        const vision::Box box = vision::Box{xmin, ymin, xmax, ymax}.scaled(format.width, format.height);
        CHECK(iou(box, stepped.objects[i].box) > 0.9999);
        CHECK(fused.labels[i] == stepped.objects[i].label);
      }
    });
  }
}

TEST_CASE("A crop that misses the picture is all canvas, in the mean's own order of channels") {
  const vision::InputFormat format{
      .width = 2, .height = 1, .order = vision::ChannelOrder::bgr, .mean = {200.5, 100.25, 30}, .scale = {1, 1, 1}};
  const auto window =
      GENERATE(vision::Region{0, 0, 10, 30}, vision::Region{0, 20, 30, 10}, vision::Region{20, 0, 5, 5});
  const vision::AugmentationPlan plan{.expansion = vision::Expansion{{30, 30}, 10, 10}, .crop = window};
  CHECK(vision::apply_augmentation(vision::Image(10, 10), {}, format, plan).image.to_vector() ==
        std::vector<float>{0, -0.25, -0.5, 0, -0.25, -0.5});
}

TEST_CASE("Boxes land on their objects after any augmentation") {
  const detail::PrivateRandom random({.seed = 9});
  constexpr Index side = 64;
  const vision::InputFormat format{side, side, vision::ChannelOrder::rgb, {0, 0, 0}, {1, 1, 1}};
  // Mild enough that shapes stay above the level 150, and the background below it.
  const vision::Augmentation augmentation{.distort_options = {.contrast = 0.1, .saturation = 0.1}};
  for (int trial = 0; trial < 40; ++trial) {
    CAPTURE(trial);
    const vision::LabeledImage scene = vision::generate_scene(10, trial, {64, 48});
    const vision::DetectionSample sample =
        vision::make_detection_sample(scene.image, scene.objects, format, augmentation);
    REQUIRE(!sample.boxes.empty());
    for (std::size_t i = 0; i < sample.boxes.size(); ++i) {
      const auto& [xmin, ymin, xmax, ymax] = sample.boxes[i];
      REQUIRE((xmin >= 0 && xmin < xmax && xmax <= 1 && ymin >= 0 && ymin < ymax && ymax <= 1));
      const vision::Box box = vision::Box{xmin, ymin, xmax, ymax}.scaled(side, side);
      if (std::min(box.width(), box.height()) < 8) continue;
      // A disc, a square and a triangle fill their boxes differently, if the crop has not cut them.
      const double share = bright_share_of(sample.image, box, 150);
      const bool whole = xmin > 0 && ymin > 0 && xmax < 1 && ymax < 1;
      if (whole) CHECK_THAT(share, WithinAbs(std::array{0.0, 0.785, 1.0, 0.5}.at(sample.labels[i]), 0.13));
      CHECK(share > 0.2);
    }
  }
}

TEST_CASE("Half the images are expanded, by one ratio from 1 to 4, and half are flipped") {
  const detail::PrivateRandom random({.seed = 11});
  constexpr int count = 3000;
  std::array<double, 3> ratios{};
  std::array<double, 4> corners{};
  double flipped = 0;
  for (int draw = 0; draw < count; ++draw) {
    const vision::AugmentationPlan plan =
        vision::plan_augmentation({2000, 1000}, {}, {.distort = false, .crop = false});
    flipped += plan.flip ? 1 : 0;
    const auto [canvas, left, top] = *plan.expansion;
    if (canvas.width / 2 != canvas.height || left + 2000 > canvas.width || top + 1000 > canvas.height) FAIL(draw);
    if (canvas.width == 2000) continue;
    ratios.at(canvas.width / 2000 - 1) += 1;
    corners[(2 * left < canvas.width - 2000 ? 0 : 1) + (2 * top < canvas.height - 1000 ? 0 : 2)] += 1;
  }
  for (const double ratio : ratios) CHECK_THAT(ratio / count, WithinAbs(0.5 / 3, 0.025));
  for (const double corner : corners) CHECK_THAT(corner / count, WithinAbs(0.5 / 4, 0.025));
  CHECK_THAT(flipped / count, WithinAbs(0.5, 0.03));
  CHECK(vision::plan_augmentation({20, 10}, {}, {false, false, false, false}) == vision::AugmentationPlan{});
}

TEST_CASE("Without objects, a crop is the whole image or one free try") {
  const detail::PrivateRandom random({.seed = 12});
  constexpr int count = 3000;
  double whole = 0;
  double small = 0;
  double small_and_tall = 0;
  std::array<double, 7> scales{};
  std::array<double, 2> places{};
  for (int draw = 0; draw < count; ++draw) {
    const vision::Region region = vision::random_crop({200000, 100000}, {}, {.tries = 1});
    if (region == vision::Region{0, 0, 200000, 100000}) {
      whole += 1;
      continue;
    }
    const double width = static_cast<double>(region.width) / 200000;
    const double height = static_cast<double>(region.height) / 100000;
    const double scale = std::sqrt(width * height);
    if (width / height < 0.499 || width / height > 2.001) FAIL(draw);
    scales.at(static_cast<std::size_t>(10 * scale - 3)) += 1;
    if (scale > 0.7) continue;  // above this, the aspect ratio can be clamped
    small += 1;
    small_and_tall += width < height ? 1 : 0;
    places[0] += static_cast<double>(region.left) / static_cast<double>(200000 - region.width);
    places[1] += static_cast<double>(region.top) / static_cast<double>(100000 - region.height);
  }
  CHECK_THAT(whole / count, WithinAbs(0.5, 0.03));
  for (const double tenth : scales) CHECK_THAT(tenth / count, WithinAbs(0.5 / 7, 0.02));
  CHECK_THAT(small_and_tall / small, WithinAbs(1.0 / 3, 0.06));
  for (const double place : places) CHECK_THAT(place / small, WithinAbs(0.5, 0.04));
}

TEST_CASE("Each sampler offers a crop with its overlap, and the offers are equally likely") {
  const detail::PrivateRandom random({.seed = 13});
  const std::vector<vision::Object> objects{{{10, 10, 70, 80}}, {{95, 95, 99, 99}}};
  const auto overlap = [&](const vision::CropOptions& options) {
    const auto [left, top, width, height] = vision::random_crop({100, 100}, objects, options);
    const vision::Box window{1.0 * left, 1.0 * top, 1.0 * (left + width), 1.0 * (top + height)};
    return width == 100 && height == 100 ? -1 : iou(window, objects[0].box);
  };
  constexpr int count = 900;
  double whole = 0;
  double least = 1;
  for (int draw = 0; draw < count; ++draw) {
    const double found = overlap({.min_ious = {0.5, 0.5}});
    whole += found < 0 ? 1 : 0;
    if (found >= 0) least = std::min(least, found);
  }
  CHECK_THAT(whole / count, WithinAbs(1.0 / 3, 0.05));
  CHECK((least >= 0.5 && least < 0.51));
  CHECK(overlap({.min_ious = {1, 1, 1, 1}}) < 0);
  CHECK(vision::CropOptions{} == vision::CropOptions{{0.1, 0.3, 0.5, 0.7, 0.9, 0}, 50, 0.3, 1, 0.5, 2});
}

TEST_CASE("No crop loses every box, even in an image of one pixel") {
  const detail::PrivateRandom random({.seed = 14});
  const auto size = GENERATE(vision::ImageSize{1, 1}, vision::ImageSize{2, 9}, vision::ImageSize{24, 16});
  const std::vector<vision::Object> corner{{{0, 0, 1, 1}}};
  for (int draw = 0; draw < 40; ++draw) {
    CHECK(vision::make_detection_sample(vision::Image(size.width, size.height), corner, vision::mobilenet_ssd_format(2),
                                        vision::Augmentation{})
              .boxes.size() == 1);
  }
}

TEST_CASE("Without augmentation, boxes are clipped and normalised, and nothing is drawn") {
  const vision::Image image = vision::generate_scene(15, 0, {40, 20}).image;
  const vision::InputFormat format{.width = 6, .height = 5, .order = vision::ChannelOrder::bgr};
  const std::vector<vision::Object> objects{
      {{10, 5, 20, 20}, 3}, {{30, -50, 90, 10}, 1}, {{7, 7, 7, 9}, 2}, {{50, 0, 60, 9}, 2}, {{20, 0, 20 + 1e-9, 9}, 2}};
  const RandomState before = random_state();
  const vision::DetectionSample sample = vision::make_detection_sample(image, objects, format);
  CHECK(random_state() == before);
  CHECK(sample.boxes == AugmentedBoxes{{0.25, 0.25, 0.5, 1}, {0.75, 0, 1, 0.5}});
  CHECK(sample.labels == std::vector<std::int64_t>{3, 1});
  CHECK(sample.image.to_vector() == vision::to_input(image, format).to_vector());
}

TEST_CASE("Bad objects, plans and augmentations are refused") {
  const vision::Image image(8, 8);
  const vision::InputFormat format = vision::mobilenet_ssd_format(4);
  const auto sample_of = [&](const vision::Object& object, const vision::Augmentation& augmentation = {}) {
    return vision::make_detection_sample(image, std::vector{vision::Object{}, object}, format, augmentation);
  };
  CHECK_THROWS_WITH(sample_of({{0, 0, test::not_a_number, 4}}),
                    ContainsSubstring("object 1 has the box (0, 0, nan, 4)"));
  CHECK_THROWS_WITH(sample_of({{0, 0, 4, 4}, 0}), ContainsSubstring("0 is the background"));
  CHECK_THROWS_WITH(sample_of({}, {.expand_options = {.max_ratio = 0.5}}), ContainsSubstring("max_ratio is 0.5"));
  CHECK_THROWS_WITH(sample_of({}, {.crop_options = {.max_scale = 0.2}}), ContainsSubstring("from 0.3 to 1"));
  CHECK_THROWS_WITH(sample_of({}, {.flip_probability = 50}), ContainsSubstring("flip_probability is 50"));
  CHECK_THROWS_WITH(vision::make_detection_sample(image, {}, {}), ContainsSubstring(".order = "));
  CHECK_THROWS_AS(vision::apply_augmentation(image, {}, format, {.crop = vision::Region{0, 0, 9, 8}}), ValueError);
  CHECK_THROWS_AS(vision::apply_augmentation(image, {}, format, {.expansion = vision::Expansion{{9, 9}, 2, 0}}),
                  ValueError);
  CHECK_THROWS_AS(vision::expand({image, {}}, {{7, 9}}, {}), ValueError);
}
