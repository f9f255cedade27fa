// The twelve figures of COCO's box evaluation.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstddef>
#include <optional>
#include <sampan/vision/detection/scored_image.hpp>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::vision {

/// Means over the classes that have an object, and over the IoU thresholds 0.5, 0.55, ..., 0.95 unless the name has
/// one. A figure with no object behind it is NaN.
struct CocoScores {
  double ap = 0;
  double ap50 = 0;
  double ap75 = 0;
  double ap_small = 0;   ///< objects of up to 32 x 32 pixels
  double ap_medium = 0;  ///< from there to 96 x 96
  double ap_large = 0;
  double ar1 = 0;  ///< recall with the best detection of each image and class
  double ar10 = 0;
  double ar100 = 0;
  double ar_small = 0;
  double ar_medium = 0;
  double ar_large = 0;
  std::vector<std::optional<double>> per_class;  ///< `ap` by label; empty for a class with no object

  /// The twelve with their names, in COCO's order.
  std::array<std::pair<std::string_view, double>, 12> named() const;
};

/// Gives pycocotools' figures if images come in the order of their ids, which decides between equal scores.
///
/// The best 100 detections of each class in an image count. One whose best object is taken tries the next best, and a
/// crowd absorbs any number. An object's area is Object::area, or else its box's.
///
/// The figures can differ where read_coco has clipped or dropped a box, or taken an `area` of 0 as absent; where an IoU
/// or an area lies exactly on a limit, since boxes are kept as corners; and for the annotation of id 0, a match with
/// which pycocotools takes for a miss.
class CocoEvaluator {
 public:
  /// `classes` counts the background.
  explicit CocoEvaluator(Index classes) : classes_(detail::checked_class_count("CocoEvaluator", classes)) {}

  /// Adds one image, with boxes in its pixels. Nothing is clipped, and `difficult` has no effect.
  void update(std::span<const Detection> detections, std::span<const Object> objects);

  /// As if the other's images came after these.
  void merge(const CocoEvaluator& other);

  void reset() { std::ranges::fill(classes_, Tally{}); }

  CocoScores value() const;

 private:
  struct AreaRange {
    double least;
    double most;
    bool holds(double area) const { return area >= least && area <= most; }
  };
  enum Size : std::size_t { any, small, medium, large };
  static constexpr std::array<AreaRange, 4> sizes{{{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}}};
  // As NumPy's linspace gives them, with 0.9 one step short.
  static constexpr std::array<double, 10> thresholds{0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.8999999999999999,
                                                     0.95};
  static constexpr std::size_t most_detections = 100;

  /// A detection's fate in every trial, which is a size with a threshold.
  struct Verdict {
    double score;
    std::size_t rank;  ///< among those of its image and class
    std::bitset<sizes.size() * thresholds.size()> hit{};
    std::bitset<sizes.size() * thresholds.size()> ignored{};
  };
  struct Tally {
    std::array<std::size_t, sizes.size()> objects{};
    std::vector<Verdict> verdicts;
  };
  struct Slice {
    Size size = any;
    std::size_t limit = most_detections;
    std::size_t first_threshold = 0;
    std::size_t threshold_count = thresholds.size();
  };

  static bool counts(const Object& object, std::size_t size);

  /// With a crowd, it is the share of the detection that lies within.
  static double overlap(const Box& found, const Object& object);

  static void match(const detail::BoxesOfClass& boxes, Tally& tally);

  /// The mean of the envelope at the recalls 0, 0.01, ..., 1, from the precision at each hit.
  static double precision(std::vector<double>& precisions, double objects);

  static double recall(std::vector<double>& precisions, double objects);

  static std::vector<std::optional<double>> by_class(const std::vector<Tally>& ranked, const Slice& slice,
                                                     double (*measure)(std::vector<double>&, double));

  std::vector<Tally> classes_;
};

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/coco_evaluator.ipp>
#endif

#include <sampan/core/end_header.inc>
