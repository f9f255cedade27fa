// Group norm of channels-last tensors.
#pragma once

#include <algorithm>
#include <concepts>
#include <sampan/engine/functors/along_axis.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/linear.hpp>
#include <sampan/ops/overflow.hpp>
#include <sampan/ops/ranges.hpp>
#include <sampan/ops/reshape.hpp>

namespace sampan {

namespace diagnostic {
struct GroupNormChannels;
}

namespace detail::op {
template <Floating T, AnyDevice Device>
struct GroupNorm;
}  // namespace detail::op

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

  using C = Compute<T>;
  using Device = detail::DeviceOf<X>;
  using Grouped = Shape<dyn, dyn, dyn, dyn>;
  const Dims by_group{1, 1, groups, channels / groups};
  const auto grouped = reshape<Grouped>(x, by_group.with(0, dims[0]).with(1, dims.product(1, X::rank - 1)));
  const detail::Value scale = detail::value_of(reshape<Grouped>(weight, by_group));
  const detail::Value shift = bias.defined() ? detail::value_of(reshape<Grouped>(bias, by_group)) : detail::Value{};
  detail::Array variances;
  const auto apply_to = [&](const auto& values, const detail::Value& epsilons) {
    return detail::make_tensor<Grouped, T, Device>(detail::apply(
        detail::op::GroupNorm<T, Device>{}, {&detail::value_of(values), &scale, &shift, &epsilons}, &variances));
  };
  auto y = apply_to(grouped, {detail::filled<C>(x.device(), {}, epsilon)});
  if (const auto factors = detail::overflow_factors(detail::make_tensor<Grouped, C, Device>({variances}));
      factors.defined()) {
    y = apply_to(cast<T>(cast<C>(grouped) * factors), detail::value_of(factors * factors * epsilon));
  }
  return reshape<detail::ShapeOf<X>>(y, dims);
}

namespace detail {

namespace functor {

/// A term of DeviationSums.
struct Deviation {
  bool squares;

  template <class L>
  SAMPAN_HD L operator()(const L& x, const L& pivot, const L& shift) const {
    const L deviation = x - pivot - shift;
    return squares ? deviation * deviation : deviation;
  }
};

/// NaN if the variance has overflowed, where zero would pass unnoticed.
struct InverseDeviation {
  template <class L>
  SAMPAN_HD L operator()(const L& variance, const L& epsilon) const {
    return 1 / sqrt(variance + epsilon) + variance * 0;
  }
};

struct Standardize {
  template <class L>
  SAMPAN_HD L operator()(const L& x, const L& centre, const L& scale, const L& offset) const {
    return fma(x - centre, scale, offset);
  }
};

struct StandardizeBackward {
  template <class L>
  SAMPAN_HD L operator()(const L& dy, const L& scale, const L& normal, const L& slope, const L& offset) const {
    return dy * scale - fma(slope, normal, offset);
  }
};

}  // namespace functor

namespace op {

/// Of x [batch, positions, groups, members], the weight, the bias and epsilon, which broadcast to it. The variances are
/// a by-product. What belongs to a group is repeated for each of its members, so that all work runs along whole rows.
template <Floating T, AnyDevice Device>
struct GroupNorm {
  using C = Compute<T>;
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "group_norm";
  static constexpr AxisSet positions = 0b0010;
  static constexpr AxisSet whole_group = 0b1010;

  static C share(const Dims& dims) { return 1 / static_cast<C>(std::max<Index>(dims[1] * dims[3], 1)); }

  /// The mean of each group of an array of `dims`, from its terms or from partial sums of them.
  static Array group_means(Device device, const Dims& dims, const Array& terms) {
    return map<C>(device, dims.with(1, 1), functor::Affine<C>{share(dims), 0},
                  reduce<SumReducer, C>(device, terms, whole_group));
  }

  static Array mean_deviations(Device device, const Array& x, const Array& pivot, const Array& shift, bool squares) {
    const Dims& dims = x.dims();
    if constexpr (std::same_as<Device, Cpu>) {
      using Sums = functor::DeviationSums<C, T>;
      const Index channels = dims[2] * dims[3];
      const Array sums = allocate<C>(device, dims.with(1, divide_up(dims[1], Sums::block)));
      launch(device, RowWise<C, Sums>{
                         {dims[1], channels, squares, x.data<T>(), pivot.data<C>(), shift.data<C>(), sums.data<C>()},
                         sums.dims().product(0, 2),
                         channels,
                         std::min(dims[1], Sums::block)});
      return group_means(device, dims, sums);
    } else {
      return group_means(device, dims,
                         Mapper<C, C, T, C, C>::make(device, dims, functor::Deviation{squares}, x, pivot, shift));
    }
  }

