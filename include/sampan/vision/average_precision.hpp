// Mean average precision of a detector at one IoU threshold, as Paddle and Pascal VOC define it.
#pragma once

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
  /// Paddle's `11point`: the mean of the best precision at a recall of at least 0, 0.1, ..., 1.
  eleven_point,
  /// Paddle's `integral`: the area under the raw precision curve.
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
class AveragePrecision {
 public:
  /// `classes` counts the background.
  explicit AveragePrecision(Index classes, const AveragePrecisionOptions& options = {})
      : options_(options), classes_(detail::checked_class_count("AveragePrecision", classes)) {
    if (!(options.iou_threshold > 0 && options.iou_threshold < 1)) {
      detail::fail<ValueError>("AveragePrecision: iou_threshold must lie between 0 and 1, but it is ",
                               options.iou_threshold);
    }
  }

  /// Adds one image. Its detections and objects must be in the same units.
  void update(std::span<const Detection> detections, std::span<const Object> objects) {
    for (const auto& [label, boxes] :
         detail::boxes_by_class("AveragePrecision", detections, objects, classes_.size())) {
      match(boxes, classes_[label]);
    }
    for (const Object& object : objects) reach_ = std::max({reach_, object.box.xmax, object.box.ymax});
  }

  /// As if the other's images came after these.
  void merge(const AveragePrecision& other) {
    const AveragePrecisionOptions& theirs = other.options_;
    if (other.classes_.size() != classes_.size() || theirs.version != options_.version ||
        theirs.iou_threshold != options_.iou_threshold || theirs.evaluate_difficult != options_.evaluate_difficult) {
      detail::fail<ValueError>("AveragePrecision: cannot merge one that has other classes or options");
    }
    for (std::size_t label = 0; label < classes_.size(); ++label) {
      const Tally added = other.classes_[label];  // a copy, for `other` may be this one
      Tally& tally = classes_[label];
      tally.objects += added.objects;
      tally.verdicts.insert(tally.verdicts.end(), added.verdicts.begin(), added.verdicts.end());
    }
    reach_ = std::max(reach_, other.reach_);
  }

  void reset() {
    std::ranges::fill(classes_, Tally{});
    reach_ = 0;
  }

  AveragePrecisionScores value() const {
    if (follows_voc() && reach_ > 0 && reach_ <= 1) {
      detail::fail<ValueError>(
          "AveragePrecision: voc2010 needs boxes in pixels, but no object reaches beyond 1; scale them by the "
          "image's size");
    }
    AveragePrecisionScores scores;
    for (const Tally& tally : classes_) {
      scores.per_class.push_back(tally.objects > 0 ? std::optional(average(tally)) : std::nullopt);
    }
    scores.mean = detail::mean_over_classes(scores.per_class);
    return scores;
  }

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

  double overlap(const Box& a, const Box& b) const {
    const auto inclusive = [](const Box& box) { return Box{box.xmin, box.ymin, box.xmax + 1, box.ymax + 1}; };
    return follows_voc() ? iou(inclusive(a), inclusive(b)) : iou(a, b);
  }

  /// A detection has one chance, with the object that it overlaps most, even if that one is taken.
  void match(const detail::BoxesOfClass& boxes, Tally& tally) const {
    for (const Object& object : boxes.objects) tally.objects += counts(object) ? 1 : 0;
    std::vector<bool> taken(boxes.objects.size());
    for (const Detection& detection : boxes.detections) {
      std::size_t best = 0;
      double most = 0;
      for (std::size_t at = 0; at < boxes.objects.size(); ++at) {
        if (const double shared = overlap(detection.box, boxes.objects[at].box); shared > most) {
          best = at;
          most = shared;
        }
      }
      const bool is_close = follows_voc() ? most >= options_.iou_threshold : most > options_.iou_threshold;
      if (is_close && !counts(boxes.objects[best])) continue;
      tally.verdicts.push_back({detection.score, is_close && !taken[best]});
      if (is_close) taken[best] = true;
    }
  }

  double average(Tally tally) const {
    std::stable_sort(tally.verdicts.begin(), tally.verdicts.end(),
                     [](Verdict a, Verdict b) { return a.score > b.score; });
    std::vector<double> precisions;  // at each hit, which is where recall rises
    for (std::size_t at = 0; at < tally.verdicts.size(); ++at) {
      if (tally.verdicts[at].is_hit) {
        precisions.push_back(static_cast<double>(precisions.size() + 1) / static_cast<double>(at + 1));
      }
    }
    if (options_.version != ApVersion::integral) detail::raise_to_envelope(precisions);
    if (options_.version != ApVersion::eleven_point) {
      return std::accumulate(precisions.begin(), precisions.end(), 0.0) / static_cast<double>(tally.objects);
    }
    double sum = 0;
    for (std::size_t tenths = 0; tenths <= 10; ++tenths) {
      // In integers, so that a recall of exactly 7/10 reaches its level.
      const std::size_t hits = std::max<std::size_t>(1, (tenths * tally.objects + 9) / 10);
      if (hits <= precisions.size()) sum += precisions[hits - 1];
    }
    return sum / 11;
  }

  AveragePrecisionOptions options_;
  std::vector<Tally> classes_;
  double reach_ = 0;  ///< the largest coordinate of any object, which tells pixels from normalised boxes
};

}  // namespace sampan::vision
