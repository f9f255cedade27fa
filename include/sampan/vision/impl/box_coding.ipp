// The bodies of vision/box_coding.hpp.
#pragma once

#include <sampan/vision/box_coding.hpp>

namespace sampan::detail {

SAMPAN_BODY void check_box_variances(const char* operation, const vision::BoxVariances& variances) {
  for (const double variance : {variances.x, variances.y, variances.width, variances.height}) {
    if (!(is_finite(variance) && variance > 0))
      fail<ValueError>(operation, ": the variances must be positive and finite, but one is ", variance);
  }
}

SAMPAN_BODY void check_prior_count(const char* operation, const Dims& boxes, const Array& priors) {
  if (boxes.back() == 4 && boxes[boxes.rank() - 2] == priors.dims()[0]) return;
  fail<ShapeError>(operation, ": got ", boxes, ", but with these priors it needs [..., ", priors.dims()[0], ", 4]");
}

}  // namespace sampan::detail
