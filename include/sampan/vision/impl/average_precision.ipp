// The bodies of vision/average_precision.hpp.
#pragma once

#include <sampan/core/exact_math.hpp>
#include <sampan/vision/average_precision.hpp>

namespace sampan::vision {

SAMPAN_BODY AveragePrecision::AveragePrecision(Index classes, const AveragePrecisionOptions& options)
    : options_(options), classes_(detail::checked_class_count("AveragePrecision", classes)) {
  if (!detail::is_finite(options.iou_threshold) || options.iou_threshold <= 0 || options.iou_threshold >= 1) {
    detail::fail<ValueError>("AveragePrecision: iou_threshold must lie between 0 and 1, but it is ",
                             options.iou_threshold);
  }
}

SAMPAN_BODY void AveragePrecision::update(std::span<const Detection> detections, std::span<const Object> objects) {
  for (const auto& [label, boxes] : detail::boxes_by_class("AveragePrecision", detections, objects, classes_.size())) {
    match(boxes, classes_[label]);
  }
  for (const Object& object : objects) reach_ = std::max({reach_, object.box.xmax, object.box.ymax});
}

SAMPAN_BODY void AveragePrecision::merge(const AveragePrecision& other) {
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

SAMPAN_BODY void AveragePrecision::reset() {
  std::ranges::fill(classes_, Tally{});
  reach_ = 0;
}

SAMPAN_BODY AveragePrecisionScores AveragePrecision::value() const {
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

SAMPAN_BODY double AveragePrecision::overlap(const Box& a, const Box& b) const {
  const auto inclusive = [](const Box& box) { return Box{box.xmin, box.ymin, box.xmax + 1, box.ymax + 1}; };
  return follows_voc() ? iou(inclusive(a), inclusive(b)) : iou(a, b);
}

SAMPAN_BODY void AveragePrecision::match(const detail::BoxesOfClass& boxes, Tally& tally) const {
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

SAMPAN_BODY double AveragePrecision::average(Tally tally) const {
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

}  // namespace sampan::vision
