// The bodies of vision/ssd_loss.hpp.
#pragma once

#include <sampan/vision/ssd_loss.hpp>

namespace sampan::detail {

SAMPAN_BODY void check_ssd_targets(Index images, const Lengths& boxes, const Lengths& labels) {
  if (boxes.size() != images || labels.size() != images) {
    fail<ShapeError>("ssd_loss: there are predictions for ", images, " images, boxes for ", boxes.size(),
                     " and labels for ", labels.size());
  }
  for (Index image = 0; image < images; ++image) {
    if (boxes[image] != labels[image])
      fail<ShapeError>("ssd_loss: image ", image, " has ", boxes[image], " boxes but ", labels[image], " labels");
  }
}

SAMPAN_BODY void check_ssd_weights(const vision::SsdLossOptions& options) {
  for (const double weight : {options.location_weight, options.confidence_weight}) {
    if (is_finite(weight) && weight >= 0) continue;
    fail<ValueError>("ssd_loss: location_weight and confidence_weight must be finite and not negative, but one is ",
                     weight);
  }
  check_box_variances("ssd_loss", options.variances);
}

}  // namespace sampan::detail
