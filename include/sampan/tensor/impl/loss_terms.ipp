// The bodies of tensor/loss_terms.hpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <sampan/core/device.hpp>
#include <sampan/tensor/loss_terms.hpp>
#include <utility>

namespace sampan::detail {

SAMPAN_BODY LossTerms LossTerms::nonlinear() {
  LossTerms result;
  result.is_linear_ = false;
  return result;
}

SAMPAN_BODY LossTerms LossTerms::scaled(double factor) const {
  LossTerms result = *this;
  result.factor_ *= factor;
  return result;
}

SAMPAN_BODY SAMPAN_NOINLINE LossTerms LossTerms::plus(LossTerm term, const LossTerms& inner) const {
  if (!is_linear_ || !inner.is_linear_) return nonlinear();
  auto link = std::make_shared<Link>();
  link->inputs = {last_, inner.last_};
  link->earlier_factor = factor_;
  link->inner_factor = term.factor * inner.factor_;
  link->term = std::move(term);
  LossTerms result;
  result.last_ = std::move(link);
  return result;
}

SAMPAN_BODY SAMPAN_NOINLINE LossTerms LossTerms::mapped(const std::function<Value(const Value&)>& function) const {
  if (!is_linear_) return *this;
  LossTerms result;
  for (LossTerm& term : list()) {
    term.value = function(term.value);
    result = result.plus(std::move(term), {});
  }
  return result;
}

SAMPAN_BODY SAMPAN_NOINLINE std::vector<LossTerm> LossTerms::list() const {
  std::vector<LossTerm> terms;
  std::vector<std::pair<const Node*, double>> pending{{last_.get(), factor_}};
  while (!pending.empty()) {
    const auto [node, factor] = pending.back();
    pending.pop_back();
    if (node == nullptr) continue;
    const auto& link = static_cast<const Link&>(*node);
    terms.push_back(link.term);
    terms.back().factor *= factor;
    pending.emplace_back(link.inputs[0].get(), factor * link.earlier_factor);
    pending.emplace_back(link.inputs[1].get(), factor * link.inner_factor);
  }
  std::ranges::reverse(terms);
  return terms;
}

SAMPAN_BODY SAMPAN_NOINLINE Array LossTerms::weights(const Array& first) const {
  if (is_single()) return first;
  const std::vector<LossTerm> terms = list();
  Array all(first.memory(), first.dtype(), {std::ssize(terms) + 1});
  all.view({}, {}).overwrite(first);
  for (Index i = 0; i < std::ssize(terms); ++i)
    all.view({}, {}, i + 1).overwrite(terms[static_cast<std::size_t>(i)].weight);
  return all;
}

SAMPAN_BODY SAMPAN_NOINLINE std::vector<double> weights_on_host(const char* user, const Array& weights) {
  if (!weights.defined()) return {1};
  if (weights.rank() > 0 && weights.size() == 1) refuse_nonlinear_loss(user);
  const Array host = weights.copied_to(Cpu::memory());
  if (host.dtype() == DType::f64) return {host.data<double>(), host.data<double>() + host.size()};
  return {host.data<float>(), host.data<float>() + host.size()};
}

SAMPAN_BODY Array weights_as_array(std::span<const double> weights) {
  const Dims dims = weights.size() > 1 ? Dims{std::ssize(weights)} : Dims{};
  return Array::from_host(Cpu::memory(), DType::f64, dims, weights.data());
}

SAMPAN_BODY Array first_weight(const Array& weights) {
  return weights.defined() && weights.rank() > 0 ? weights.view({}, {}) : weights;
}

SAMPAN_BODY SAMPAN_NOINLINE double proportions_of(const char* user, std::span<const double> weights) {
  double result = 0;
  for (std::size_t i = 1; i < weights.size(); ++i) {
    if (weights[0] == 0 && weights[i] != 0) refuse_loss_terms(user, "its first term has no weight where another has");
    // Each logarithm has an irrational factor of its own, so that changes in two ratios do not cancel.
    const double logarithm = weights[i] <= 0 ? -1000 : std::log(weights[i] / weights[0]);
    result += (1.5 + std::sin(static_cast<double>(i))) * logarithm;
  }
  return result;
}

SAMPAN_BODY void require_same_proportions(const char* user, double a, double b) {
  if (std::abs(a - b) > 1e-5) refuse_loss_terms(user, "the ratio of their weights differs between parts of the batch");
}

SAMPAN_BODY SAMPAN_NOINLINE void refuse_loss_terms(const char* user, const char* reason) {
  fail<ValueError>(user, ": the loss is a sum of means, and ", reason,
                   ", so the parts' gradients do not add up to the whole batch's. To count all its terms by one "
                   "weight, state that: Loss(a + b, a.weight())");
}

SAMPAN_BODY SAMPAN_NOINLINE void refuse_nonlinear_loss(const char* user) {
  fail<ValueError>(user,
                   ": the loss is a function of means that is no sum, so the gradients of parts of a batch do not add "
                   "up to the whole batch's. To take the mean of its values on the parts, state their weight: "
                   "Loss(a * b, a.weight())");
}

}  // namespace sampan::detail
