// Group norm of channels-last tensors.
#pragma once

#include <algorithm>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/linear.hpp>
#include <sampan/ops/math.hpp>
#include <sampan/ops/overflow.hpp>
#include <sampan/ops/ranges.hpp>
#include <sampan/ops/reduce.hpp>
#include <sampan/ops/reshape.hpp>
#include <sampan/ops/slice.hpp>
#include <type_traits>

namespace sampan {

namespace diagnostic {
struct GroupNormChannels;
}

/// Cuts the channels of x [batch, ..., channels] into `groups` runs, and gives each run of each sample mean 0 and
/// variance 1. Then applies weight and bias (or `{}`), both [channels].
template <AnyTensor X, AnyTensor Weight, AnyTensor Bias = detail::NoBias<Weight>>
auto group_norm(const X& x, Index groups, const Weight& weight, const Bias& bias = {}, double epsilon = 1e-5) {
  using T = detail::ElementOf<X>;
  constexpr Index known_channels = detail::extent_of<detail::ShapeOf<Weight>, 0>;
  static_assert(X::rank >= 2, "group norm needs [batch, ..., channels]");
  detail::require_extent<diagnostic::GroupNormChannels, known_channels, detail::extent_of<detail::ShapeOf<X>, -1>>();
  detail::require_vector_for<X, Weight, known_channels>();
  detail::require_vector_for<X, Bias, known_channels>();

  const Dims dims = detail::value_of(x).dims();
  const Index channels = detail::value_of(weight).array.size();
  if (dims.back() != channels) {
    detail::fail<ShapeError>("group_norm: needs ", channels, " channels on the last axis, but the input is ", dims);
  }
  if (bias.defined()) detail::check_dims("group_norm: the bias", weight.dims(), bias.dims());
  if (groups < 1 || channels % groups != 0) {
    detail::fail<ValueError>("group_norm: ", channels, " channels cannot be divided into ", groups, " groups");
  }
  detail::checked_not_negative("group_norm", "epsilon", epsilon);

  using Grouped = Shape<dyn, dyn, dyn, dyn>;
  const Dims by_group{1, 1, groups, channels / groups};
  const auto grouped =
      reshape<Grouped>(cast<Compute<T>>(x), by_group.with(0, dims[0]).with(1, dims.product(1, X::rank - 1)));
  // Positions first: that sum runs along whole rows of channels.
  const auto group_mean = [](const auto& values) { return mean<3>(mean<1>(values, keep_axes), keep_axes); };
  // Summing differences from the first value keeps the precision when the mean is large. What is subtracted is
  // repeated for each channel, so that the subtraction too runs along whole rows.
  const auto zeros =
      detail::tensor_like<std::remove_const_t<decltype(grouped)>>({detail::zeros<Compute<T>>(x.device(), by_group)});
  const auto centre = [&](const auto& values) {
    const auto first_position = slice<1>(values.detach(), 0, std::min<Index>(values.dims()[1], 1));
    const auto shifted = values - (slice<3>(first_position, 0, std::min<Index>(channels, 1)) + zeros);
    return shifted - (group_mean(shifted) + zeros);
  };
  auto centred = centre(grouped);
  const auto squares = group_mean(square(centred));
  auto spread = detail::plus_epsilon(squares, epsilon);
  if (const auto factors = detail::overflow_factors(squares); factors.defined()) {
    centred = centre(grouped * factors);
    spread = group_mean(square(centred)) + factors * factors * epsilon;
  }
  auto y = centred * (reshape<Grouped>(weight, by_group) / sqrt(spread));
  if (bias.defined()) y = y + reshape<Grouped>(bias, by_group);
  return cast<T>(reshape<detail::ShapeOf<X>>(y, dims));
}

}  // namespace sampan
