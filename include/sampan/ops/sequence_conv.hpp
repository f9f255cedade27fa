// A convolution along each sequence.
#pragma once

#include <sampan/ops/linear.hpp>
#include <sampan/ops/ragged.hpp>
#include <vector>

namespace sampan {
namespace diagnostic {
struct SequenceConvInputFeatures;
struct SequenceConvWeight;
}  // namespace diagnostic

namespace detail {
template <Floating T, AnyDevice Device>
Value sequence_conv_value(const Value& x, const Lengths& lengths, const Value& weight, const Value& bias);
}  // namespace detail

/// One output for each item, from the `window` items that start `window / 2` before it, with zeros outside the
/// sequence. Items are [in], the weight is [out, window, in] and the bias [out].
template <AnyRagged X, AnyTensor Weight, AnyTensor Bias = detail::NoBias<Weight>>
auto sequence_conv(const X& x, const Weight& weight, const Bias& bias = {}) {
  using Values = typename X::Values;
  using W = detail::ShapeOf<Weight>;
  detail::require_weight_for<Values, Weight>();
  detail::require_rank<diagnostic::SequenceConvWeight, 3, W::rank>();
  detail::require_shapes<diagnostic::SequenceConvInputFeatures, Shape<detail::extent_of<W, 2>>,
                         typename X::ItemShape>();
  detail::require_vector_for<Values, Bias, detail::extent_of<W, 0>>();
  return x.with_values(detail::tensor_like<Values, Shape<dyn, detail::extent_of<W, 0>>>(
      detail::sequence_conv_value<typename X::ElementType, typename X::DeviceType>(
          detail::value_of(x.values()), x.lengths(), detail::value_of(weight), detail::optional_value_of(bias))));
}

namespace detail {

template <Floating T, AnyDevice Device>
Value sequence_conv_value(const Value& x, const Lengths& lengths, const Value& weight, const Value& bias) {
  const Index window = weight.dims()[1];
  const Index features = weight.dims()[2];
  if (x.dims()[1] != features) {
    fail<ShapeError>("sequence_conv: needs items of ", features, " features, but the values are ", x.dims());
  }
  std::vector<Index> positions;
  positions.reserve(static_cast<std::size_t>(lengths.total() * window));
  for (Index i = 0; i < lengths.size(); ++i) {
    const Index first = lengths.offsets()[i];
    const Index end = lengths.offsets()[i + 1];
    for (Index start = first - window / 2; start < end - window / 2; ++start) {
      for (Index row = start; row < start + window; ++row) positions.push_back(row >= first && row < end ? row : -1);
    }
  }
  const Value windows = take_rows<T, Device>("sequence_conv", x, std::move(positions));
  const Value rows = reshape_value<T, Device>(windows, {lengths.total(), window * features});
  const Value matrix = reshape_value<Compute<T>, Device>(weight, {weight.dims()[0], window * features});
  return apply(op::Linear<T, Device>{}, {&rows, &matrix, &bias});
}

}  // namespace detail
}  // namespace sampan
