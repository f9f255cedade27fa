// Batch norm, as its definition reads.
#pragma once

#include <algorithm>
#include <cmath>
#include <sampan/engine/problems/normalization.hpp>
#include <vector>
#include "reference/device.hpp"

namespace sampan::detail {

template <Floating T>
void launch(Reference /*device*/, const BatchNormForward<T>& norm) {
  using C = Compute<T>;
  const auto count = static_cast<double>(std::max<Index>(norm.rows, 1));
  std::vector<double> means;
  std::vector<double> unbiased;
  bool updates = norm.training && norm.rows >= 2;
  for (Index channel = 0; channel < norm.channels; ++channel) {
    const auto x = [&](Index row) { return convert<double>(norm.x[row * norm.channels + channel]); };
    double mean = norm.running_mean[channel];
    double variance = norm.running_variance[channel];
    if (norm.training) {
      mean = variance = 0;
      for (Index row = 0; row < norm.rows; ++row) mean += x(row) / count;
      for (Index row = 0; row < norm.rows; ++row) variance += (x(row) - mean) * (x(row) - mean) / count;
    }
    if (updates) {
      means.push_back(mean);
      unbiased.push_back(variance * count / (count - 1));
      updates = is_finite(static_cast<C>(mean)) && is_finite(static_cast<C>(unbiased.back()));
    }

    const double inverse_std = 1 / std::sqrt(variance + norm.epsilon);
    norm.mean[channel] = static_cast<C>(mean);
    norm.inverse_std[channel] = static_cast<C>(inverse_std);
    for (Index row = 0; row < norm.rows; ++row) {
      const double y = (x(row) - mean) * inverse_std * norm.weight[channel] + norm.bias[channel];
      norm.y[row * norm.channels + channel] = convert<T>(std::clamp(y, norm.clamp.low, norm.clamp.high));
    }
  }

  if (!updates) return;
  for (std::size_t channel = 0; channel < means.size(); ++channel) {
    norm.running_mean[channel] += static_cast<C>(norm.momentum * (means[channel] - norm.running_mean[channel]));
    norm.running_variance[channel] +=
        static_cast<C>(norm.momentum * (unbiased[channel] - norm.running_variance[channel]));
  }
  if (norm.batches != nullptr) ++*norm.batches;
}

template <Floating T>
void launch(Reference /*device*/, const BatchNormBackward<T>& norm) {
  for (Index channel = 0; channel < norm.channels; ++channel) {
    const double weight = norm.weight[channel];
    const double inverse_std = norm.inverse_std[channel];
    const auto normal = [&](Index row) {
      return (convert<double>(norm.x[row * norm.channels + channel]) - norm.mean[channel]) * inverse_std;
    };
    const auto gradient = [&](Index row) {
      const double y = normal(row) * weight + norm.bias[channel];
      return y <= norm.clamp.low || y >= norm.clamp.high ? 0 : convert<double>(norm.dy[row * norm.channels + channel]);
    };

    double dweight = 0;
    double dbias = 0;
    for (Index row = 0; row < norm.rows; ++row) {
      dweight += gradient(row) * normal(row);
      dbias += gradient(row);
    }
    norm.dweight[channel] = static_cast<Compute<T>>(dweight);
    norm.dbias[channel] = static_cast<Compute<T>>(dbias);

    for (Index row = 0; norm.dx != nullptr && row < norm.rows; ++row) {
      const double through_statistics =
          norm.training ? (dbias + normal(row) * dweight) / static_cast<double>(norm.rows) : 0;
      norm.dx[row * norm.channels + channel] = convert<T>((gradient(row) - through_statistics) * weight * inverse_std);
    }
  }
}

}  // namespace sampan::detail
