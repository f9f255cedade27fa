#include <algorithm>
#include <cmath>
#include <cstddef>
#include <sampan/vision/fit_priors.hpp>
#include <sampan/vision/priors.hpp>
#include <vector>

#include "support/catch.hpp"
#include "support/detection_cases.hpp"
#include "support/kernel_check.hpp"

namespace sampan::vision {
namespace {

std::vector<Size2d> usual_prior_grids() { return {19, 10, 5, 3, 2, 1}; }

std::vector<float> priors_of_one_level(const PriorShapes& shapes, Size2d grid) {
  return prior_boxes(std::vector<PriorShapes>{shapes}, std::vector{grid}).to_vector();
}

Annotations blank_prior_scene() {
  Annotations annotations;
  annotations.classes = {"background", "common", "rare"};
  annotations.images.push_back({"scene.jpg", 0, 640, 480, {}});
  return annotations;
}

/// Adds boxes anywhere, with sides from `least` to `most` pixels.
void scatter_prior_boxes(Annotations& scene, test::Seeded& random, Index label, int count, double least, double most) {
  for (int i = 0; i < count; ++i) {
    const double width = random.real(least, most);
    const double height = random.real(least, most);
    const double x = random.real(0, 640 - width);
    const double y = random.real(0, 480 - height);
    scene.images[0].objects.push_back({{x, y, x + width, y + height}, label});
  }
}

}  // namespace

TEST_CASE("priors match Paddle's prior_box") {
  const std::vector<float> usual = prior_boxes(mobilenet_ssd_priors(), usual_prior_grids()).to_vector();
  REQUIRE(usual.size() == 1917 * 4);
  std::vector<float> sampled;
  for (std::size_t at = 0; at < usual.size(); ++at) {
    if (at / 4 % 13 == 0) sampled.push_back(usual[at]);
  }
  CHECK_CLOSE(sampled, test::detection_case("default priors").values("every_13th"), 0.02);
  CHECK_CLOSE(std::vector(usual.end() - 4, usual.end()), std::vector{0.01266F, 0.01266F, 0.98734F, 0.98734F}, 0.1);

  const PriorShapes caffe =
      prior_shapes({.min_size = 0.2, .max_size = 0.37, .aspect_ratios = {2, 1, 0.5, 3}, .square_second = true});
  CHECK_CLOSE(priors_of_one_level(caffe, {2, 3}), test::detection_case("caffe's order").values("priors"), 0.02);
  const PriorShapes unflipped =
      prior_shapes({.min_size = 0.3, .max_size = 0.4, .aspect_ratios = {0.5, 2, 3}, .flip = false});
  CHECK_CLOSE(priors_of_one_level(unflipped, {3, 1}), test::detection_case("no flip").values("priors"), 0.02);
}

TEST_CASE("the copies of a prior's shape are spread over the cell") {
  const PriorShape half{0.5, 0.5};
  CHECK(priors_of_one_level({half, half, half, half}, 1) == priors_of_one_level({half}, 2));
  CHECK(priors_of_one_level({half, half, half}, 1) == priors_of_one_level({half}, {1, 3}));
  CHECK(priors_of_one_level({half, {1, 1}, half}, 1) ==
        std::vector<float>{0, 0.25, 0.5, 0.75, 0, 0, 1, 1, 0.5, 0.25, 1, 0.75});
}

TEST_CASE("impossible priors are refused") {
  CHECK_THROWS_WITH(prior_shapes({.min_size = 60}), ContainsSubstring("divide pixels"));
  CHECK_THROWS_WITH(prior_boxes(std::vector<PriorShapes>{{{60, 60}}}, std::vector<Size2d>{1}),
                    ContainsSubstring("fractions"));
  CHECK_THROWS_WITH(prior_shapes({}), ContainsSubstring("min_size"));
  CHECK_THROWS_WITH(prior_shapes({.min_size = 0.5, .max_size = 0.4}), ContainsSubstring("max_size"));
  CHECK_THROWS_WITH(prior_shapes({.min_size = 0.5, .aspect_ratios = {0}}), ContainsSubstring("aspect ratio"));
  CHECK_THROWS_WITH(priors_of_one_level({}, 1), ContainsSubstring("at least one shape"));
  CHECK_THROWS_WITH(priors_of_one_level({{0.5, NAN}}, 1), ContainsSubstring("0.5 by nan"));
  CHECK_THROWS_WITH(priors_of_one_level({{1, 1}}, {2, 0}), ContainsSubstring("2x0"));
  CHECK_THROWS_WITH(prior_boxes(mobilenet_ssd_priors(), {}), ContainsSubstring("6 feature maps, but 0 grids"));
}

TEST_CASE("prior_coverage counts the boxes that a search of all priors would") {
  test::Seeded random(1);
  Annotations scene = blank_prior_scene();
  scatter_prior_boxes(scene, random, 1, 64, 30, 300);
  const auto priors = prior_boxes(mobilenet_ssd_priors(), std::vector<Size2d>{7, 4, 3, 2, 1, 1});
  const std::vector<float> corners = priors.to_vector();
  double covered = 0;
  for (const Object& object : scene.images[0].objects) {
    double best = 0;
    for (std::size_t at = 0; at < corners.size(); at += 4) {
      const Box prior{corners[at], corners[at + 1], corners[at + 2], corners[at + 3]};
      best = std::max(best, iou(object.box, prior.scaled(640, 480)));
    }
    covered += best >= 0.5 ? 1 : 0;
  }
  REQUIRE((covered > 10 && covered < 54));
  CHECK(prior_coverage(scene, priors) == std::vector<double>{1, covered / 64, 1});
}

TEST_CASE("fitted priors cover a rare small class, new boxes and enlarged ones") {
  test::Seeded random(2);
  const auto scene = [&](int common, int rare, double zoom) {
    Annotations annotations = blank_prior_scene();
    scatter_prior_boxes(annotations, random, 1, common, 100 * zoom, 130 * zoom);
    scatter_prior_boxes(annotations, random, 2, rare, 34, 42);
    return annotations;
  };
  const std::vector<Size2d> grids = usual_prior_grids();
  const auto priors = prior_boxes(fit_priors(scene(3000, 5, 1), grids), grids);
  const Annotations unseen = scene(50, 50, 1);
  CHECK(prior_coverage(unseen, prior_boxes(mobilenet_ssd_priors(), grids))[2] == 0);
  const std::vector<double> coverage = prior_coverage(unseen, priors);
  CHECK(coverage[1] > 0.95);
  CHECK(coverage[2] > 0.9);
  CHECK(prior_coverage(scene(50, 0, 2.5), priors)[1] > 0.9);
}

TEST_CASE("priors can be fitted to a single box, repeatably and within the limit") {
  const std::vector<Size2d> grids{{3, 5}, {12, 20}, 1};
  for (const Box& box : {Box{0, 0, 900, 900}, Box{100, 100, 400, 200}, Box{7, 7, 7.01, 7.01}}) {
    Annotations scene = blank_prior_scene();
    scene.images[0].objects.push_back({box, 2});
    const FitPriorsOptions options{.max_shapes_per_level = 2, .max_zoom = 1};
    const std::vector<PriorShapes> levels = fit_priors(scene, grids, options);
    for (const PriorShapes& shapes : levels) CHECK((shapes.size() == 1 || shapes.size() == 2));
    CHECK(prior_coverage(scene, prior_boxes(levels, grids))[2] == (box.area() > 1 ? 1 : 0));
    CHECK(fit_priors(scene, grids, options) == levels);
  }
}

TEST_CASE("fit_priors refuses what it cannot fit") {
  const std::vector<Size2d> grids = usual_prior_grids();
  Annotations scene = blank_prior_scene();
  scene.images[0].objects = {{{5, 5, 5, 9}, 1}, {{NAN, 0, 9, 9}, 1}};
  CHECK_THROWS_WITH(fit_priors(scene, grids), ContainsSubstring("no box"));
  scene.images[0].objects = {{{0, 0, 9, 9}, 3}};
  CHECK_THROWS_WITH(fit_priors(scene, grids), ContainsSubstring("scene.jpg has an object with the label 3"));
  CHECK_THROWS_WITH(fit_priors(scene, {}), ContainsSubstring("at least one feature map"));
  CHECK_THROWS_WITH(fit_priors(scene, grids, {.max_zoom = 0.5}), ContainsSubstring("max_zoom"));
  scene.images[0].width = 0;
  CHECK_THROWS_WITH(fit_priors(scene, grids), ContainsSubstring("0x480"));
}

}  // namespace sampan::vision
