// The bodies of vision/coco_evaluator.hpp.
#pragma once

#include <sampan/vision/coco_evaluator.hpp>

namespace sampan::vision {

SAMPAN_BODY std::array<std::pair<std::string_view, double>, 12> CocoScores::named() const {
  return {{{"ap", ap},
           {"ap50", ap50},
           {"ap75", ap75},
           {"ap_small", ap_small},
           {"ap_medium", ap_medium},
           {"ap_large", ap_large},
           {"ar1", ar1},
           {"ar10", ar10},
           {"ar100", ar100},
           {"ar_small", ar_small},
           {"ar_medium", ar_medium},
           {"ar_large", ar_large}}};
}

SAMPAN_BODY void CocoEvaluator::update(std::span<const Detection> detections, std::span<const Object> objects) {
  for (auto& [label, boxes] : detail::boxes_by_class("CocoEvaluator", detections, objects, classes_.size())) {
    boxes.detections.resize(std::min(boxes.detections.size(), most_detections));
    match(boxes, classes_[label]);
  }
}

SAMPAN_BODY void CocoEvaluator::merge(const CocoEvaluator& other) {
  if (other.classes_.size() != classes_.size()) {
    detail::fail<ValueError>("CocoEvaluator: cannot merge one of ", other.classes_.size(), " classes into one of ",
                             classes_.size());
  }
  for (std::size_t label = 0; label < classes_.size(); ++label) {
    const Tally added = other.classes_[label];  // a copy, for `other` may be this one
    Tally& tally = classes_[label];
    for (std::size_t size = 0; size < sizes.size(); ++size) tally.objects[size] += added.objects[size];
    tally.verdicts.insert(tally.verdicts.end(), added.verdicts.begin(), added.verdicts.end());
  }
}

SAMPAN_BODY CocoScores CocoEvaluator::value() const {
  std::vector<Tally> ranked = classes_;
  for (Tally& tally : ranked) {
    std::stable_sort(tally.verdicts.begin(), tally.verdicts.end(),
                     [](const Verdict& a, const Verdict& b) { return a.score > b.score; });
  }
  const auto ap = [&](Slice slice) { return detail::mean_over_classes(by_class(ranked, slice, precision)); };
  const auto ar = [&](Slice slice) { return detail::mean_over_classes(by_class(ranked, slice, recall)); };
  return {.ap = ap({}),
          .ap50 = ap({.first_threshold = 0, .threshold_count = 1}),
          .ap75 = ap({.first_threshold = 5, .threshold_count = 1}),
          .ap_small = ap({.size = small}),
          .ap_medium = ap({.size = medium}),
          .ap_large = ap({.size = large}),
          .ar1 = ar({.limit = 1}),
          .ar10 = ar({.limit = 10}),
          .ar100 = ar({}),
          .ar_small = ar({.size = small}),
          .ar_medium = ar({.size = medium}),
          .ar_large = ar({.size = large}),
          .per_class = by_class(ranked, {}, precision)};
}

SAMPAN_BODY bool CocoEvaluator::counts(const Object& object, std::size_t size) {
  return !object.crowd && sizes[size].holds(object.area.value_or(object.box.area()));
}

SAMPAN_BODY double CocoEvaluator::overlap(const Box& found, const Object& object) {
  if (!object.crowd) return iou(found, object.box);
  const double shared = intersection(found, object.box).area();
  return shared > 0 ? shared / found.area() : 0;
}

SAMPAN_BODY void CocoEvaluator::match(const detail::BoxesOfClass& boxes, Tally& tally) {
  const std::vector<Object>& objects = boxes.objects;
  for (std::size_t size = 0; size < sizes.size(); ++size) {
    for (const Object& object : objects) tally.objects[size] += counts(object, size) ? 1 : 0;
  }
  std::vector<decltype(Verdict::hit)> taken(objects.size());
  for (std::size_t rank = 0; rank < boxes.detections.size(); ++rank) {
    const Detection& detection = boxes.detections[rank];
    std::vector<std::pair<std::size_t, double>> near;
    for (std::size_t at = 0; at < objects.size(); ++at) {
      const double shared = overlap(detection.box, objects[at]);
      if (shared >= thresholds.front()) near.emplace_back(at, shared);
    }
    Verdict verdict{detection.score, rank};
    for (std::size_t trial = 0; trial < verdict.hit.size(); ++trial) {
      const std::size_t size = trial / thresholds.size();
      // An object that counts beats any that does not; then the overlap decides, and then the later one wins.
      std::optional<std::size_t> best;
      std::pair best_merit{false, 0.0};
      for (const auto& [at, shared] : near) {
        const std::pair merit{counts(objects[at], size), shared};
        if (taken[at][trial] || shared < thresholds[trial % thresholds.size()] || merit < best_merit) continue;
        best = at;
        best_merit = merit;
      }
      if (best && !objects[*best].crowd) taken[*best][trial] = true;
      verdict.hit[trial] = best_merit.first;
      verdict.ignored[trial] = best ? !best_merit.first : !sizes[size].holds(detection.box.area());
    }
    tally.verdicts.push_back(verdict);
  }
}

SAMPAN_BODY double CocoEvaluator::precision(std::vector<double>& precisions, double objects) {
  detail::raise_to_envelope(precisions);
  double sum = 0;
  std::size_t hits = 1;
  for (int level = 0; level <= 100; ++level) {
    // The product rounds as pycocotools' levels do.
    while (static_cast<double>(hits) / objects < level * 0.01) ++hits;
    if (hits > precisions.size()) break;
    sum += precisions[hits - 1];
  }
  return sum / 101;
}

SAMPAN_BODY double CocoEvaluator::recall(std::vector<double>& precisions, double objects) {
  return static_cast<double>(precisions.size()) / objects;
}

SAMPAN_BODY std::vector<std::optional<double>> CocoEvaluator::by_class(
    const std::vector<Tally>& ranked, const Slice& slice, double (*measure)(std::vector<double>&, double)) {
  std::vector<std::optional<double>> values(ranked.size());
  for (std::size_t label = 0; label < ranked.size(); ++label) {
    const auto objects = static_cast<double>(ranked[label].objects[slice.size]);
    if (objects == 0) continue;
    double sum = 0;
    for (std::size_t step = 0; step < slice.threshold_count; ++step) {
      const std::size_t trial = slice.size * thresholds.size() + slice.first_threshold + step;
      std::vector<double> precisions;
      double seen = 0;
      for (const Verdict& verdict : ranked[label].verdicts) {
        if (verdict.rank >= slice.limit || verdict.ignored[trial]) continue;
        ++seen;
        if (verdict.hit[trial]) precisions.push_back(static_cast<double>(precisions.size() + 1) / seen);
      }
      sum += measure(precisions, objects);
    }
    values[label] = sum / static_cast<double>(slice.threshold_count);
  }
  return values;
}

}  // namespace sampan::vision
