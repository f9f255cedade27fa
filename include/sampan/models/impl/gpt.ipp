// The bodies of models/gpt.hpp.
#pragma once

#include <sampan/models/gpt.hpp>

namespace sampan::detail {

SAMPAN_BODY std::int64_t sample_token(std::vector<float> logits, const models::SamplingOptions& options) {
  const auto best = std::ranges::max_element(logits);
  if (std::ranges::any_of(logits, [](float logit) { return is_nan(logit); }) || is_infinite(*best)) {
    fail<ValueError>("Gpt: its logits are not finite, so no token can be drawn");
  }
  if (options.temperature == 0) return best - logits.begin();
  float least = lowest<float>;
  if (options.top_k > 0 && options.top_k < std::ssize(logits)) {
    std::vector<float> sorted = logits;
    std::ranges::nth_element(sorted, sorted.begin() + options.top_k - 1, std::greater{});
    least = sorted[options.top_k - 1];
  }
  std::vector<double> running;
  double total = 0;
  for (const float logit : logits) {
    if (logit >= least) total += std::exp((logit - *best) / options.temperature);
    running.push_back(total);
  }
  return std::ranges::upper_bound(running, total * Tensor<Shape<>>::rand().item()) - running.begin();
}

}  // namespace sampan::detail