  /// (x - pivot - shift) * scale + bias
  template <Floating Out>
  static Array standardized(Device device, const Array& x, const Array& pivot, const Array& shift, const Array& scale,
                            const Array& bias) {
    const Array zero = filled<C>(device, {}, 0);
    const Array offset =
        map<C>(device, pivot.dims(), functor::Standardize{}, zero, shift, scale, bias.defined() ? bias : zero);
    return Mapper<C, Out, T, C, C, C>::make(device, x.dims(), functor::Standardize{}, x, pivot, scale, offset);
  }

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    const Array x = contiguous<T>(device, step.input(0));
    const Dims by_channel = x.dims().with(1, 1);
    // Summing differences from a group's first value keeps the precision when the mean is large.
    const Array none = zeros<C>(device, by_channel);
    const Array pivot = x.size() == 0 ? none
                                      : Mapper<C, C, T>::make(device, by_channel, functor::Identity{},
                                                              x.sliced(1, 0, 1).sliced(3, 0, 1));
    const Array shift = mean_deviations(device, x, pivot, none, false);
    const Array variance = mean_deviations(device, x, pivot, shift, true);
    const Array inverse = map<C>(device, by_channel, functor::InverseDeviation{}, variance, step.input(3));
    const Array scale = map<C>(device, by_channel, functor::Multiply{}, inverse, step.input(1));
    step.give_by_product(variance);
    step.keep({&x, &step.input(1), &step.input(3), &pivot, &shift, &inverse});
    return standardized<T>(device, x, pivot, shift, scale, step.input(2));
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    const Array& dy = step.gradient();
    const Array& inverse = step.kept(5);
    const Array normal = standardized<C>(device, step.kept(0), step.kept(3), step.kept(4), inverse, {});
    const Array sums = reduce<SumReducer, T>(device, dy, positions);
    const Array products = reduce<SumReducer, C>(
        device, Mapper<C, C, T, C>::make(device, dy.dims(), functor::Multiply{}, dy, normal), positions);
    if (step.wants(1)) step.give(1, sum_to<C>(device, products, step.dims(1)));
    if (step.wants(2)) step.give(2, sum_to<C>(device, sums, step.dims(2)));
    if (!step.wants(0)) return;
    const Array scale = map<C>(device, inverse.dims(), functor::Multiply{}, inverse, step.kept(1));
    const auto scaled_mean = [&](const Array& terms) {
      return group_means(device, dy.dims(), map<C>(device, scale.dims(), functor::Multiply{}, terms, scale));
    };
    step.give(0, Mapper<C, T, T, C, C, C, C>::make(device, dy.dims(), functor::StandardizeBackward{}, dy, scale, normal,
                                                   scaled_mean(products), scaled_mean(sums)));
  }

  void backward_graph(GraphStep& step) const {
    const Term dy = step.gradient();
    const Dims dims = step.dims(dy);
    const auto mean = [&](Term terms) { return step.summed(terms, collapsed(dims, whole_group)) * share(dims); };
    const Term shifted = step.kept_input(0, 0) - step.kept_constant(3);
    const Term centred = shifted - mean(shifted);
    const Term inverse = 1 / sqrt(mean(centred * centred) + step.kept_constant(2));
    const Term normal = centred * inverse;
    const Term weighted = dy * step.kept_input(1, 1);
    if (step.wants(0)) step.give(0, (weighted - mean(weighted) - normal * mean(weighted * normal)) * inverse);
    if (step.wants(1)) step.give(1, dy * normal);
    if (step.wants(2)) step.give(2, dy);
  }
};

}  // namespace op

SAMPAN_OPERATION(op::GroupNorm<float, Cpu>);
SAMPAN_GPU_MAP(float, 3, functor::Deviation);
SAMPAN_GPU_MAP(double, 3, functor::Deviation);
SAMPAN_GPU_MAP(float, 2, functor::InverseDeviation);
SAMPAN_GPU_MAP(double, 2, functor::InverseDeviation);
SAMPAN_GPU_MAP(float, 4, functor::Standardize);
SAMPAN_GPU_MAP(double, 4, functor::Standardize);
SAMPAN_GPU_MAP(float, 5, functor::StandardizeBackward);
SAMPAN_GPU_MAP(double, 5, functor::StandardizeBackward);

}  // namespace detail
}  // namespace sampan
