#include <algorithm>
#include <cmath>
#include <cstdint>
#include <sampan/vision/detection_output.hpp>
#include <sampan/vision/nms.hpp>
#include <vector>

#include "support/catch.hpp"
#include "support/detection_cases.hpp"
#include "support/kernel_check.hpp"
#include "support/matching_trial.hpp"

namespace sampan::vision {
namespace {

using NmsRows = Tensor<Shape<dyn, dyn, dyn>>;

/// For one image: every class in full, and only then the limit on all of them.
std::vector<Detection> plain_multiclass_nms(const std::vector<float>& corners, const std::vector<float>& scores,
                                            Index classes, const NmsOptions& options) {
  const auto keep_best = [](std::vector<Detection>& list, Index most) {
    std::stable_sort(list.begin(), list.end(), [](const auto& a, const auto& b) { return a.score > b.score; });
    if (most >= 0 && std::ssize(list) > most) list.resize(most);
  };
  std::vector<Detection> kept;
  for (Index label = 1; label < classes; ++label) {
    std::vector<Detection> candidates;
    for (Index box = 0; box < std::ssize(corners) / 4; ++box) {
      const float* const at = &corners[box * 4];
      const double score = scores[box * classes + label];
      if (score > options.score_threshold) candidates.push_back({{at[0], at[1], at[2], at[3]}, label, score});
    }
    keep_best(candidates, options.nms_top_k);
    for (const Detection& next : candidates) {
      const auto hides_it = [&](const Detection& other) {
        return other.label == label && iou(other.box, next.box) > options.nms_threshold;
      };
      if (std::none_of(kept.begin(), kept.end(), hides_it)) kept.push_back(next);
    }
  }
  keep_best(kept, options.keep_top_k);
  std::stable_sort(kept.begin(), kept.end(), [](const auto& a, const auto& b) { return a.label < b.label; });
  return kept;
}

}  // namespace

TEST_CASE("multiclass_nms matches Paddle's multiclass_nms3, ties included") {
  for (const char* name : {"nms", "nms with limits"}) {
    CAPTURE(name);
    const test::DetectionCase stored = test::detection_case(name);
    const std::vector<double>& given = stored.entries.at("options").values;
    const NmsOptions options{given[0], given[1], static_cast<Index>(given[2]), static_cast<Index>(given[3])};
    std::vector<double> rows;
    std::vector<Index> counts;
    for (const auto& image :
         multiclass_nms(stored.tensor<NmsRows>("boxes"), stored.tensor<NmsRows>("scores"), options)) {
      counts.push_back(std::ssize(image));
      for (const auto& [box, label, score] : image)
        rows.insert(rows.end(), {static_cast<double>(label), score, box.xmin, box.ymin, box.xmax, box.ymax});
    }
    CHECK_CLOSE(counts, stored.values<Index>("counts"));
    CHECK_CLOSE(rows, stored.values<double>("rows"), 0);
  }
}

TEST_CASE("multiclass_nms stops early without changing the result") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    test::Seeded random(seed);
    const Index count = random.integer(0, 40);
    const Index classes = random.integer(2, 5);
    const std::vector<float> corners = test::lattice_boxes(random, count, 8);
    const std::vector<float> scores = random.integers<float>(count * classes, 0, 9);
    const NmsOptions options{static_cast<double>(random.integer(-1, 5)), static_cast<double>(random.integer(0, 4)) / 4,
                             random.integer(-1, 20), random.integer(-1, 20)};
    const auto found = multiclass_nms(NmsRows(corners, {1, count, 4}), NmsRows(scores, {1, count, classes}), options);
    const bool same = found.at(0) == plain_multiclass_nms(corners, scores, classes, options);
    CHECK(same);
  }
}

TEST_CASE("non_max_suppression keeps a box at the threshold, and one that only a suppressed box overlaps") {
  const Tensor<Shape<4, 4>> boxes{{2, 0, 5, 1}, {1, 0, 4, 1}, {0, 0, 3, 1}, {9, 9, 10, NAN}};
  const Tensor<Shape<4>> scores{-1, 0.5, 0.9F, 1};
  CHECK(non_max_suppression(boxes, scores) == std::vector<Index>{2, 0});
  CHECK(non_max_suppression(boxes, scores, 0.5) == std::vector<Index>{2, 1, 0});
  CHECK(non_max_suppression(boxes, Tensor<Shape<4>>{NAN, 1, 1, 1}) == std::vector<Index>{1});
  CHECK_THROWS_WITH(non_max_suppression(boxes, scores, 45), ContainsSubstring("from 0 to 1, but it is 45"));
  CHECK_THROWS_AS(non_max_suppression(boxes, Tensor<Shape<dyn>>{1, 2}), ShapeError);
}

TEST_CASE("detection_output leaves out whatever is not finite") {
  const Tensor<Shape<5, 4>> priors{{0, 0, 1, 1}, {2, 2, 3, 3}, {4, 4, 5, 5}, {6, 6, 7, 7}, {8, 8, 9, 9}};
  const Tensor<Shape<1, 5, 4>> locations{NAN, 0, 0, 0, 0, 0, 1e4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0};
  const Tensor<Shape<1, 5, 2>> scores{0, 9, 0, 9, 0, NAN, 0, INFINITY, -INFINITY, 0};
  const std::vector<std::vector<Detection>> expected{{{{8, 8, 9, 9}, 1, 1}}};
  CHECK(detection_output(locations, scores, priors) == expected);
  CHECK(detection_output(cast<float16>(locations), cast<float16>(scores), priors) == expected);
  CHECK(detection_output(NmsRows::zeros({0, 5, 4}), NmsRows::zeros({0, 5, 2}), priors).empty());

  CHECK_THROWS_WITH(detection_output(locations, scores, priors, {.score_threshold = NAN}), ContainsSubstring("NaN"));
  for (const double threshold : {30.0, -0.1}) {
    CHECK_THROWS_WITH(detection_output(locations, scores, priors, {.score_threshold = threshold}),
                      ContainsSubstring("scores are from 0 to 1"));
  }
  const Tensor<Shape<1, 1, 4>> box{0, 0, 1, 1};
  CHECK_THROWS_AS(multiclass_nms(box, Tensor<Shape<1, 1, 2>>{0.25, 0.75}, {.score_threshold = 30}), ValueError);
  CHECK_THROWS_WITH(detection_output(locations, scores, priors, {.keep_top_k = -2}), ContainsSubstring("keep_top_k"));
  CHECK_THROWS_WITH(detection_output(locations, NmsRows::zeros({1, 4, 2}), priors),
                    ContainsSubstring("[images, priors, classes]"));
}

}  // namespace sampan::vision
