// Mean average precision of a detector at one IoU threshold, as Paddle and Pascal VOC define it.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <optional>
#include <sampan/vision/detection/scored_image.hpp>
#include <span>
#include <vector>

namespace sampan::vision {

/// Which definition of average precision is used.
enum class ApVersion {
  /// Paddle's `11point`: the mean of the best precision at a recall of at least 0, 0.1, ..., 1. A recall of exactly 0.7
  /// or 0.9 reaches its level, which in Paddle it just misses.
  eleven_point,
  /// Paddle's `integral`: the area under the raw precision curve. It is at most the area under the envelope. Here and
  /// in `eleven_point`, a hit needs an IoU above the threshold, and boxes can be normalised.
  integral,
  /// The VOC challenge's since 2010: the area under the curve's envelope. Boxes must be in pixels, for it counts both
  /// ends of a side (xmax - xmin + 1), and an IoU equal to the threshold is a hit.
  voc2010,
};

/// Options of AveragePrecision.
struct AveragePrecisionOptions {
  ApVersion version = ApVersion::eleven_point;
  double iou_threshold = 0.5;
  /// Without it, difficult objects and crowds need not be found, and a detection of one is ignored.
  bool evaluate_difficult = false;
};

/// Each class's average precision, and their mean.
struct AveragePrecisionScores {
  double mean = 0;                               ///< over the classes that have a value; NaN if none has
  std::vector<std::optional<double>> per_class;  ///< by label; empty for a class with no object that counts
};

/// Keeps every detection's score. It clips nothing: clip detections to their image first.
///
/// From the best score down, and in the order given among equals, each detection goes to the object of its class that
/// it overlaps most; if that one is taken, it is a false positive. A class with objects but no detection scores 0,
/// where PaddleDetection leaves it out of the mean. A label out of range, or a number that is not finite, is a
/// ValueError, and changes nothing.
class AveragePrecision {
 public:
  /// `classes` counts the background.
  explicit AveragePrecision(Index classes, const AveragePrecisionOptions& options = {});

  /// Adds one image. Its detections and objects must be in the same units.
  void update(std::span<const Detection> detections, std::span<const Object> objects);

  /// As if the other's images came after these.
  void merge(const AveragePrecision& other);

  void reset();
  AveragePrecisionScores value() const;

 private:
  struct Verdict {
    double score;
    bool is_hit;
  };
  struct Tally {
    std::size_t objects = 0;
    std::vector<Verdict> verdicts;
  };

  bool follows_voc() const { return options_.version == ApVersion::voc2010; }
  bool counts(const Object& object) const { return options_.evaluate_difficult || !(object.difficult || object.crowd); }

  double overlap(const Box& a, const Box& b) const;

  /// A detection has one chance, with the object that it overlaps most, even if that one is taken.
  void match(const detail::BoxesOfClass& boxes, Tally& tally) const;

  double average(Tally tally) const;

  AveragePrecisionOptions options_;
  std::vector<Tally> classes_;
  double reach_ = 0;  ///< the largest coordinate of any object, which tells pixels from normalised boxes
};

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/average_precision.ipp>
#endif

#include <sampan/core/end_header.inc>
