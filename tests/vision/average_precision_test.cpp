#include <cmath>
#include <fstream>
#include <iterator>
#include <sampan/vision/average_precision.hpp>
#include <sampan/vision/coco_evaluator.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/test_data.hpp"

namespace {

using namespace sampan;
using namespace sampan::vision;

struct MetricScene {
  std::vector<Detection> found;
  std::vector<Object> objects;
};

struct MetricCase {
  Index classes = 0;
  std::vector<MetricScene> scenes{};
  std::vector<double> coco{};
  std::vector<double> coco_classes{};
  std::vector<std::vector<double>> ap{};
};

/// make_metric_cases.py describes the file.
std::vector<MetricCase> stored_metric_cases() {
  std::ifstream file(sampan::test::stored_file("vision/cases/detection_metrics.txt"));
  std::vector<MetricCase> cases;
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string keyword;
    words >> keyword;
    const std::vector<double> v(std::istream_iterator<double>(words), {});
    if (keyword == "case") cases.push_back({static_cast<Index>(v[0])});
    MetricCase& last = cases.back();
    if (keyword == "image") last.scenes.emplace_back();
    if (keyword == "object") {
      last.scenes.back().objects.push_back(
          {{v[1], v[2], v[3], v[4]}, static_cast<Index>(v[0]), v[5] > 0, v[6] > 0, v[7]});
    }
    if (keyword == "detection")
      last.scenes.back().found.push_back({{v[1], v[2], v[3], v[4]}, static_cast<Index>(v[0]), v[5]});
    if (keyword == "coco") last.coco = v;
    if (keyword == "coco_classes") last.coco_classes = v;
    if (keyword == "ap") last.ap.push_back(v);
  }
  REQUIRE(cases.size() == 4);
  return cases;
}

/// Through two halves that are merged, after a reset.
template <class Metric>
auto metric_of_scenes(Metric metric, const std::vector<MetricScene>& scenes) {
  Metric rest = metric;
  for (const MetricScene& scene : scenes) metric.update(scene.found, scene.objects);
  metric.reset();
  for (std::size_t at = 0; at < scenes.size(); ++at) {
    (2 * at < scenes.size() ? metric : rest).update(scenes[at].found, scenes[at].objects);
  }
  metric.merge(rest);
  return metric.value();
}

Box metric_slot(int place) { return {100.0 * place, 0, 100.0 * place + 50, 50}; }

/// One detection for each letter, best first: 'h' hits the next object, and '-' misses.
MetricScene metric_ranking(int objects, std::string_view verdicts) {
  MetricScene scene;
  for (int place = 0; place < objects; ++place) scene.objects.push_back({metric_slot(place)});
  int hits = 0;
  for (const char verdict : verdicts) {
    scene.found.push_back({metric_slot(verdict == 'h' ? hits++ : -1), 1, 1 / (1.0 + std::ssize(scene.found))});
  }
  return scene;
}

double metric_mean(const MetricScene& scene, const AveragePrecisionOptions& options) {
  return metric_of_scenes(AveragePrecision(3, options), {scene}).mean;
}

}  // namespace

TEST_CASE("the three versions of average precision give the values worked out by hand") {
  // Precisions 1, 2/4 and 3/5 at the recalls 1/4, 2/4 and 3/4.
  const MetricScene scene = metric_ranking(4, "h--hh-");
  CHECK(metric_mean(scene, {ApVersion::eleven_point}) == Approx((3 * 1 + 5 * 0.6) / 11));
  CHECK(metric_mean(scene, {ApVersion::integral}) == Approx((1 + 0.5 + 0.6) / 4));
  CHECK(metric_mean(scene, {ApVersion::voc2010}) == Approx((1 + 0.6 + 0.6) / 4));
}

TEST_CASE("a recall of exactly some tenths reaches its level") {
  for (std::size_t hits = 1; hits <= 10; ++hits) {
    CHECK(metric_mean(metric_ranking(10, std::string(hits, 'h')), {}) == Approx((hits + 1) / 11.0));
  }
}

