// The bodies of dist/collective/synchronized_norm.hpp.
#pragma once

#include <sampan/dist/collective/synchronized_norm.hpp>

namespace sampan::detail {

SAMPAN_BODY PooledMoments::PooledMoments(const std::vector<std::vector<double>>& parts, std::size_t channels,
                                         double epsilon)
    : mean(channels), variance(channels) {
  for (const std::vector<double>& part : parts) rows += part[0];
  for (const std::vector<double>& part : parts) {
    for (std::size_t i = 0; i < channels && part[0] > 0; ++i) mean[i] += part[0] / rows * part[1 + i];
  }
  for (const std::vector<double>& part : parts) {
    for (std::size_t i = 0; i < channels && part[0] > 0; ++i) {
      const double inverse_std = part[1 + channels + i];
      const double own = std::max(1 / (inverse_std * inverse_std) - epsilon, 0.0);
      variance[i] += part[0] / rows * (own + (part[1 + i] - mean[i]) * (part[1 + i] - mean[i]));
    }
  }
}

}  // namespace sampan::detail
