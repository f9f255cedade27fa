// The bodies of optim/rdp_accountant.hpp.
#pragma once

#include <sampan/core/exact_math.hpp>
#include <sampan/optim/rdp_accountant.hpp>

namespace sampan::detail {

/// The Rényi divergence of one step, at a whole `order` a: ln A / (a - 1), where A is the sum over i from 0 to a of
/// binom(a, i) q^i (1 - q)^(a - i) exp((i² - i) / (2 noise²)).
inline double sampled_gaussian_divergence(double rate, double noise, int order) {
  const double spread = 1 / (2 * noise * noise);
  if (rate == 1 || !is_finite(spread * order * order)) return order * spread;
  // The binomial weights sum to 1, so A - 1 has terms in expm1. Summing those keeps the digits of a tiny rate.
  const auto log_add = [](double a, double b) {
    return is_infinite(std::min(a, b)) ? std::max(a, b) : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
  };
  double log_excess = -std::numeric_limits<double>::infinity();
  double log_binomial = std::log(order);
  for (int i = 2; i <= order; ++i) {
    log_binomial += std::log(static_cast<double>(order - i + 1) / i);
    const double exponent = (i * i - i) * spread;
    log_excess = log_add(log_excess, log_binomial + i * std::log(rate) + (order - i) * std::log1p(-rate) + exponent +
                                         std::log(-std::expm1(-exponent)));
  }
  return log_add(0, log_excess) / (order - 1);
}

}  // namespace sampan::detail

namespace sampan::optim {

SAMPAN_BODY void RdpAccountant::add(double rate, double noise_multiplier, std::int64_t steps) {
  if (!admits(rate, noise_multiplier, steps)) {
    detail::fail<ValueError>(
        "RdpAccountant: needs a rate above 0 and at most 1, a finite noise_multiplier of at least 0, and a count of "
        "steps that is not negative and does not overflow the total, but got ",
        rate, ", ", noise_multiplier, " and ", steps);
  }
  if (steps == 0) return;
  const auto same = std::find_if(phases_.begin(), phases_.end(), [&](const Phase& phase) {
    return phase.rate == rate && phase.noise_multiplier == noise_multiplier;
  });
  if (same == phases_.end()) {
    phases_.push_back({rate, noise_multiplier, steps});
  } else {
    same->steps += steps;
  }
  steps_ += steps;
}

SAMPAN_BODY double RdpAccountant::epsilon(double delta) const {
  if (!detail::is_finite(delta) || delta <= 0 || delta >= 1) {
    detail::fail<ValueError>("epsilon: delta must be above 0 and below 1, such as 1e-5, but it is ", delta);
  }
  if (phases_.empty()) return 0;
  double best = std::numeric_limits<double>::infinity();
  for (int order = 2; order <= 1024; order += order < 64 ? 1 : 32) {
    double bound = std::log1p(-1.0 / order) - (std::log(delta) + std::log(order)) / (order - 1);
    for (const Phase& phase : phases_) {
      bound += static_cast<double>(phase.steps) *
               detail::sampled_gaussian_divergence(phase.rate, phase.noise_multiplier, order);
    }
    best = std::min(best, bound);
  }
  return std::max(best, 0.0);
}

SAMPAN_BODY void RdpAccountant::save_state(StateWriter& writer) const {
  writer.integer("phases", static_cast<std::int64_t>(phases_.size()));
  for (std::size_t number = 0; number < phases_.size(); ++number) {
    writer.real(detail::text(number, ".rate"), phases_[number].rate);
    writer.real(detail::text(number, ".noise_multiplier"), phases_[number].noise_multiplier);
    writer.integer(detail::text(number, ".steps"), phases_[number].steps);
  }
}

SAMPAN_BODY void RdpAccountant::load_state(StateReader& reader) {
  RdpAccountant loaded;
  const std::int64_t count = reader.integer("phases");
  if (count < 0) detail::fail<IoError>("the privacy record has ", count, " phases");
  for (std::int64_t number = 0; number < count; ++number) {
    const double rate = reader.real(detail::text(number, ".rate"));
    const double noise_multiplier = reader.real(detail::text(number, ".noise_multiplier"));
    const std::int64_t taken = reader.integer(detail::text(number, ".steps"));
    if (!loaded.admits(rate, noise_multiplier, taken)) {
      detail::fail<IoError>("the privacy record cannot be right: it has ", taken, " steps at a rate of ", rate,
                            " with a noise multiplier of ", noise_multiplier);
    }
    loaded.add(rate, noise_multiplier, taken);
  }
  reader.on_commit([this, loaded]() mutable { *this = std::move(loaded); });
}

SAMPAN_BODY bool RdpAccountant::admits(double rate, double noise_multiplier, std::int64_t more_steps) const {
  return rate > 0 && rate <= 1 && noise_multiplier >= 0 && detail::is_finite(noise_multiplier) && more_steps >= 0 &&
         more_steps <= std::numeric_limits<std::int64_t>::max() - steps_;
}

}  // namespace sampan::optim
