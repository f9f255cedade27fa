// Root-mean-square norm over the last axis (Zhang and Sennrich, 2019).
#pragma once

#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/linear.hpp>
#include <sampan/ops/math.hpp>
#include <sampan/ops/overflow.hpp>
#include <sampan/ops/ranges.hpp>
#include <sampan/ops/reduce.hpp>

namespace sampan {

namespace diagnostic {
struct RmsNormFeatures;
}

/// x / sqrt(mean(x^2) + epsilon) * weight, for each row of x [..., features].
template <AnyTensor X, AnyTensor Weight>
auto rms_norm(const X& x, const Weight& weight, double epsilon = 1e-6) {
  using T = detail::ElementOf<X>;
  constexpr Index features = detail::extent_of<detail::ShapeOf<Weight>, 0>;
  detail::require_extent<diagnostic::RmsNormFeatures, features, detail::extent_of<detail::ShapeOf<X>, -1>>();
  detail::require_vector_for<X, Weight, features>();
  if (detail::value_of(x).dims().back() != detail::value_of(weight).array.size()) {
    detail::fail<ShapeError>("rms_norm: needs ", weight.size(), " features on the last axis, but the input is ",
                             x.dims());
  }
  detail::checked_not_negative("rms_norm", "epsilon", epsilon);
  const auto mean_square = [](const auto& values) { return mean<-1>(square(values), keep_axes); };
  auto wide = cast<Compute<T>>(x);
  const auto squares = mean_square(wide);
  auto spread = detail::plus_epsilon(squares, epsilon);
  if (const auto factors = detail::overflow_factors(squares); factors.defined()) {
    wide = wide * factors;
    spread = mean_square(wide) + factors * factors * epsilon;
  }
  return detail::tensor_like<X>(detail::value_of(cast<T>(wide / sqrt(spread) * weight)));
}

}  // namespace sampan