TEST_CASE("a class without detections scores zero, and one without objects has no score") {
  MetricScene scene = metric_ranking(1, "h");
  scene.objects.push_back({metric_slot(0), 2});
  scene.found.push_back({metric_slot(0), 3, 0.9});
  const AveragePrecisionScores scores = metric_of_scenes(AveragePrecision(4), {scene});
  CHECK(scores.per_class == std::vector<std::optional<double>>{std::nullopt, 1.0, 0.0, std::nullopt});
  CHECK(scores.mean == 0.5);
  CHECK(std::isnan(AveragePrecision(4).value().mean));
  CHECK(std::isnan(CocoEvaluator(4).value().ap));
}

TEST_CASE("only voc2010 counts both ends of a side, and an overlap equal to the threshold") {
  const MetricScene half{{{{0, 0, 10, 5}, 1, 1}}, {{{0, 0, 10, 10}}}};
  CHECK(metric_mean(half, {ApVersion::integral}) == 0);
  CHECK(metric_mean(half, {ApVersion::integral, 0.49}) == 1);
  const MetricScene inclusive_half{{{{1, 1, 10, 5}, 1, 1}}, {{{1, 1, 10, 10}}}};
  CHECK(metric_mean(inclusive_half, {ApVersion::voc2010}) == 1);
  CHECK(metric_mean(inclusive_half, {ApVersion::voc2010, 0.51}) == 0);
}

TEST_CASE("the detection metrics refuse what would give a wrong figure, and stay as they were") {
  const MetricScene good = metric_ranking(1, "h");
  AveragePrecision metric(2);
  const auto with = [&](const Detection& bad) { metric.update(std::vector{good.found[0], bad}, good.objects); };
  CHECK_THROWS_WITH(with({{}, 2, 1}), ContainsSubstring("label 2, but labels run from 1 to 1"));
  CHECK_THROWS_WITH(with({{}, 1, NAN}), ContainsSubstring("the score"));
  CHECK_THROWS_WITH(with({{NAN}, 1, 1}), ContainsSubstring("NaN or infinite"));
  CHECK(std::isnan(metric.value().mean));
  CHECK_THROWS_AS(CocoEvaluator(2).update({}, std::vector{Object{{}, 0}}), ValueError);
  CHECK_THROWS_AS(AveragePrecision(1), ValueError);
  CHECK_THROWS_AS(AveragePrecision(2, {.iou_threshold = 50}), ValueError);
  CHECK_THROWS_AS(metric.merge(AveragePrecision(2, {ApVersion::integral})), ValueError);
  CHECK_THROWS_AS(CocoEvaluator(2).merge(CocoEvaluator(3)), ValueError);
  CHECK_THROWS_WITH(metric_mean({{}, {{{0.1, 0.1, 0.9, 1}}}}, {ApVersion::voc2010}), ContainsSubstring("in pixels"));
}

TEST_CASE("average precision equals its definition in exact fractions") {
  for (const MetricCase& stored : stored_metric_cases()) {
    REQUIRE(stored.ap.size() == 6);
    for (const std::vector<double>& row : stored.ap) {
      const AveragePrecisionOptions options{static_cast<ApVersion>(row[0]), 0.5, row[1] > 0};
      const AveragePrecisionScores scores = metric_of_scenes(AveragePrecision(stored.classes, options), stored.scenes);
      for (std::size_t label = 1; label < scores.per_class.size(); ++label) {
        CHECK_THAT(scores.per_class[label].value_or(-1), WithinAbs(row.at(label + 1), 1e-12));
      }
    }
  }
}

TEST_CASE("COCO's figures equal pycocotools' with crowds, ties, areas on the limits and over 100 detections") {
  for (const MetricCase& stored : stored_metric_cases()) {
    const CocoScores scores = metric_of_scenes(CocoEvaluator(stored.classes), stored.scenes);
    std::size_t place = 0;
    for (const auto& [name, value] : scores.named()) {
      INFO(name);
      CHECK_THAT(std::isnan(value) ? -1 : value, WithinAbs(stored.coco.at(place++), 1e-12));
    }
    for (std::size_t label = 1; label < scores.per_class.size(); ++label) {
      CHECK_THAT(scores.per_class[label].value_or(-1), WithinAbs(stored.coco_classes.at(label - 1), 1e-12));
    }
  }
}
