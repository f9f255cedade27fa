// The mAP that --ap_version names, as it is printed.
#pragma once

#include <cmath>
#include <iostream>
#include <optional>
#include <sampan/io/logs/escape.hpp>
#include <sampan/vision/average_precision.hpp>
#include <sampan/vision/coco_evaluator.hpp>
#include <sampan/vision/datasets/annotations.hpp>
#include <vector>

#include "mobilenet_ssd/flags.hpp"

namespace ssd {

using namespace sampan;
using Detections = std::vector<std::vector<vision::Detection>>;

inline auto measured(auto metric, const vision::Annotations& truth, const Detections& found) {
  for (std::size_t image = 0; image < found.size(); ++image) metric.update(found[image], truth.images[image].objects);
  return metric.value();
}

/// Prints the mean, and if `in_full` the rest. Returns the mean, which is NaN if no object counts.
inline double report_scores(const Flags& flags, const vision::Annotations& truth, const Detections& found,
                            bool in_full) {
  vision::AveragePrecisionScores scores;
  if (flags.scores_as_coco()) {
    const vision::CocoScores coco = measured(vision::CocoEvaluator(std::ssize(truth.classes)), truth, found);
    for (const auto& [name, value] : coco.named()) {
      if (in_full) std::cout << "  " << name << ' ' << value << '\n';
    }
    scores = {coco.ap, coco.per_class};
  } else {
    using enum vision::ApVersion;
    const auto version = flags.ap_version == "11point"    ? eleven_point
                         : flags.ap_version == "integral" ? integral
                                                          : voc2010;
    scores = measured(vision::AveragePrecision(std::ssize(truth.classes), {.version = version}), truth, found);
  }
  for (std::size_t label = 1; in_full && label < truth.classes.size(); ++label) {
    const std::optional<double>& value = scores.per_class[label];
    if (value) std::cout << "  AP of " << io::escape(truth.classes[label]) << ' ' << *value << '\n';
  }
  std::cout << "mAP (" << flags.ap_version << ") " << scores.mean << " on " << found.size() << " images"
            << (std::isnan(scores.mean) ? ", which have no object that counts" : "") << std::endl;
  return scores.mean;
}

}  // namespace ssd
