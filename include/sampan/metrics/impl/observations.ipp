// The bodies of metrics/observations.hpp.
#pragma once

#include <sampan/metrics/observations.hpp>

namespace sampan::detail {

SAMPAN_BODY void Observations::require_like(const char* metric, const Observations& other) const {
  if (squeezed() != other.squeezed()) fail<ShapeError>(metric, ": cannot compare ", dims, " with ", other.dims);
}

SAMPAN_BODY void Observations::refuse_nan(const char* metric) const {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (is_nan(values[i])) fail<ValueError>(metric, ": element ", i, " of ", dims, " is NaN");
  }
}

}  // namespace sampan::detail
